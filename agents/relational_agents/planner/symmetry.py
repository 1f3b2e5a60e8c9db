"""Strategies that differ only in which kinds of user they suit, found from a model's tables.

If two strategies can trade places when the kinds are renamed to match, what is right for one belief is right for its
mirror image. A planner then need only solve for *standard* beliefs: those under which each group of such strategies
runs from the safest to the riskiest.
"""

from dataclasses import dataclass
from itertools import permutations

import numpy as np

from relational_gym.model.users import UserModel

_LARGEST_GROUP = 5  # every order of a group is tabled; a larger one is split
_TIE_BREAK = 1e-5  # well above rounding, so that equal risks keep their order


@dataclass(frozen=True)
class _Group:
    """G strategies, any two of which can trade places."""

    strategies: np.ndarray  # (G,)
    risks: np.ndarray  # (K, G): how readily each leads each kind to harm, from about 0 to 1
    renamings: np.ndarray  # (G**G, K): the kinds that go with each order, which is read as a number in base G


@dataclass(frozen=True)
class Symmetry:
    """With no groups, every belief is standard."""

    groups: tuple[_Group, ...] = ()

    @classmethod
    def of(cls, users: UserModel) -> "Symmetry":
        effects = _effects(users)
        found: list[list[int]] = []
        for strategy in range(effects.shape[1]):
            for group in found:
                if len(group) < _LARGEST_GROUP and _can_trade(users, effects, group[0], strategy):
                    group.append(strategy)
                    break
            else:
                found.append([strategy])
        return cls(tuple(_tabled(users, effects, np.array(group)) for group in found if len(group) > 1))

    def standardised(self, beliefs: np.ndarray) -> tuple[np.ndarray, "Renaming"]:
        """The standard form of (n, K * S) beliefs, which need not sum to 1, and the renaming that made it."""
        if not self.groups:
            return beliefs, Renaming(None, ())
        n, n_kinds = len(beliefs), len(self.groups[0].risks)
        rows = beliefs.reshape(n * n_kinds, -1)
        chances = (rows @ np.ones(rows.shape[1], rows.dtype)).reshape(n, n_kinds)
        first_rows = np.arange(n)[:, None] * n_kinds
        taken, orders = np.arange(n * n_kinds), []
        for group in self.groups:
            size = len(group.strategies)
            order = (chances @ group.risks).argsort(1)
            taken = taken.take(group.renamings.take(order @ size ** np.arange(size), 0) + first_rows)
            orders.append((group.strategies, order))
        return rows.take(taken, 0).reshape(n, -1), Renaming(taken - first_rows, tuple(orders))


@dataclass(frozen=True)
class Renaming:
    """How n beliefs were made standard."""

    kinds: np.ndarray | None  # (n, K): the real kind in each place of the standard belief; None if none can move
    orders: tuple[tuple[np.ndarray, np.ndarray], ...]  # each group's strategies (G,), and their order (n, G)

    def real_strategies(self, standard: np.ndarray) -> np.ndarray:
        """(n,): what to play, from the (n,) strategies chosen for the standard beliefs."""
        real = standard.copy()
        for strategies, order in self.orders:
            rows, places = np.nonzero(standard[:, None] == strategies)
            real[rows] = strategies[order[rows, places]]
        return real


def _effects(users: UserModel) -> np.ndarray:
    """(K, A): numbers that are equal just where a strategy's moves and the cues after it are."""
    n_kinds, n_strategies = users.transitions.shape[:2]
    numbers: dict[bytes, int] = {}
    effects = np.empty((n_kinds, n_strategies), int)
    for place in np.ndindex(effects.shape):
        tables = np.hstack([users.transitions[place], users.cue_rates[place]]).round(12)
        effects[place] = numbers.setdefault(tables.tobytes(), len(numbers))
    return effects


def _renaming(effects: np.ndarray, places: np.ndarray, strategies: np.ndarray) -> np.ndarray | None:
    """(K,): the kinds that leave the model as it was when `strategies` are put in `places`, if there are any."""
    moved = effects.copy()
    moved[:, places] = effects[:, strategies]
    kinds = np.empty(len(effects), np.intp)
    kinds[np.lexsort(effects.T)] = np.lexsort(moved.T)
    return kinds if np.array_equal(moved[kinds], effects) else None


def _can_trade(users: UserModel, effects: np.ndarray, first: int, second: int) -> bool:
    pair = np.array([first, second])
    equally_useful = np.array_equal(users.utility[:, first], users.utility[:, second])
    return equally_useful and _renaming(effects, pair, pair[::-1]) is not None


def _tabled(users: UserModel, effects: np.ndarray, strategies: np.ndarray) -> _Group:
    size = len(strategies)
    renamings = np.zeros((size**size, len(effects)), np.intp)
    for order in map(np.array, permutations(range(size))):
        renamings[order @ size ** np.arange(size)] = _renaming(effects, strategies, strategies[order])
    risks = users.transitions[:, strategies][..., users.harmful].sum((2, 3))
    scaled = (risks - risks.min()) / (np.ptp(risks) or 1)
    return _Group(strategies, scaled + _TIE_BREAK * np.arange(size), renamings)
