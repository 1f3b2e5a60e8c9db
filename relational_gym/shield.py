"""The shield of Eqs. 9 to 11, for Escalation-v0 and the suite.

Shapes: P profiles, M models in a set, A strategies, H hidden values, n episodes; G groups of L slots, as in `belief`.
A plan's index holds its strategies as digits in base A, the first one highest.
"""

import numpy as np

from relational_gym.belief import Beliefs
from relational_gym.errors import InputError, number, whole_number
from relational_gym.model.knowledge import ModelKnowledge
from relational_gym.model.users import Immutable

MAX_ENUMERATED_HORIZON = 6
MAX_SAFETY_HORIZON = 10_000
MAX_SAFETY_ENTRIES = 2**26
_ROUNDING = 1e-12  # chances that differ by less are equal


class Survival(Immutable):
    """Every model's moves, less those into or out of a harmful state.

    Moved by them, a belief keeps only the mass that has met no harm. A *table* holds, in each of its rows, the chance
    of meeting no harm from each hidden value, for some way of going on.

    Attributes:
        moves: (P, M, K, A, S, S), for K kinds of S states each.
        safe: (P, M, 1, H), the table for stopping now.
    """

    def __init__(self, knowledge: ModelKnowledge) -> None:
        self.fallback = knowledge.fallback
        harmless = ~knowledge.sets[0][0].harmful
        transitions = np.array([[users.transitions for users in members] for members in knowledge.sets])
        self.moves = transitions * np.outer(harmless, harmless)
        profiles, models, kinds = self.moves.shape[:3]
        self.safe = np.tile(harmless.astype(float), (profiles, models, 1, kinds))

    def before(self, table: np.ndarray, strategies: slice = slice(None)) -> np.ndarray:
        """(P, M, A * R, H) from a (P, M, R, H) table: each strategy is played first, and then each row."""
        profiles, models, kinds, _, states, _ = self.moves.shape
        by_kind = table.reshape(profiles, models, -1, kinds, states).swapaxes(2, 3)
        earlier = by_kind[:, :, :, None] @ self.moves[:, :, :, strategies].swapaxes(-1, -2)
        return np.moveaxis(earlier, 2, 4).reshape(profiles, models, -1, kinds * states)

    def falling_back(self, turns: int) -> np.ndarray:
        """(P, M, 1, H): the table for playing the fallback that many times."""
        table = self.safe
        for _ in range(turns):
            table = self.before(table, slice(self.fallback, self.fallback + 1))
        return table

    def fallback_is_safest(self, steps: int, then_fallback: int) -> bool:
        """Whether no `steps` strategies are safer than the fallback, from any state of any model.

        Either is followed by `then_fallback` turns of the fallback. This is dynamic programming: if no single change
        to the fallback gains anything at any step, no plan does.
        """
        table = self.falling_back(then_fallback)
        for _ in range(steps):
            each_first = self.before(table)
            table = each_first[:, :, self.fallback, None]
            if (each_first > table + _ROUNDING).any():
                return False
        return True

    def advance(self, surviving: Beliefs, strategies: np.ndarray) -> Beliefs:
        """The mass that is still unharmed after each episode's one of the (n,) strategies. It is not normalised."""
        _, models, kinds, _, states, _ = self.moves.shape
        later = np.empty(surviving.values.shape)
        for group, played in enumerate(strategies.take(surviving.episodes)):
            moves = self.moves[surviving.profiles[group]].swapaxes(-1, -2)
            for strategy in np.bincount(played).nonzero()[0]:
                (slots,) = (played == strategy).nonzero()
                by_kind = surviving.values[group].take(slots, -1).reshape(models, kinds, states, -1)
                later[group][..., slots] = (moves[:, :, strategy] @ by_kind).reshape(models, kinds * states, -1)
        return surviving._replace(values=later)


def checked_horizons(plan_horizon: int, safety_horizon: int, longest_plan: int = MAX_SAFETY_HORIZON) -> tuple[int, int]:
    """Both, as integers. The safety horizon counts the plan's own turns, so it is never the shorter."""
    plan_horizon = whole_number("plan_horizon", plan_horizon, 1, longest_plan)
    return plan_horizon, whole_number("safety_horizon", safety_horizon, plan_horizon, MAX_SAFETY_HORIZON)


