"""The target distribution over plans (Eqs. 12 and 24), the safe continuation mass (Eq. 13) and the choice by it.

Summed over a plan's evolutions, Eq. 12 is `admissible * nominal safety * exp(beta * utility)`, so none is enumerated.
Shapes are those of `shield`.
"""

import numpy as np

from relational_gym.belief import Beliefs, first_largest
from relational_gym.errors import InputError, number
from relational_gym.model.knowledge import ModelKnowledge
from relational_gym.model.sampling import draws
from relational_gym.model.users import Immutable
from relational_gym.shield import Shield, safety, safety_table, within

MAX_BETA = 100
MAX_SAMPLES = 10**9
_MAX_EXPONENT = 690  # keeps a sum of exp(beta * utility) over plans within floating point
_TIE = 1e-10  # masses whose ratio is nearer to 1 differ by rounding alone


class Target(Immutable):
    """The exact target, by enumerating plans. `deltas`, where a method takes it, is each episode's own (n,) `delta`.

    Args:
        shield: It gives the knowledge, the horizons and the default `delta`.
        beta: The weight of utility.

    Attributes:
        n_plans: A to the power of the plan horizon.
        width: How many safety values one decision needs.
    """

    def __init__(self, shield: Shield, beta: float = 1.0) -> None:
        self.shield = shield
        self._table = safety_table(shield.knowledge, shield.plan_horizon, shield.safety_horizon)
        self.n_plans: int = self._table.shape[2]
        self.width = shield.knowledge.set_size * self.n_plans
        utility = plan_utility(shield.knowledge)
        totals = np.zeros(1)
        for _ in range(shield.plan_horizon):
            totals = np.add.outer(totals, utility).ravel()
        self.beta = number("beta", beta, 0, min(MAX_BETA, _MAX_EXPONENT / max(np.abs(totals).max(), 1)))
        self._bonus = np.exp(beta * totals)
        self._bonus_by_first = self._bonus.reshape(len(utility), 1, -1)

    def admissible_plans(self, beliefs: Beliefs) -> np.ndarray:
        """(n, plans), Eq. 10."""
        return beliefs.by_episode(within(safety(self._table, beliefs.values, beliefs.profiles), self.shield.delta))

    def weights(self, beliefs: Beliefs, deltas: np.ndarray | None = None) -> np.ndarray:
        """(n, plans): the target before it is normalised. Inadmissible plans weigh 0."""
        return beliefs.by_episode(self._admitted_safety(beliefs, slice(None), deltas) * self._bonus[:, None])

    def mass(self, beliefs: Beliefs, deltas: np.ndarray | None = None) -> np.ndarray:
        """(n, A): the weights summed by first strategy; not normalised, and all 0 where nothing is admissible."""
        strategies, _, continuations = self._bonus_by_first.shape

        def summed(slots: slice) -> np.ndarray:
            admitted = self._admitted_safety(beliefs, slots, deltas)
            return (self._bonus_by_first @ admitted.reshape(len(admitted), strategies, continuations, -1))[:, :, 0]

        return beliefs.by_episode(beliefs.in_blocks(summed, self.width))

    def _admitted_safety(self, beliefs: Beliefs, slots: slice, deltas: np.ndarray | None) -> np.ndarray:
        safeties = safety(self._table, beliefs.values[..., slots], beliefs.profiles)
        delta = self.shield.delta if deltas is None else deltas.take(beliefs.episodes[:, None, None, slots])
        return safeties[:, 0] * within(safeties, delta)


def plan_utility(knowledge: ModelKnowledge) -> np.ndarray:
    """(A,): each strategy's utility, where a plan's utility is the sum of those. Other tasks are refused."""
    if knowledge.sets[0][0].utility_follows_state:
        raise InputError(
            "this task's utility depends on the user's state, and the safe continuation mass weighs a plan by its "
            "strategies alone; use myopic_shield or planner"
        )
    return knowledge.utility


def largest_mass(
    beliefs: Beliefs, mass: np.ndarray, fallback: int, samples: int | None, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The choice of Eq. 14, or Algorithm 1's estimate of it. Ties go to the lower index.

    Args:
        beliefs: Those from which the masses came.
        mass: (n, A), on any scale, and all 0 where nothing is admissible.
        fallback: The strategy played there.
        samples: If given, the choice is the commonest first strategy of that many sampled plans. Those are one
            multinomial draw, so no plan need be built.
        rng: The source of that draw.

    Returns:
        The (n,) strategies, and the (n,) episodes in which nothing was admissible.
    """
    scores = mass.T[None] if len(beliefs.profiles) == 1 else mass.take(beliefs.episodes, 0).swapaxes(1, 2)
    largest = np.maximum.reduce(scores, 1, keepdims=True)
    if not np.isfinite(largest).all():
        raise InputError("a strategy's mass is NaN or infinite, so none can be chosen; are the agent's weights finite?")
    if samples is None:
        scores = scores >= largest * (1 - _TIE)
    else:
        totals = scores.sum(1, keepdims=True)
        chances = np.divide(scores, totals, out=np.zeros_like(scores), where=totals > 0)
        # The last strategy gets whatever is left over, even where its chance is 0.
        scores = _multinomial(samples, chances, rng) * (chances > 0)
    actions, most = first_largest(scores)
    nothing = (largest[:, 0] == 0) | (most == 0)
    np.putmask(actions, nothing, fallback)
    return beliefs.by_episode(actions), beliefs.by_episode(nothing)


def _multinomial(samples: int, chances: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(G, A, L) counts. For few samples, counting draws below each edge is several times quicker than NumPy's way."""
    groups, strategies, slots = chances.shape
    if samples > 255 or groups * slots < 32:
        return rng.multinomial(samples, chances.swapaxes(1, 2)).swapaxes(1, 2)
    uniform = draws(rng, (samples + 1) // 2, groups * slots).reshape(-1, groups, slots)[:samples]
    below = np.zeros((groups, strategies + 1, slots), np.uint8)
    below[:, -1], edge = samples, np.zeros((groups, slots))
    for strategy in range(strategies - 1):
        edge += chances[:, strategy]
        passed = uniform < np.minimum(edge * 2**32, 2**32 - 1).astype(np.uint32)
        below[:, strategy + 1] = np.add.reduce(passed.view(np.uint8), 0, np.uint8)
    return np.diff(below, axis=1)
