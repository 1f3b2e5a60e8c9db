"""Simulated users: one set of tables, read with Python scalars by `Episode` and with arrays by `Batch`.

An episode takes two draws for its user, two for its first stage and message, and two for each turn's stage and
message, whatever strategies are played. A batch of one is the single episode, draw for draw.
"""

from bisect import bisect_right

import numpy as np

from relational_gym.model.knowledge import Immutable, Knowledge, cue_vectors, message_chances
from relational_gym.model.sampling import RowSampler, draws

_DRAWS_AHEAD = 8192  # a generator call costs as much as thousands of draws


class Tables(Immutable):
    """The true users of a scenario, compiled for sampling. `Scenario` gives the arguments' shapes."""

    def __init__(
        self,
        knowledge: Knowledge,
        weights: np.ndarray,
        start: np.ndarray,
        shown_traits: np.ndarray,
        transitions: np.ndarray,
        cue_rates: np.ndarray,
    ) -> None:
        self.n_users, self.n_strategies, self.n_stages, _ = transitions.shape
        self.n_codes = 2 ** len(knowledge.cues)
        self.users = RowSampler(weights)
        self.first_stages = RowSampler(start)
        self.stages = RowSampler(transitions)  # rows: user, strategy, stage
        self.messages = RowSampler(message_chances(cue_rates))  # rows: user, stage
        previous = np.append(np.arange(self.n_strategies), -1)[:, None]
        observations = knowledge.layout.observation(
            cue_vectors(len(knowledge.cues)), previous, shown_traits[:, None, None]
        )
        self.observations = observations.reshape(-1, knowledge.layout.size)  # rows: user, previous strategy, message


class Episode:
    """One user's episodes, one after another. `user` may be changed between turns."""

    def __init__(self, tables: Tables, turns: int) -> None:
        self.tables = tables
        self.turns = turns
        self.user = self.stage = self.turn = 0
        self._draws: list[int] = []

    def begin(self, rng: np.random.Generator) -> np.ndarray:
        tables = self.tables
        self._draws = draws(rng, self.turns + 2, 1).ravel().tolist()
        self.turn = 0
        self.user = bisect_right(tables.users.lists[0], self._draws[0])
        self.stage = bisect_right(tables.first_stages.lists[0], self._draws[2])
        return self._message(tables.n_strategies, self._draws[3])

    def advance(self, strategy: int) -> np.ndarray:
        tables = self.tables
        self.turn += 1
        position = 2 * self.turn + 2
        row = (self.user * tables.n_strategies + strategy) * tables.n_stages + self.stage
        self.stage = bisect_right(tables.stages.lists[row], self._draws[position])
        return self._message(strategy, self._draws[position + 1])

    def _message(self, previous: int, draw: int) -> np.ndarray:
        tables = self.tables
        code = bisect_right(tables.messages.lists[self.user * tables.n_stages + self.stage], draw)
        return tables.observations[(self.user * (tables.n_strategies + 1) + previous) * tables.n_codes + code].copy()


class Batch:
    """n episodes that begin and end together. `set_users` may change their users between turns."""

    def __init__(self, tables: Tables, turns: int, n: int) -> None:
        self.tables = tables
        self.turns = turns
        self.n = n
        self.turn = 0
        # NumPy is quicker with 0-d arrays than with Python numbers, and with narrow types than wide ones.
        self._strategy_stride = np.array(tables.n_stages * tables.stages.stride, np.uint32)
        self._stage_stride = np.array(tables.stages.stride, np.uint32)
        self._message_stride = np.array(tables.messages.stride, np.uint32)
        self._n_codes = np.array(tables.n_codes, np.uint32)

    def begin(
        self, rng: np.random.Generator | list[np.random.Generator], users: np.ndarray | None = None
    ) -> np.ndarray:
        """`rng` is the batch's generator, or one for each episode. `users` (n,) replaces the draw of each user."""
        tables = self.tables
        self._rng = rng
        self._rows_left = self.turns + 2
        self._draws = np.empty((0, 2, self.n), np.uint32)
        self._row = self.turn = 0
        first_row = np.zeros(self.n, np.uint32)
        drawn = tables.users.sample(first_row, self._next_draws()[0])
        self.set_users(drawn if users is None else users)
        stage_draws, message_draws = self._next_draws()
        self.stages = tables.first_stages.sample(first_row, stage_draws).astype(np.uint32)
        return self._messages(np.full(self.n, tables.n_strategies, np.uint32), message_draws)

    def set_users(self, users: np.ndarray) -> None:
        tables = self.tables
        self.users = users = users.astype(np.uint32)
        self._stage_offsets = users * np.uint32(tables.n_strategies * self._strategy_stride)
        self._message_offsets = users * np.uint32(tables.n_stages * self._message_stride)
        self._observation_offsets = users * np.uint32((tables.n_strategies + 1) * tables.n_codes)

    def advance(self, strategies: np.ndarray) -> np.ndarray:
        """`strategies` (n,) must be valid."""
        self.turn += 1
        strategies = strategies.astype(np.uint32)
        turn_draws = self._next_draws()
        offsets = strategies * self._strategy_stride + self.stages * self._stage_stride + self._stage_offsets
        self.stages = self.tables.stages.sample(offsets, turn_draws[0]).astype(np.uint32)
        return self._messages(strategies, turn_draws[1])

    def _messages(self, previous: np.ndarray, draw: np.ndarray) -> np.ndarray:
        codes = self.tables.messages.sample(self.stages * self._message_stride + self._message_offsets, draw)
        return self.tables.observations.take(previous * self._n_codes + self._observation_offsets + codes, 0)

    def _next_draws(self) -> np.ndarray:
        if self._row == len(self._draws):
            rows = min(self._rows_left, _DRAWS_AHEAD // self.n + 1)
            if isinstance(self._rng, list):
                self._draws = np.concatenate([draws(rng, rows, 1) for rng in self._rng], axis=2)
            else:
                self._draws = draws(self._rng, rows, self.n)
            self._row = 0
            self._rows_left -= rows
        self._row += 1
        return self._draws[self._row - 1]
