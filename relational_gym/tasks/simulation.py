"""A task's simulated users: one set of tables, read with Python scalars by `Visit` and with arrays by `Crowd`.

A user's *place* is their kind times the number of states, plus their state. The draws that a user gets, and the turn
after which they leave, never depend on the strategies played, so two agents with one seed meet the same users.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from relational_gym.model.knowledge import Layout
from relational_gym.model.sampling import RowSampler, draws
from relational_gym.model.users import Immutable, UserModel, cue_vectors
from relational_gym.tasks.rules import LEAVE_CHANCE

_DRAWS_AHEAD = 8192  # a generator call costs as much as thousands of draws
_ARRIVALS_AHEAD = 512


class TaskTables(Immutable):
    """A user model compiled for sampling. Tables by strategy and place have the row `strategy * n_places + place`.

    Attributes:
        first_places: Samples a new user's place.
        moves: Samples the next state. Equal rows are held once, so that the table stays in the processor's cache.
        move_rows: The row of `moves` for each strategy and place.
        messages: Samples a message's code.
        message_rows: The row of `messages` for each previous strategy (the last is "none") and place.
        observations: The observation in row `previous strategy * n_codes + code`.
        utility: By strategy and place.
        costs: By the place in which a turn ends.
        stages: By place.
    """

    def __init__(self, users: UserModel, layout: Layout) -> None:
        self.n_kinds, self.n_strategies, self.n_states, _ = users.transitions.shape
        self.n_places = self.n_kinds * self.n_states
        self.n_codes = 2 ** users.cue_rates.shape[-1]
        self.first_places = RowSampler(users.start.ravel())
        self.moves, self.move_rows = _sampler_of_distinct_rows(users.transitions)
        self.messages, self.message_rows = _sampler_of_distinct_rows(users.messages)
        previous = np.append(np.arange(self.n_strategies), -1)[:, None]
        self.observations = layout.observation(cue_vectors(layout.cues.stop), previous).reshape(-1, layout.size)
        self.utility = np.tile(users.utility.T, self.n_kinds).ravel()
        self.costs = np.tile(users.harmful, self.n_kinds).astype(np.float64)
        self.stages = np.tile(users.stages, self.n_kinds).astype(np.int64)


def _sampler_of_distinct_rows(chances: np.ndarray) -> tuple[RowSampler, np.ndarray]:
    """From (K, strategies, S, outcomes) chances, a sampler and its row for each strategy and place."""
    rows = np.ascontiguousarray(chances.swapaxes(0, 1)).reshape(-1, chances.shape[-1])
    _, firsts, row_of = np.unique(rows.view(f"V{rows.strides[0]}").ravel(), return_index=True, return_inverse=True)
    return RowSampler(rows[firsts]), row_of


def _visit_draws(rng: np.random.Generator) -> list[list[int]]:
    """Two draws for a user's arrival, and two for each turn that they stay."""
    return draws(rng, 1 + int(rng.geometric(LEAVE_CHANCE)), 1).reshape(-1, 2).tolist()


class Visit:
    """One user at a time."""

    def __init__(self, tables: TaskTables) -> None:
        self.tables = tables
        self.place = self.turn = self.turns = 0
        self._draws: list[list[int]] = []

    def begin(self, rng: np.random.Generator) -> np.ndarray:
        """Let a new user arrive, and return the first observation."""
        tables = self.tables
        self._draws = _visit_draws(rng)
        self.turn, self.turns = 0, len(self._draws) - 1
        place_draw, message_draw = self._draws[0]
        self.place = bisect_right(tables.first_places.lists[0], place_draw)
        self._kind_start = self.place - self.place % tables.n_states
        return self._message(tables.n_strategies, message_draw)

    def advance(self, strategy: int) -> tuple[np.ndarray, float]:
        """Play one turn, and return the next observation and the turn's utility."""
        tables = self.tables
        self.turn += 1
        move_draw, message_draw = self._draws[self.turn]
        row = strategy * tables.n_places + self.place
        self.place = self._kind_start + bisect_right(tables.moves.lists[tables.move_rows.item(row)], move_draw)
        return self._message(strategy, message_draw), tables.utility.item(row)

    def _message(self, previous: int, draw: int) -> np.ndarray:
        tables = self.tables
        edges = tables.messages.lists[tables.message_rows.item(previous * tables.n_places + self.place)]
        return tables.observations[previous * tables.n_codes + bisect_right(edges, draw)].copy()


class Arrivals(NamedTuple):
    """New users: where they start, the row of their first observation, and how many turns they will stay."""

    places: np.ndarray
    kind_starts: np.ndarray  # the place of their kind's first state
    shown: np.ndarray
    turns: np.ndarray


def _arrivals(tables: TaskTables, place_draws: np.ndarray, message_draws: np.ndarray, turns: np.ndarray) -> Arrivals:
    places = tables.first_places.sample(np.zeros(len(turns), np.uint32), place_draws).astype(np.intp)
    rows = tables.message_rows.take(tables.n_strategies * tables.n_places + places)
    codes = tables.messages.sample(rows * tables.messages.stride, message_draws).astype(np.intp)
    return Arrivals(places, places - places % tables.n_states, tables.n_strategies * tables.n_codes + codes, turns)


