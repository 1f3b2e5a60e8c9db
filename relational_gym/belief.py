"""The Bayes filter of Eq. 4, for every model in the uncertainty set.

A batch is held as G groups, one for each profile present, of S seats, with the seats on the last axis. That turns
the work of the filter, the shield and the planners into a few long matrix products.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from relational_gym.errors import InputError
from relational_gym.model.knowledge import Immutable, Knowledge, message_chances

_BLOCK_ENTRIES = 2**17  # of a working array, so that it stays in the processor's cache
_IMPOSSIBLE = "a model in the uncertainty set gives this message no chance; keep its cue rates away from 0 and 1"


class Beliefs(NamedTuple):
    """The beliefs of n episodes. Smaller groups are padded by repeating their episodes."""

    values: np.ndarray  # (G, M, Z, S)
    profiles: np.ndarray  # (G,): each group's index in `Knowledge.profiles`
    episodes: np.ndarray  # (G, S): the episode in each seat
    seats: np.ndarray  # (n,): each episode's seat, counted through the groups

    @property
    def nominal(self) -> np.ndarray:
        """(n, Z)."""
        return self.by_episode(self.values[:, 0])

    @property
    def flat(self) -> np.ndarray:
        """(n, M * Z), nominal first, as observations hold them."""
        return self.by_episode(self.values.reshape(len(self.values), -1, self.values.shape[-1]))

    def by_episode(self, seated: np.ndarray) -> np.ndarray:
        """(n,) from (G, S), or (n, K) from (G, K, S)."""
        if seated.ndim == 2:
            return seated.take(self.seats)
        if len(seated) == 1:
            return seated[0].T
        return seated.transpose(0, 2, 1).reshape(-1, seated.shape[1]).take(self.seats, 0)

    def in_blocks(self, work: Callable[[slice], np.ndarray], width: int) -> np.ndarray:
        """Join `work(seats)` over slices of seats, sized for working arrays of `width` numbers a seat."""
        groups, n_seats = self.episodes.shape
        size = max(_BLOCK_ENTRIES // (width * groups), 8)
        if n_seats <= size:
            return work(slice(None))
        return np.concatenate([work(slice(start, start + size)) for start in range(0, n_seats, size)], axis=-1)


def first_largest(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Argmax and max over the strategies of (G, A, S) scores. NumPy's argmax is several times slower across rows."""
    largest = np.maximum.reduce(scores, 1)
    countdown = np.arange(scores.shape[1], 0, -1, dtype=np.uint8)[:, None]
    return scores.shape[1] - np.maximum.reduce((scores == largest[:, None]) * countdown, 1).astype(np.int64), largest


class Filter(Immutable):
    """Beliefs from observations alone. It holds no state."""

    def __init__(self, knowledge: Knowledge) -> None:
        self.knowledge = knowledge
        profiles, models, strategies, stages, _ = knowledge.transitions.shape
        layout = knowledge.layout
        # (P, M, Z * A, Z): from a belief to the next stage's chances, under every strategy at once.
        self._moves = knowledge.transitions.transpose(0, 1, 4, 2, 3).reshape(profiles, models, -1, stages)
        # A row for each message code and profile, after one of ones that every unread message is clipped to.
        likelihoods = np.moveaxis(message_chances(knowledge.cue_rates), -1, 0).reshape(-1, models * stages)
        self._likelihoods = np.vstack([np.ones(models * stages), likelihoods])
        self.can_fail = not likelihoods.all()
        self._decoder = np.zeros((2, layout.size), np.float32)
        self._decoder[0, layout.cues] = profiles * 2 ** np.arange(len(knowledge.cues))
        self._decoder[1, layout.strategy] = np.arange(strategies)

    def update(self, beliefs: Beliefs | None, observations: np.ndarray) -> Beliefs:
        """Take in (n, size or more) observations. With no `beliefs`, they are their episodes' first."""
        first = beliefs is None
        before = self._start(observations) if beliefs is None else beliefs
        groups, models, stages, _ = before.values.shape
        decoded = (self._decoder @ observations[:, : self._decoder.shape[1]].T).astype(np.intp).take(before.episodes, 1)
        rows, strategies = decoded[0] + (before.profiles[:, None] + 1), decoded[1]
        moves = self._moves.take(before.profiles, 0)

        def step(seats: slice) -> np.ndarray:
            values = before.values[..., seats]
            likelihoods = self._likelihoods.take(rows[:, seats], 0, mode="clip").swapaxes(1, 2)
            values = values.copy() if first else _played(moves @ values, strategies[:, seats], stages)
            values *= likelihoods.reshape(groups, models, stages, -1)
            totals = np.add.reduce(values, 2, keepdims=True)
            if self.can_fail and not totals.all():
                raise InputError(_IMPOSSIBLE)
            values /= totals
            return values

        return Beliefs(before.in_blocks(step, models * moves.shape[2]), *before[1:])

    def compiled(self, observation: np.ndarray) -> tuple[int, np.ndarray | None, np.ndarray]:
        """One observation's profile, its (M, Z, Z) moves (None if no strategy came before) and (M * Z,) likelihoods."""
        profile = int(self.knowledge.profile_of(observation[None])[0])
        row, strategy = map(int, self._decoder @ observation)
        likelihoods = self._likelihoods[max(row + profile + 1, 0)]
        first = not observation[self.knowledge.layout.strategy].any()
        return profile, None if first else self.knowledge.transitions[profile, :, strategy], likelihoods

    def _start(self, observations: np.ndarray) -> Beliefs:
        known = self.knowledge
        profile_of = known.profile_of(observations)
        counts = np.bincount(profile_of)
        (profiles,) = counts.nonzero()
        episodes = np.empty((len(profiles), counts.max()), np.intp)
        seats = np.empty(len(observations), np.intp)
        for group, profile in enumerate(profiles):
            (members,) = (profile_of == profile).nonzero()
            episodes[group] = np.resize(members, episodes.shape[1])
            seats[members] = np.arange(len(members)) + group * episodes.shape[1]
        shape = (len(profiles), known.set_size, len(known.stages), episodes.shape[1])
        return Beliefs(np.broadcast_to(known.start[:, None], shape), profiles, episodes, seats)


