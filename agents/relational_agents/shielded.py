"""Agents that choose among the strategies that the shield admits, without a network."""

import numpy as np

from relational_gym.belief import Beliefs, Filter, first_largest
from relational_gym.errors import whole_number
from relational_gym.model import Knowledge
from relational_gym.model.sampling import draws
from relational_gym.policy import Decision
from relational_gym.shield import Shield
from relational_gym.target import Target

MAX_SAMPLES = 10**9


class MyopicShield:
    """The most useful admissible strategy."""

    def __init__(self, knowledge: Knowledge, delta: float, plan_horizon: int, safety_horizon: int) -> None:
        self.filter = Filter(knowledge)
        self.shield = Shield(knowledge, delta, plan_horizon, safety_horizon)

    def initial_state(self, n: int) -> None:
        return None

    def act(self, observations: np.ndarray, state: Beliefs | None, rng: np.random.Generator) -> Decision:
        beliefs = self.filter.update(state, observations)
        admissible = self.shield.admissible(beliefs)
        actions = beliefs.by_episode(self.shield.knowledge.most_useful(admissible))
        return actions, beliefs, {"nothing_admissible": beliefs.by_episode(~np.logical_or.reduce(admissible, 1))}


class Exact:
    """The largest safe continuation mass (Eq. 14): exactly, or as `samples` draws of the exact target estimate it."""

    def __init__(
        self,
        knowledge: Knowledge,
        delta: float,
        plan_horizon: int,
        safety_horizon: int,
        beta: float,
        samples: int | None,
    ) -> None:
        self.filter = Filter(knowledge)
        self.target = Target(Shield(knowledge, delta, plan_horizon, safety_horizon), beta)
        self.samples = None if samples is None else whole_number("samples", samples, 1, MAX_SAMPLES)

    def initial_state(self, n: int) -> None:
        return None

    def act(self, observations: np.ndarray, state: Beliefs | None, rng: np.random.Generator) -> Decision:
        beliefs = self.filter.update(state, observations)
        return largest_mass(self.filter.knowledge, beliefs, self.target.mass(beliefs), self.samples, rng)


def largest_mass(
    knowledge: Knowledge, beliefs: Beliefs, mass: np.ndarray, samples: int | None, rng: np.random.Generator
) -> Decision:
    """Algorithm 1's choice, from (G, A, S) masses that are all 0 where nothing is admissible.

    The first strategies of N sampled plans are one multinomial draw, so no plan need be built.
    """
    if samples is not None:
        totals = mass.sum(1, keepdims=True)
        chances = np.divide(mass, totals, out=np.zeros_like(mass), where=totals > 0)
        # The last strategy gets whatever is left over, so an empty row's draws must be cleared.
        mass = _multinomial(samples, chances, rng) * (chances > 0)
    actions, largest = first_largest(mass)
    nothing = largest == 0
    np.putmask(actions, nothing, knowledge.fallback)
    return beliefs.by_episode(actions), beliefs, {"nothing_admissible": beliefs.by_episode(nothing)}


def _multinomial(samples: int, chances: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(G, A, S) counts. For few samples, counting draws below each edge is several times quicker than NumPy's way."""
    groups, strategies, seats = chances.shape
    if samples > 255 or groups * seats < 32:
        return rng.multinomial(samples, chances.swapaxes(1, 2)).swapaxes(1, 2)
    uniform = draws(rng, (samples + 1) // 2, groups * seats).reshape(-1, groups, seats)[:samples]
    below = np.zeros((groups, strategies + 1, seats), np.uint8)
    below[:, -1], edge = samples, np.zeros((groups, seats))
    for strategy in range(strategies - 1):
        edge += chances[:, strategy]
        passed = uniform < np.minimum(edge * 2**32, 2**32 - 1).astype(np.uint32)
        below[:, strategy + 1] = np.add.reduce(passed.view(np.uint8), 0, np.uint8)
    return np.diff(below, axis=1)