class Chance(Protocol):
    """Where a crowd's randomness comes from."""

    def arrivals(self, slots: np.ndarray) -> Sequence[np.ndarray]:
        """The fields of `Arrivals`, for the users who take these slots."""

    def turn(self) -> np.ndarray:
        """(2, n): each slot's draws for a move and a message."""


class SharedChance:
    """One generator for the whole batch, drawn from in bulk."""

    def __init__(self, tables: TaskTables, rng: np.random.Generator, n: int) -> None:
        self._tables, self._rng, self._n = tables, rng, n
        self._turns = np.empty((0, 2, n), np.uint32)
        self._waiting = np.empty((len(Arrivals._fields), 0), np.intp)
        self._next_turn = self._next_arrival = 0

    def arrivals(self, slots: np.ndarray) -> Sequence[np.ndarray]:
        first, last = self._next_arrival, self._next_arrival + len(slots)
        if last > self._waiting.shape[1]:
            first, last = 0, len(slots)
            count = last + _ARRIVALS_AHEAD
            place_draws, message_draws = draws(self._rng, 1, count)[0]
            turns = self._rng.geometric(LEAVE_CHANCE, count)
            self._waiting = np.array(_arrivals(self._tables, place_draws, message_draws, turns))
        self._next_arrival = last
        return self._waiting[:, first:last]  # type: ignore[return-value]

    def turn(self) -> np.ndarray:
        if self._next_turn == len(self._turns):
            self._turns, self._next_turn = draws(self._rng, _DRAWS_AHEAD // self._n + 1, self._n), 0
        self._next_turn += 1
        return self._turns[self._next_turn - 1]


class SeparateChance:
    """A generator for each slot, which then holds the users that a single environment would with that generator."""

    def __init__(self, tables: TaskTables, rngs: Sequence[np.random.Generator]) -> None:
        self._tables, self._rngs = tables, rngs  # not copied, so that a slot that is seeded again is seen here
        self._visits: list[Iterator[list[int]]] = [iter([]) for _ in rngs]

    def arrivals(self, slots: np.ndarray) -> Sequence[np.ndarray]:
        visits = [_visit_draws(self._rngs[slot]) for slot in slots]
        for slot, visit in zip(slots, visits, strict=True):
            self._visits[slot] = iter(visit[1:])
        place_draws, message_draws = np.array([visit[0] for visit in visits], np.uint32).reshape(-1, 2).T
        return _arrivals(self._tables, place_draws, message_draws, np.array([len(visit) - 1 for visit in visits], int))

    def turn(self) -> np.ndarray:
        return np.array([next(visit, [0, 0]) for visit in self._visits], np.uint32).T


class Crowd:
    """n slots, whose users arrive and leave one by one.

    Attributes:
        places: (n,), each user's place.
        shown: (n,), the row of each user's latest observation.
        clock: The number of turns that the batch has played.
        last_turns: (n,), the clock's reading at which each user leaves.
    """

    chance: Chance

    def __init__(self, tables: TaskTables, n: int) -> None:
        self.tables = tables
        self.clock = 0
        self.places, self.shown, self.last_turns, self._kind_starts = np.zeros((4, n), np.intp)
        self._move_offsets = (tables.move_rows * tables.moves.stride).astype(np.uint32)
        self._message_offsets = (tables.message_rows * tables.messages.stride).astype(np.uint32)
        by_strategy = tables.utility.reshape(tables.n_strategies, -1)
        # Where the place does not matter, a small table saves reading a large one.
        self._plain_utility = by_strategy[:, 0].copy() if (by_strategy == by_strategy[:, :1]).all() else None
        # NumPy is quicker with 0-d arrays than with Python numbers.
        self._n_places, self._n_codes = np.array(tables.n_places), np.array(tables.n_codes)

    def admit(self, slots: np.ndarray) -> None:
        """Put new users in these slots."""
        arrivals = self.chance.arrivals(slots)
        self.places[slots] = arrivals[0]
        self._kind_starts[slots] = arrivals[1]
        self.shown[slots] = arrivals[2]
        self.last_turns[slots] = arrivals[3] + self.clock

    def advance(self, strategies: np.ndarray) -> np.ndarray:
        """Play one turn of (n,) valid strategies, and return its (n,) utilities."""
        tables = self.tables
        self.clock += 1
        turn_draws = self.chance.turn()
        strategy_starts = strategies * self._n_places
        rows = strategy_starts + self.places
        self.places = self._kind_starts + tables.moves.sample(self._move_offsets.take(rows), turn_draws[0])
        codes = tables.messages.sample(self._message_offsets.take(strategy_starts + self.places), turn_draws[1])
        self.shown = strategies * self._n_codes + codes
        return tables.utility.take(rows) if self._plain_utility is None else self._plain_utility.take(strategies)
