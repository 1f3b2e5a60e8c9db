"""The filter's tables, read for one episode at a time with as few NumPy calls as can be."""

from typing import NamedTuple

import numpy as np

from relational_gym.belief import IMPOSSIBLE, Filter
from relational_gym.errors import InputError
from relational_gym.model.knowledge import ModelKnowledge
from relational_gym.model.users import Immutable

_SMALL = 64  # values in a belief, up to which one dense matrix is the quickest way to move it


class _Step(NamedTuple):
    profile: int
    start: np.ndarray | None  # (M * H,), where the observation is an episode's first
    moves: np.ndarray  # one (M * H, M * H) matrix where that is small, else (M * K, S, S)
    likelihoods: np.ndarray


class _Steps(Immutable):
    """What each observation does to a belief, remembered by its bytes."""

    def __init__(self, knowledge: ModelKnowledge) -> None:
        self.filter = Filter(knowledge)
        self.size = knowledge.set_size * self.filter.n_hidden
        self.is_small = self.size <= _SMALL
        self.known: dict[bytes, _Step] = {}
        self._moves: dict[tuple[int, int], np.ndarray] = {}

    def learn(self, key: bytes) -> _Step:
        profile, strategy, likelihoods = self.filter.compiled(np.frombuffer(key, np.float32))
        place = profile, strategy or 0
        if place not in self._moves:
            moves = self.filter.transitions[profile, :, place[1]]
            if self.is_small:  # one block-diagonal matrix moves every block in a single call
                moves = np.einsum("mzy,mk->mykz", moves, np.eye(len(moves))).reshape(self.size, -1)
            self._moves[place] = moves
        start = self.filter.starts[profile].ravel() if strategy is None else None
        self.known[key] = _Step(profile, start, self._moves[place], likelihoods)
        return self.known[key]


class SingleFilter:
    """`Filter` for one episode at a time. An observation with no previous strategy starts a new one.

    Attributes:
        values: (M * H,), every model's belief, nominal first.
        profile: The episode's index in the knowledge's `profiles`.
        is_first: Whether the latest message began its episode.
    """

    def __init__(self, knowledge: ModelKnowledge) -> None:
        self._steps = _Steps(knowledge)
        self._models, hidden = knowledge.set_size, self._steps.filter.n_hidden
        self.size = self._steps.size
        self.profile, self.is_first = 0, True
        self.values = self._steps.filter.starts[0].ravel()
        self._totals = np.kron(np.eye(self._models), np.ones((hidden, hidden))) if self._steps.is_small else None
        self._key_bytes = 4 * knowledge.layout.size
        self._can_fail = self._steps.filter.can_fail

    def update(self, observation: np.ndarray) -> np.ndarray:
        """Take in one observation, and return `values`."""
        key = np.asarray(observation, np.float32).tobytes()[: self._key_bytes]
        self.profile, start, moves, likelihoods = self._steps.known.get(key) or self._steps.learn(key)
        self.is_first = start is not None
        if start is not None:
            values = start * likelihoods
        elif self._totals is not None:
            values = moves.dot(self.values) * likelihoods
        else:
            values = (self.values.reshape(len(moves), 1, -1) @ moves).ravel() * likelihoods
        if self._totals is not None:
            totals = self._totals.dot(values)
        else:
            totals = values.reshape(self._models, -1).sum(1).repeat(self.size // self._models)
        if self._can_fail and not totals.all():
            raise InputError(IMPOSSIBLE)
        self.values = values / totals
        return self.values

    def append(self, observation: np.ndarray) -> np.ndarray:
        """Take in one observation, and return it with the beliefs appended."""
        return np.concatenate((observation, self.update(observation)), dtype=np.float32)
