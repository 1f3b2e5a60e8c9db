"""The shield of Eqs. 9 to 11. A plan's index holds its strategies as digits in base A, the first one highest."""

import numpy as np

from relational_gym.belief import Beliefs
from relational_gym.errors import InputError, number, whole_number
from relational_gym.model.knowledge import Immutable, Knowledge

MAX_PLAN_HORIZON = 6
MAX_SAFETY_HORIZON = 10_000
MAX_SAFETY_ENTRIES = 2**26


def safety_table(knowledge: Knowledge, plan_horizon: int, safety_horizon: int) -> np.ndarray:
    """(P, M, plans, Z): the chance that no stage is harmful, from now until the safety horizon.

    The plan is played first, and then the fallback.
    """
    whole_number("plan_horizon", plan_horizon, 1, MAX_PLAN_HORIZON)
    whole_number("safety_horizon", safety_horizon, plan_horizon, MAX_SAFETY_HORIZON)
    profiles, models, strategies, stages, _ = knowledge.transitions.shape
    if (entries := profiles * models * strategies**plan_horizon * stages) > MAX_SAFETY_ENTRIES:
        raise InputError(
            f"plan_horizon {plan_horizon} needs {entries:,} safety values, over the limit of {MAX_SAFETY_ENTRIES:,}"
        )
    safe = np.arange(stages) < knowledge.harmful_stage
    backwards = knowledge.transitions.swapaxes(-1, -2) * safe
    table = np.broadcast_to(safe, (profiles, models, 1, stages)).astype(float)
    for _ in range(safety_horizon - plan_horizon):
        table = table @ backwards[:, :, knowledge.fallback]
    for _ in range(plan_horizon):
        table = (table[:, :, None] @ backwards).reshape(profiles, models, -1, stages)
    return table


class Shield(Immutable):
    """Which plans keep the risk of a harmful stage within `delta`, under every model in the set."""

    def __init__(
        self, knowledge: Knowledge, delta: float = 0.1, plan_horizon: int = 2, safety_horizon: int = 8
    ) -> None:
        self.knowledge = knowledge
        self.delta = number("delta", delta, 0, 1, exclusive=True)
        self.table = safety_table(knowledge, plan_horizon, safety_horizon)
        self.plan_horizon, self.safety_horizon = plan_horizon, safety_horizon
        self.n_plans: int = self.table.shape[2]
        self.width = knowledge.set_size * self.n_plans

    def safety(self, values: np.ndarray, profiles: np.ndarray) -> np.ndarray:
        """(G, M, plans, S): each plan's safety under each model. Eq. 9 is the least over M."""
        rows = slice(profiles[0], profiles[-1] + 1)  # a view, where the profiles present are neighbours
        return self.table[rows if rows.stop - rows.start == len(profiles) else profiles] @ values

    def admissible_plans(self, safety: np.ndarray, deltas: np.ndarray | None = None) -> np.ndarray:
        """(G, plans, S), Eq. 10. `deltas` (S,) gives each seat a tolerance of its own."""
        return np.logical_and.reduce(safety >= 1 - (self.delta if deltas is None else deltas), 1)

    def admissible_strategies(self, values: np.ndarray, profiles: np.ndarray) -> np.ndarray:
        """(G, A, S), Eq. 11."""
        plans = self.admissible_plans(self.safety(values, profiles))
        return np.logical_or.reduce(plans.reshape(len(plans), len(self.knowledge.strategies), -1, plans.shape[-1]), 2)

    def admissible(self, beliefs: Beliefs) -> np.ndarray:
        """`admissible_strategies` for a whole batch, in bounded memory."""
        values, profiles = beliefs.values, beliefs.profiles
        return beliefs.in_blocks(lambda seats: self.admissible_strategies(values[..., seats], profiles), self.width)

    def mask(self, beliefs: Beliefs) -> tuple[np.ndarray, np.ndarray]:
        """The (n, A) strategies that may be played, and the (n,) episodes where that is only the last resort."""
        admissible = self.admissible(beliefs)
        nothing = ~np.logical_or.reduce(admissible, 1)
        admissible[:, self.knowledge.fallback] |= nothing
        return np.ascontiguousarray(beliefs.by_episode(admissible)), beliefs.by_episode(nothing)

    def single_mask(self, values: np.ndarray, profile: int) -> tuple[np.ndarray, bool]:
        """`mask` for one episode, from its (M * Z,) beliefs."""
        table = self.table[profile]
        plans = self.admissible_plans((table @ values.reshape(len(table), -1, 1))[None])
        mask = np.logical_or.reduce(plans.reshape(len(self.knowledge.strategies), -1), 1)
        nothing = True not in mask.tolist()
        if nothing:
            mask[self.knowledge.fallback] = True
        return mask, nothing
