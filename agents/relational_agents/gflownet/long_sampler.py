"""Builds plans of any length one strategy at a time, from each prefix's surviving mass.

The *flow* of a next strategy is the target's mass over all the plans that go on with it. Without the shield it has a
closed form, so the network learns only the log of the share that the shield admits.

Shapes: n plans, A strategies, T steps of a plan, F features.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import smooth_l1_loss

from relational_agents.gflownet.parts import CLOSED, as_tensor, draw, is_open, perceptron, shown_traits
from relational_gym.belief import Beliefs
from relational_gym.belief_batches import select
from relational_gym.lookahead import Lookahead, Outlook
from relational_gym.model.knowledge import ModelKnowledge
from relational_gym.shield import MAX_ENUMERATED_HORIZON, Shield
from relational_gym.target import Target

_HUBER = 0.05  # the admitted share jumps wherever a plan crosses delta, so larger errors count only linearly
_ROOM = np.exp([-6, 2])  # beyond these, the admitted share hardly changes


@dataclass(frozen=True)
class Flows:
    """One step of n plans.

    Attributes:
        prior: (n, A), the part of each strategy's log flow that is computed; `CLOSED` where the mask rules it out.
        features: (n, F), what the network is shown to give the rest. None where the prior is already exact.
    """

    prior: Tensor
    features: Tensor | None


@dataclass(frozen=True)
class Lesson:
    """The T learned steps of n plans.

    Attributes:
        strategies: (n, T), those drawn.
        priors: (n, T, A), and `features`: (n, T, F), as in `Flows`.
        log_flow_after: (n,), the exact log flow of the prefix that they make.
    """

    strategies: Tensor
    priors: Tensor
    features: Tensor
    log_flow_after: Tensor


class LongSampler:
    """A network over prefixes, with the tables that it reads. `deltas` is always each plan's own (n,) `delta`.

    Attributes:
        learned_steps: The steps for which the network answers. After them, so few completions are left (at most
            `summed_plans`) that their flows are summed exactly, which is cheaper and anchors the training.
    """

    def __init__(
        self,
        knowledge: ModelKnowledge,
        plan_horizon: int,
        safety_horizon: int,
        beta: float,
        hidden: list[int],
        summed_plans: int,
    ) -> None:
        self.knowledge, self.horizon = knowledge, plan_horizon
        self.lookahead = Lookahead(knowledge, plan_horizon, safety_horizon, beta)
        strategies, then_fallback = len(knowledge.strategies), safety_horizon - plan_horizon
        # The last step is always summed, and the first step of a longer plan never is.
        longer_ends = range(2, min(plan_horizon - 1, MAX_ENUMERATED_HORIZON) + 1)
        self._ends = {
            steps: Target(Shield(knowledge, plan_horizon=steps, safety_horizon=steps + then_fallback), beta)
            for steps in [1, *(steps for steps in longer_ends if strategies**steps <= summed_plans)]
        }
        self.learned_steps = plan_horizon - len(self._ends)
        self._log_step_factor = np.logaddexp.reduce(beta * knowledge.utility)  # `Outlook` leaves it out too
        self._log_preference = torch.tensor(self.lookahead.log_preference, dtype=torch.float32)

        traits = knowledge.layout.profile
        n_features = 2 * len(knowledge.stages) + 4 * strategies + 3 + traits.stop - traits.start
        self.network = perceptron([n_features, *hidden, strategies], nn.ReLU)
        for weights in self.network[-1].parameters():  # training starts from the unshielded flows
            nn.init.zeros_(weights)

    def flows(self, surviving: Beliefs, steps_left: int, deltas: np.ndarray) -> Flows:
        """The next step of n prefixes, from their surviving mass. That of an empty prefix is the belief."""
        if steps_left in self._ends:
            mass = self._ends[steps_left].mass(surviving, deltas)
            log_mass = np.log(np.maximum(mass, np.finfo(float).tiny)) - steps_left * self._log_step_factor
            return Flows(as_tensor(np.where(mass > 0, log_mass, CLOSED)), None)
        outlook = self.lookahead.outlook(surviving, steps_left, deltas)
        prior = as_tensor(np.where(outlook.slack >= 0, outlook.log_unshielded, CLOSED))
        return Flows(prior, _features(outlook, shown_traits(self.knowledge, surviving), steps_left, deltas))

    def log_chances(self, flows: Flows) -> Tensor:
        """(n, A): the log chance of each next strategy. Where none is open, the fallback is certain."""
        log_flows = flows.prior if flows.features is None else flows.prior + self.network(flows.features)
        stuck = ~is_open(flows.prior).any(1)
        only_fallback = torch.full(log_flows.shape[1:], CLOSED).index_fill(0, torch.tensor(self.knowledge.fallback), 0)
        return torch.where(stuck[:, None], only_fallback, log_flows).log_softmax(1)

    @torch.no_grad()
    def steps(
        self, beliefs: Beliefs, deltas: np.ndarray, generator: torch.Generator, exploration: float = 0.0
    ) -> Iterator[tuple[Flows, Tensor, Tensor]]:
        """Draw a plan for each belief. Each step gives its flows, its (n,) strategies and their (n,) log chances."""
        surviving = beliefs
        for steps_left in range(self.horizon, 0, -1):
            flows = self.flows(surviving, steps_left, deltas)
            log_chances = self.log_chances(flows)
            strategies = draw(log_chances, generator, exploration)
            yield flows, strategies, log_chances.gather(1, strategies[:, None])[:, 0]
            surviving = self.lookahead.survival.advance(surviving, strategies.numpy())

    def lesson(self, beliefs: Beliefs, deltas: np.ndarray, generator: torch.Generator, exploration: float) -> Lesson:
        """Draw a plan to learn from for each belief that has an admissible one, in a random order."""
        strategies, priors, features = [], [], []
        for flows, drawn, _ in self.steps(beliefs, deltas, generator, exploration):
            if flows.features is None:
                break
            strategies.append(drawn)
            priors.append(flows.prior)
            features.append(flows.features)
        order = torch.randperm(len(deltas), generator=generator)
        kept = order[(is_open(priors[0]).any(1) & is_open(flows.prior).any(1))[order]]
        return Lesson(
            strategies=torch.stack(strategies, 1)[kept],
            priors=torch.stack(priors, 1)[kept],
            features=torch.stack(features, 1)[kept],
            log_flow_after=flows.prior[kept].logsumexp(1),
        )

    def balance(self, lesson: Lesson, plans: slice) -> Tensor:
        """The loss on some of a lesson's plans: detailed balance at each step, and trajectory balance from each."""
        strategies = lesson.strategies[plans]
        log_flows = lesson.priors[plans] + self.network(lesson.features[plans])
        flow_in = log_flows.gather(2, strategies[..., None])[..., 0] - self._log_preference[strategies]
        flow_out = torch.cat([log_flows[:, 1:].logsumexp(2), lesson.log_flow_after[plans, None]], 1)
        by_step = flow_in - flow_out
        to_the_end = by_step.flip(1).cumsum(1)
        zeros = torch.zeros_like(by_step)
        return smooth_l1_loss(by_step, zeros, beta=_HUBER) + smooth_l1_loss(to_the_end, zeros, beta=_HUBER) / 2

    @torch.no_grad()
    def plan_chances(self, beliefs: Beliefs, deltas: np.ndarray) -> np.ndarray:
        """(n, A**horizon): the distribution that `steps` draws from, by enumeration."""
        n, count = len(deltas), len(self.knowledge.strategies)
        surviving, chances = beliefs, np.ones(n)
        for steps_left in range(self.horizon, 0, -1):
            step = self.log_chances(self.flows(surviving, steps_left, deltas)).exp().numpy()
            chances = (chances[:, None] * step).ravel()
            if steps_left > 1:
                parents, strategies = np.divmod(np.arange(len(chances)), count)
                surviving = self.lookahead.survival.advance(select(surviving, parents), strategies)
                deltas = deltas[parents]
        return chances.reshape(n, -1)


def _features(outlook: Outlook, traits: np.ndarray, steps_left: int, deltas: np.ndarray) -> Tensor:
    """(n, F), each scaled to about 1. None depends on the size of the set, so a network serves any scenario."""
    slack, n = outlook.slack.T, len(deltas)
    has_slack = slack >= 0
    columns = [
        2 * np.sqrt(outlook.nominal_stages.T, dtype=np.float32),
        2 * np.sqrt(outlook.largest_stages.T, dtype=np.float32),
        has_slack,
        np.maximum(slack, 0) / deltas,
        np.log(outlook.room_for_typical.T.clip(*_ROOM), dtype=np.float32) * has_slack,
        np.log(outlook.room_for_greedy.T.clip(*_ROOM), dtype=np.float32) * has_slack,
        np.full((2, n), [[np.log(steps_left) - 1.5], [4 / steps_left]]),
        np.log(10 * deltas[None]),
        traits.T - 1,
    ]
    return torch.from_numpy(np.concatenate(columns, dtype=np.float32)).T