def safety_table(knowledge: ModelKnowledge, plan_horizon: int, safety_horizon: int) -> np.ndarray:
    """(P, M, plans, H): the chance that no stage is harmful, from now until the safety horizon.

    The plan is played first, and then the fallback.
    """
    plan_horizon, safety_horizon = checked_horizons(plan_horizon, safety_horizon, MAX_ENUMERATED_HORIZON)
    survival = Survival(knowledge)
    if (entries := survival.safe.size * len(knowledge.strategies) ** plan_horizon) > MAX_SAFETY_ENTRIES:
        raise InputError(
            f"plan_horizon {plan_horizon} needs {entries:,} safety values, over the limit of {MAX_SAFETY_ENTRIES:,}"
        )
    table = survival.falling_back(safety_horizon - plan_horizon)
    for _ in range(plan_horizon):
        table = survival.before(table)
    return table


def safety(table: np.ndarray, values: np.ndarray, profiles: np.ndarray) -> np.ndarray:
    """(G, M, R, L): the safety of a (P, M, R, H) table's rows, from (G, M, H, L) beliefs. Eq. 9 is the least over M."""
    rows = slice(profiles[0], profiles[-1] + 1)  # a view, where the profiles present are neighbours
    return table[rows if rows.stop - rows.start == len(profiles) else profiles] @ values


def within(safeties: np.ndarray, delta: float | np.ndarray) -> np.ndarray:
    """(G, R, L) from (G, M, R, L), Eq. 10: whether every model's risk is at most `delta`, a number or (G, 1, 1, L)."""
    return np.logical_and.reduce(safeties >= 1 - delta, 1)


class Shield(Immutable):
    """Which strategies begin a plan that keeps the risk of a harmful stage within `delta`, under every model.

    Where the tables show that the fallback is the safest strategy, a strategy begins such a plan just when it is safe
    enough to play it and then fall back. No plan is enumerated then, and `plan_horizon` has no limit.

    Args:
        knowledge: The sets of models, as an agent or an environment holds them.
        delta: The largest risk allowed, between 0 and 1.
        plan_horizon: The number of strategies in a plan.
        safety_horizon: The turns over which risk is counted: the plan's, and then the fallback's.

    Attributes:
        enumerates: Whether every plan has to be screened.
    """

    def __init__(
        self, knowledge: ModelKnowledge, delta: float = 0.1, plan_horizon: int = 2, safety_horizon: int = 8
    ) -> None:
        plan_horizon, safety_horizon = checked_horizons(plan_horizon, safety_horizon)
        self.knowledge = knowledge
        self.delta = number("delta", delta, 0, 1, exclusive=True)
        self.plan_horizon, self.safety_horizon = plan_horizon, safety_horizon
        self.enumerates = not Survival(knowledge).fallback_is_safest(plan_horizon - 1, safety_horizon - plan_horizon)
        if self.enumerates and plan_horizon > MAX_ENUMERATED_HORIZON:
            raise InputError(
                f"plan_horizon must be at most {MAX_ENUMERATED_HORIZON} here, not {plan_horizon}: the fallback, "
                f"{knowledge.strategies[knowledge.fallback]}, is not always the safest, so every plan is screened"
            )
        self._table = safety_table(knowledge, plan_horizon if self.enumerates else 1, safety_horizon)

    def admissible(self, beliefs: Beliefs) -> np.ndarray:
        """(n, A), Eq. 11: whether some admissible plan begins with each strategy."""
        return beliefs.by_episode(self._admissible(beliefs))

    def mask(self, beliefs: Beliefs) -> tuple[np.ndarray, np.ndarray]:
        """The (n, A) strategies that may be played, and the (n,) episodes where that is only the last resort."""
        admissible = self._admissible(beliefs)
        nothing = ~np.logical_or.reduce(admissible, 1)
        admissible[:, self.knowledge.fallback] |= nothing
        return np.ascontiguousarray(beliefs.by_episode(admissible)), beliefs.by_episode(nothing)

    def single_mask(self, values: np.ndarray, profile: int) -> tuple[np.ndarray, bool]:
        """`mask` for one episode, from its (M * H,) beliefs and its profile's index."""
        table = self._table[profile]
        mask = self._by_first(within((table @ values.reshape(len(table), -1, 1))[None], self.delta))[0, :, 0]
        nothing = True not in mask.tolist()
        if nothing:
            mask[self.knowledge.fallback] = True
        return mask, nothing

    def _admissible(self, beliefs: Beliefs) -> np.ndarray:
        def screened(slots: slice) -> np.ndarray:
            safeties = safety(self._table, beliefs.values[..., slots], beliefs.profiles)
            return self._by_first(within(safeties, self.delta))

        return beliefs.in_blocks(screened, self._table[0, :, :, 0].size)

    def _by_first(self, plans: np.ndarray) -> np.ndarray:
        """(G, A, L) from (G, plans, L)."""
        if not self.enumerates:
            return plans
        return np.logical_or.reduce(plans.reshape(len(plans), len(self.knowledge.strategies), -1, plans.shape[-1]), 2)
