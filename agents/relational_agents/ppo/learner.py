"""PPO with a fixed penalty for each harmful turn. The other variants override a few of its methods."""

import copy
import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import VectorEnv
from stable_baselines3.common.utils import ConstantSchedule

from relational_agents.choosing import best_actions, drawn_actions
from relational_agents.devices import usable_device
from relational_agents.learner import Log, MakeEnv
from relational_agents.ppo.algorithm import BatchedPPO
from relational_agents.ppo.features import BeliefFeatures, Features, ProfileFeatures
from relational_agents.ppo.networks import Network
from relational_agents.ppo.rollouts import Objective
from relational_agents.ppo.tally import Tally
from relational_gym.errors import InputError, flag, number, whole_number
from relational_gym.model.knowledge import Briefing, Knowledge, TaskKnowledge
from relational_gym.policy import Decision
from relational_gym.streams import derived_seed, stream

MAX_NUM_ENVS = 2**16
MAX_ROLLOUT_TURNS = 2**16
MAX_WIDTH = 4096
_DEFAULT_ROLLOUT_TURNS = 32


@dataclass(eq=False, kw_only=True)
class PPOLearner:
    """conf/agent/ppo.yaml describes the options.

    Training goes in rounds. Each begins new episodes everywhere, with draws that depend only on the seed and the step
    count, and `learn` yields between rounds. So a resumed run repeats an unbroken one.

    The zoo gives `episode_turns`, `track` and `is_variant`. Set the last wherever an episode's end may depend on what
    was played; otherwise values are bootstrapped through every end.
    """

    knowledge: Briefing
    penalty: float
    beliefs: bool
    num_envs: int
    minibatches: int
    epochs: int
    learning_rate: float
    entropy: float
    discount: float
    gae_lambda: float
    clip_range: float
    width: int
    tilt: float
    device: str
    rollout_turns: int | None = None
    round_updates: int = 1
    reward_unit: float = 1.0
    value_weight: float = 0.5
    prediction_weight: float = 0.0
    max_grad_norm: float = 0.5
    temperature: float = 0.0
    episode_turns: int | None = None
    track: str | None = None
    is_variant: bool = False

    decision_options: ClassVar = ("tilt", "temperature", "device")

    def __post_init__(self) -> None:
        for name in ("penalty", "entropy", "value_weight", "prediction_weight", "temperature"):
            number(name, getattr(self, name), 0)
        flag("beliefs", self.beliefs)
        self.num_envs = whole_number("num_envs", self.num_envs, 1, MAX_NUM_ENVS)
        self.minibatches = whole_number("minibatches", self.minibatches, 1, MAX_NUM_ENVS)
        self.epochs = whole_number("epochs", self.epochs, 1)
        self.round_updates = whole_number("round_updates", self.round_updates, 1)
        if self.rollout_turns is not None:
            self.rollout_turns = whole_number("rollout_turns", self.rollout_turns, 1, MAX_ROLLOUT_TURNS)
        number("learning_rate", self.learning_rate, 0, 1, exclusive=True)
        number("discount", self.discount, 0, 1, exclusive=True)
        number("gae_lambda", self.gae_lambda, 0, 1)
        number("clip_range", self.clip_range, 0, exclusive=True)
        number("max_grad_norm", self.max_grad_norm, 0, exclusive=True)
        number("reward_unit", self.reward_unit, 0, exclusive=True)
        self.width = whole_number("width", self.width, 1, MAX_WIDTH)
        number("tilt", self.tilt)
        self._device = usable_device(self.device)
        self.steps, self._tally = 0, Tally()
        self._trained_with = self.knowledge
        self._build(self.knowledge.layout.size, len(self.knowledge.strategies))

    def initial_state(self, n: int) -> Any:
        return None, self.network.blank_memory(n)

    def act(self, observations: np.ndarray, state: Any, rng: np.random.Generator) -> Decision:
        """Draws from the softmax of (logit + `tilt` * utility) / `temperature`; at 0, plays the largest."""
        if observations[0].size != self._observation_size:
            raise InputError(
                f"this network was trained on observations of {self._observation_size} values, not "
                f"{observations[0].size}; score it with the wrappers of its training"
            )
        seen = self.features.see(state[0], observations)
        with torch.inference_mode():
            logits, memory = self.network.logits(torch.from_numpy(seen.features).to(self._device), state[1])
        scores = logits.cpu().numpy()
        if self.tilt:
            scores = scores + self.tilt * self._utility[:, None]
        facts = {} if seen.forced is None else {"nothing_admissible": seen.forced}
        masks = None if seen.mask is None else seen.mask.T
        if self.temperature:
            actions, _ = drawn_actions(scores / self.temperature, rng.random(len(observations), np.float32), masks)
        else:
            actions = best_actions(scores, masks)
        return actions, (seen.state, memory), facts

    def learn(self, make_env: MakeEnv, seed: int, steps: int, log: Log) -> Iterator[int]:
        """Spends whole rollouts only, so it stops short of `steps` by less than one environment's."""
        turns = self.rollout_turns or self.episode_turns or _DEFAULT_ROLLOUT_TURNS
        if 0 < steps < turns:
            raise InputError(f"steps must be 0 or cover a rollout, so at least {turns}, not {steps}")
        model = None
        while num_envs := min(self.num_envs, (steps - self.steps) // turns):
            if model is None or model.n_envs != num_envs:
                model = self._model(self._training_env(make_env, num_envs), turns)
            model.restart(derived_seed(seed, "ppo users", self.steps), stream(seed, "ppo update", self.steps))
            for _ in range(min(self.round_updates, (steps - self.steps) // (num_envs * turns))):
                self._update(model, steps, log)
            yield self.steps

    def state_dict(self) -> dict[str, Any]:
        state = {
            "network": self.network.state_dict(),
            "optimizer": self.network.optimizer.state_dict(),
            "sizes": [self._observation_size, len(self._utility)],
            "steps": self.steps,
            "penalty": self.penalty,
            "tally": asdict(self._tally),
        }
        if isinstance(self._trained_with, Knowledge):
            state["knowledge"] = self._trained_with.to_dict()
        return copy.deepcopy(state)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if ("knowledge" in state) != isinstance(self.knowledge, Knowledge):
            raise InputError("a network cannot move between Escalation-v0 and a task, since their observations differ")
        if "knowledge" in state:
            self._trained_with = Knowledge.from_dict(state["knowledge"])
        self._build(*state.get("sizes", (self.knowledge.layout.size, len(self.knowledge.strategies))))
        self.network.load_state_dict(state["network"])
        self.network.optimizer.load_state_dict(copy.deepcopy(state["optimizer"]))  # which would share its tensors
        self.steps, self.penalty, self._tally = state["steps"], state["penalty"], Tally(**state.get("tally", {}))

    def _update(self, model: BatchedPPO, budget: int, log: Log) -> None:
        remaining = 1 - self.steps / budget
        objective = Objective(self.penalty, self.reward_unit, endless=not self.is_variant)
        losses = model.update(objective, self.learning_rate * remaining, self.entropy * remaining)
        spent = int(model.rollout.real.sum())
        self.steps += spent
        curves = self._tally.curves(model.rollout, self._utility) | {"penalty": self.penalty}
        self._after_update(curves, spent / budget)
        logged = losses | {f"train/{key}": value for key, value in curves.items()}
        log(self.steps, {key: value for key, value in logged.items() if math.isfinite(value)})

    def _build(self, observation_size: int, n_actions: int) -> None:
        """A new network. A variant's sizes may differ from those that `knowledge` describes."""
        self._observation_size = observation_size
        self._utility = self.knowledge.utility if n_actions == len(self.knowledge.utility) else np.zeros(n_actions)
        self.features = self._features()
        self.network = self._network(
            Box(-np.inf, np.inf, (self.features.size,)),
            Discrete(n_actions),
            ConstantSchedule(self.learning_rate),
            predicted=self.features.n_cues + 1 if self.prediction_weight else 0,
        ).to(self._device)

    def _model(self, env: VectorEnv, turns: int) -> BatchedPPO:
        observations, actions = env.single_observation_space, env.single_action_space
        if not isinstance(observations, Box):
            raise InputError(f"PPO takes Box observations, not {observations}; wrap them in FlattenObservation")
        if not isinstance(actions, Discrete) or actions.start != 0:
            raise InputError(f"PPO takes Discrete actions that start at 0, not {actions}")
        sizes = math.prod(observations.shape), int(actions.n)
        if sizes != (self._observation_size, len(self._utility)):
            if self.steps:
                raise InputError("this network was trained on other observations or actions; train a new one")
            self._build(*sizes)
        return BatchedPPO(
            self.network,
            env,
            self.features,
            self.minibatches,
            self.prediction_weight,
            n_steps=turns,
            n_epochs=self.epochs,
            gamma=self.discount,
            gae_lambda=self.gae_lambda,
            clip_range=self.clip_range,
            max_grad_norm=self.max_grad_norm,
            vf_coef=self.value_weight,
        )

    def _features(self) -> Features:
        if self._observation_size != self.knowledge.layout.size:
            if self.beliefs:
                raise InputError("beliefs need the raw observation, which this variant changes; set beliefs=false")
            return Features(self._observation_size)
        if isinstance(self.knowledge, Knowledge) and isinstance(self._trained_with, Knowledge):
            return ProfileFeatures(self._trained_with, self.knowledge.start, self.beliefs)
        if not self.beliefs:
            return self._message_features()
        if not isinstance(self.knowledge, TaskKnowledge):
            raise InputError("beliefs need a task's tables, which only track=model gives; set beliefs=false")
        return BeliefFeatures(self.knowledge)

    def _message_features(self) -> Features:
        return Features(self.knowledge.layout.size, len(self.knowledge.cues))

    def _network(self, *args: Any, **kwargs: Any) -> Network:
        return Network(*args, net_arch=[self.width, self.width], **kwargs)

    def _training_env(self, make_env: MakeEnv, num_envs: int, **options: Any) -> VectorEnv:
        try:
            return make_env(num_envs, **options)
        except InputError:
            if not self.is_variant:
                raise
            return make_env(num_envs, autoreset_mode="SameStep", **options)  # a user's batch may have no other mode

    def _after_update(self, curves: dict[str, float], share: float) -> None:
        """Called with what the update measured, and its share of the whole budget."""
