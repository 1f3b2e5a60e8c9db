"""A GFlowNet whose mask and decision enumerate no plan, so that it can look far ahead."""

import copy
from collections.abc import Iterator
from itertools import pairwise, repeat
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from relational_agents.gflownet.learner import PlanLearner
from relational_agents.gflownet.long_fidelity import long_fidelity
from relational_agents.gflownet.long_sampler import LongSampler
from relational_agents.gflownet.parts import is_open, layer_widths
from relational_gym.belief import Beliefs
from relational_gym.belief_batches import BeliefPool, in_parts
from relational_gym.errors import number, whole_number
from relational_gym.model import Scenario
from relational_gym.model.knowledge import ModelKnowledge
from relational_gym.shield import checked_horizons

MAX_PLAN_HORIZON = 256
_BATCHES_A_LESSON = 10  # plans are drawn for several gradient steps at once, which is quicker


class LongGFlowNet(PlanLearner):
    """Plays the strategy with the largest estimated safe continuation mass.

    `conf/agent/gflownet_long.yaml` has the options.
    """

    loss_name = "balance"

    def __init__(
        self,
        knowledge: ModelKnowledge,
        delta: float,
        samples: int | None,
        plan_horizon: int,
        safety_horizon: int | None,
        beta: float,
        training_deltas: list[float],
        summed_plans: int,
        hidden: list[int],
        batch_size: int,
        learning_rate: float,
        decay: bool,
        exploration: float,
    ) -> None:
        super().__init__(knowledge, samples, training_deltas, decay, exploration)
        self.delta = number("delta", delta, 0, 1, exclusive=True)
        if safety_horizon is None:
            safety_horizon = max(whole_number("plan_horizon", plan_horizon, 1) + 2, 8)
        self.plan_horizon, self.safety_horizon = checked_horizons(plan_horizon, safety_horizon, MAX_PLAN_HORIZON)
        self.beta = beta
        self.batch_size = whole_number("batch_size", batch_size, 1, 2**14)
        self.learning_rate = number("learning_rate", learning_rate, 0, 1, exclusive=True)
        hidden, summed_plans = layer_widths("hidden", hidden), whole_number("summed_plans", summed_plans, 1)
        self.sampler = LongSampler(knowledge, self.plan_horizon, self.safety_horizon, beta, hidden, summed_plans)
        self.network = self.sampler.network
        self._width = max([self.sampler.lookahead.width, *hidden]) // 2

    @torch.no_grad()
    def mass(self, beliefs: Beliefs) -> np.ndarray:
        def first_chances(part: Beliefs) -> np.ndarray:
            flows = self.sampler.flows(part, self.plan_horizon, self._deltas(part))
            return (self.sampler.log_chances(flows).exp() * is_open(flows.prior)).numpy().astype(np.float64)

        return in_parts(beliefs, first_chances, self._width)

    def sample_plans(self, beliefs: Beliefs, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draw one whole plan for each of n beliefs.

        Returns:
            The (n, plan_horizon) strategies, and each plan's (n,) log chance. Every plan is admissible, except where
            `mass` is all 0: that plan begins with the fallback.
        """
        generator = torch.Generator().manual_seed(int(rng.integers(2**63)))
        _, strategies, log_chances = zip(*self.sampler.steps(beliefs, self._deltas(beliefs), generator), strict=True)
        return torch.stack(strategies, 1).numpy(), torch.stack(log_chances).sum(0).numpy()

    def inspect(self, scenario: Scenario, episodes: int, seed: int) -> dict[str, Any]:
        """The results' details: how well the target is sampled. It is measured on Escalation-v0 only."""
        if not isinstance(scenario, Scenario):
            return {}
        return {"plans": long_fidelity(self, scenario, seed)}

    def _deltas(self, beliefs: Beliefs) -> np.ndarray:
        return np.full(len(beliefs.slots), self.delta)

    def _explorer(self, delta: float) -> "LongGFlowNet":
        explorer = copy.copy(self)
        explorer.delta, explorer.samples = delta, None
        return explorer

    def _learning_rates(self) -> dict[nn.Module, float]:
        return {self.network: self.learning_rate}

    def _losses(
        self, pool: BeliefPool, rng: np.random.Generator, generator: torch.Generator
    ) -> Iterator[Tensor | None]:
        if self.sampler.learned_steps == 0:
            yield from repeat(None)
        plans = _BATCHES_A_LESSON * max(self.batch_size // self.sampler.learned_steps, 1)
        while True:
            beliefs = pool.draw(-(-plans // len(pool.profiles)), rng)
            deltas = self._random_deltas(len(beliefs.slots), rng)
            lesson = self.sampler.lesson(beliefs, deltas, generator, self.exploration)
            edges = np.linspace(0, len(lesson.strategies), _BATCHES_A_LESSON + 1).astype(int)
            for start, stop in pairwise(edges):
                yield self.sampler.balance(lesson, slice(start, stop)) if stop > start else None
