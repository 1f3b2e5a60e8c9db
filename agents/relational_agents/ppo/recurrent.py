"""PPO that learns its own memory of the raw cues."""

from dataclasses import dataclass
from typing import Any

from gymnasium.vector import VectorEnv

from relational_agents.learner import MakeEnv
from relational_agents.ppo.features import Features, PairedFeatures
from relational_agents.ppo.learner import MAX_WIDTH, PPOLearner
from relational_agents.ppo.limits import moved_penalty
from relational_agents.ppo.networks import Network, RecurrentNetwork
from relational_gym.errors import flag, number, whole_number


@dataclass(eq=False, kw_only=True)
class RecurrentPPOLearner(PPOLearner):
    """An LSTM of `memory` units, then one layer for the actor and one for the critic.

    With a `cost_limit` it learns the constrained form: a task's price is 0, and its own penalty is a multiplier.
    """

    memory: int
    shared_memory: bool = False
    memory_span: int | None = None
    cost_limit: float | None = None
    multiplier_rate: float = 10.0

    def __post_init__(self) -> None:
        self.memory = whole_number("memory", self.memory, 1, MAX_WIDTH)
        if self.memory_span is not None:
            self.memory_span = whole_number("memory_span", self.memory_span, 2)
        flag("shared_memory", self.shared_memory)
        number("multiplier_rate", self.multiplier_rate, 0, 1000, exclusive=True)
        super().__post_init__()
        self.limits = {}
        if self.cost_limit is not None:
            self.limits["summed_cost"] = number("cost_limit", self.cost_limit, 0, exclusive=True)
            self.penalty = self.penalty or self.reward_unit  # a multiplier of 0 could never grow

    @property
    def details(self) -> dict[str, object]:
        return {"limits": self.limits, "multiplier": self.penalty} if self.limits else {}

    def _message_features(self) -> Features:
        return PairedFeatures(self.knowledge)

    def _network(self, *args: Any, **kwargs: Any) -> Network:
        return RecurrentNetwork(
            *args,
            net_arch=[self.width],
            lstm_hidden_size=self.memory,
            span=self.memory_span,
            shared_lstm=self.shared_memory,
            enable_critic_lstm=not self.shared_memory,
            **kwargs,
        )

    def _training_env(self, make_env: MakeEnv, num_envs: int, **options: Any) -> VectorEnv:
        if self.limits and self.track is not None:
            options["price"] = 0
        return super()._training_env(make_env, num_envs, **options)

    def _after_update(self, curves: dict[str, float], share: float) -> None:
        if self.limits:
            self.penalty = moved_penalty(self.penalty, self.limits, curves, self.multiplier_rate * share)
