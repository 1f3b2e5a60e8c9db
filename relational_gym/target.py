"""The target distribution over plans (Eqs. 12 and 24) and the safe continuation mass (Eq. 13).

Summed over a plan's evolutions, Eq. 12 is `admissible * nominal safety * exp(beta * utility)`, so none is enumerated.
"""

import numpy as np

from relational_gym.belief import Beliefs
from relational_gym.errors import number
from relational_gym.model.knowledge import Immutable
from relational_gym.shield import Shield

MAX_BETA = 100  # keeps exp(beta * utility) within floating point at every horizon


class Target(Immutable):
    def __init__(self, shield: Shield, beta: float = 1.0) -> None:
        self.shield = shield
        utility = shield.knowledge.utility
        totals = np.zeros(1)
        for _ in range(shield.plan_horizon):
            totals = np.add.outer(totals, utility).ravel()
        self.beta = number("beta", beta, 0, MAX_BETA)
        self.bonus = np.exp(beta * totals)  # (plans,)
        self._bonus_by_first = self.bonus.reshape(len(utility), 1, -1)

    def weights(self, values: np.ndarray, profiles: np.ndarray, deltas: np.ndarray | None = None) -> np.ndarray:
        """(G, plans, S): the target before it is normalised. Inadmissible plans weigh 0."""
        return self._admitted_safety(values, profiles, deltas) * self.bonus[:, None]

    def mass(self, beliefs: Beliefs) -> np.ndarray:
        """(G, A, S): the weights summed by first strategy; not normalised, and all 0 where nothing is admissible."""
        strategies, _, continuations = self._bonus_by_first.shape

        def summed(seats: slice) -> np.ndarray:
            safety = self._admitted_safety(beliefs.values[..., seats], beliefs.profiles)
            return (self._bonus_by_first @ safety.reshape(len(safety), strategies, continuations, -1))[:, :, 0]

        return beliefs.in_blocks(summed, self.shield.width)

    def _admitted_safety(
        self, values: np.ndarray, profiles: np.ndarray, deltas: np.ndarray | None = None
    ) -> np.ndarray:
        safety = self.shield.safety(values, profiles)
        return safety[:, 0] * self.shield.admissible_plans(safety, deltas)
