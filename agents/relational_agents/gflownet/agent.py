"""The paper's Algorithm 1: a sampler that is shown the mask of every plan."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from relational_agents.gflownet.fidelity import fidelity
from relational_agents.gflownet.learner import PlanLearner
from relational_agents.gflownet.network import PlanSampler, SamplerShape
from relational_agents.gflownet.parts import as_tensor, layer_widths, shown_traits
from relational_gym.belief import Beliefs
from relational_gym.belief_batches import BeliefPool, in_parts
from relational_gym.errors import flag, number, whole_number
from relational_gym.model import Scenario
from relational_gym.model.knowledge import ModelKnowledge
from relational_gym.shield import MAX_SAFETY_ENTRIES, Shield
from relational_gym.streams import derived_seed
from relational_gym.target import Target

_POOL_SAMPLES = 64


class GFlowNet(PlanLearner):
    """Plays the strategy with which most of `samples` sampled plans begin.

    `conf/agent/gflownet.yaml` has the options.
    """

    loss_name = "trajectory_balance"
    network: PlanSampler

    def __init__(
        self,
        knowledge: ModelKnowledge,
        delta: float,
        samples: int | None,
        plan_horizon: int,
        safety_horizon: int,
        beta: float,
        training_deltas: list[float],
        sees_mask: bool,
        hidden: list[int],
        log_z_hidden: list[int],
        batch_size: int,
        learning_rate: float,
        log_z_learning_rate: float,
        decay: bool,
        exploration: float,
    ) -> None:
        super().__init__(knowledge, samples, training_deltas, decay, exploration)
        self.target = Target(Shield(knowledge, delta, plan_horizon, safety_horizon), beta)
        self.batch_size = whole_number("batch_size", batch_size, 1, MAX_SAFETY_ENTRIES // self.target.width)
        self.learning_rate = number("learning_rate", learning_rate, 0, 1, exclusive=True)
        self.log_z_learning_rate = number("log_z_learning_rate", log_z_learning_rate, 0, 1, exclusive=True)
        traits = knowledge.layout.profile
        self._shape = SamplerShape(
            context=len(knowledge.stages) + traits.stop - traits.start,
            strategies=len(knowledge.strategies),
            horizon=self.target.shield.plan_horizon,
            hidden=layer_widths("hidden", hidden),
            log_z_hidden=layer_widths("log_z_hidden", log_z_hidden),
            sees_mask=flag("sees_mask", sees_mask),
        )
        self.network = PlanSampler(self._shape)

    def mass(self, beliefs: Beliefs) -> np.ndarray:
        def first_chances(part: Beliefs) -> np.ndarray:
            shares = self.network.completions(as_tensor(self.target.admissible_plans(part)))
            log_chances, _ = self.network.step(self.context(part), shares, 0, torch.empty(0))
            return (log_chances.exp() * (shares[1] > 0)).detach().numpy().astype(np.float64)

        # Larger parts than the shield's own, since each costs a call of the network.
        return in_parts(beliefs, first_chances, self.target.width // 2 + 1)

    def context(self, beliefs: Beliefs) -> Tensor:
        """(n, D): the nominal belief about the stage, and the profile where observations show one."""
        return as_tensor(np.hstack([beliefs.stages, shown_traits(self.knowledge, beliefs)]))

    def inspect(self, scenario: Scenario, episodes: int, seed: int) -> dict[str, Any]:
        """The results' details: how well the target is sampled. It is measured on Escalation-v0 only."""
        if not isinstance(scenario, Scenario):
            return {}
        untrained = copy.copy(self)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(derived_seed(seed, "first weights"))
            untrained.network = PlanSampler(self._shape)
        return {"sampler": fidelity(self, untrained, scenario, episodes, seed)}

    def _explorer(self, delta: float) -> "GFlowNet":
        explorer, shield = copy.copy(self), self.target.shield
        explorer.target = Target(Shield(self.knowledge, delta, shield.plan_horizon, shield.safety_horizon))
        explorer.samples = _POOL_SAMPLES
        return explorer

    def _learning_rates(self) -> dict[nn.Module, float]:
        return {self.network.forward_policy: self.learning_rate, self.network.log_z: self.log_z_learning_rate}

    def _losses(
        self, pool: BeliefPool, rng: np.random.Generator, generator: torch.Generator
    ) -> Iterator[Tensor | None]:
        each = -(-self.batch_size // len(pool.profiles))
        while True:
            beliefs = pool.draw(each, rng)
            weights = self.target.weights(beliefs, np.tile(self._random_deltas(each, rng), len(pool.profiles)))
            open_rows = torch.from_numpy(weights.any(1))
            if not open_rows.any():
                yield None
                continue
            context, rewards = self.context(beliefs)[open_rows], as_tensor(weights, np.float64)[open_rows]
            yield self.network.trajectory_balance(context, rewards, generator, self.exploration)