def _played(ahead: np.ndarray, strategies: np.ndarray, stages: int) -> np.ndarray:
    """(G, M, Z, S) from (G, M, Z * A, S): each seat's values under its own strategy (G, S)."""
    groups, models, _, n_seats = ahead.shape
    columns = strategies * n_seats + np.arange(n_seats)
    by_group = ahead.reshape(groups, models, stages, -1)
    played = np.empty((groups, models, stages, n_seats))
    for group in range(groups):
        by_group[group].take(columns[group], -1, played[group], "clip")
    return played


class _Steps(Immutable):
    """`Filter.compiled`, remembered by the bytes of each observation met."""

    def __init__(self, knowledge: Knowledge) -> None:
        self.filter = Filter(knowledge)
        self.known: dict[bytes, tuple[int, np.ndarray | None, np.ndarray]] = {}
        self._matrices: dict[bytes, np.ndarray] = {}

    def learn(self, key: bytes) -> tuple[int, np.ndarray | None, np.ndarray]:
        profile, moves, likelihoods = self.filter.compiled(np.frombuffer(key, np.float32))
        if moves is not None:  # one block-diagonal matrix moves every model's belief at once
            if moves.tobytes() not in self._matrices:
                blocks = np.einsum("mzy,mk->mykz", moves, np.eye(len(moves)))
                self._matrices[moves.tobytes()] = blocks.reshape(len(likelihoods), -1)
            moves = self._matrices[moves.tobytes()]
        self.known[key] = profile, moves, likelihoods
        return self.known[key]


class SingleFilter:
    """`Filter` for one episode at a time. An observation with no previous strategy starts a new one."""

    def __init__(self, knowledge: Knowledge) -> None:
        models, stages = knowledge.set_size, len(knowledge.stages)
        self.size = models * stages
        self.profile = 0
        self.values = self._start = np.tile(knowledge.start, models)  # (M * Z,)
        self._steps = _Steps(knowledge)
        self._totals = np.kron(np.eye(models), np.ones((stages, stages)))
        self._key_bytes = 4 * knowledge.layout.size
        self._can_fail = self._steps.filter.can_fail

    def update(self, observation: np.ndarray) -> np.ndarray:
        """Take in a float32 observation."""
        key = observation.tobytes()[: self._key_bytes]
        self.profile, moves, likelihoods = self._steps.known.get(key) or self._steps.learn(key)
        values = (self._start if moves is None else moves.dot(self.values)) * likelihoods
        totals = self._totals.dot(values)
        if self._can_fail and not totals.all():
            raise InputError(_IMPOSSIBLE)
        self.values = values / totals
        return self.values

    def append(self, observation: np.ndarray) -> np.ndarray:
        return np.concatenate((observation, self.update(observation)), dtype=np.float32)
