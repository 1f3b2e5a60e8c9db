"""The Bayes filter of Eq. 4, for every model in the uncertainty set.

A belief is over a model's H hidden values: its kinds times its states, kind by kind. In Escalation-v0 those are the
stages. Kinds never change, so a move is one small product for each kind.

Inside, a batch is held as G groups, one for each profile present, of L slots, with the slots on the last axis. That
turns the work of the filter and the shield into a few long matrix products. Agents read `Beliefs` by episode.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from relational_gym.errors import InputError
from relational_gym.model.knowledge import UNREAD, Briefing, ModelKnowledge
from relational_gym.model.users import Immutable, message_chances

_BLOCK_ENTRIES = 2**17  # of a working array, so that it stays in the processor's cache
_MANY_HIDDEN = 48  # from here, sorting episodes by strategy is cheaper than moving each by every strategy
IMPOSSIBLE = "a model in the uncertainty set gives this message no chance; keep its cue rates away from 0 and 1"


class Beliefs(NamedTuple):
    """The beliefs of n episodes. Read them through `nominal`, `stages`, `per_model` and `flat`."""

    values: np.ndarray  # (G, M, H, L); smaller groups are padded by repeating their episodes
    profiles: np.ndarray  # (G,): each group's index in the knowledge's `profiles`
    episodes: np.ndarray  # (G, L): the episode in each slot
    slots: np.ndarray  # (n,): each episode's slot, counted through the groups
    stage_of: np.ndarray  # (Z, H): 1 where a hidden value is at that stage

    @property
    def nominal(self) -> np.ndarray:
        """(n, H): the nominal model's belief. On a task of the suite, reshape it to (n, kinds, states)."""
        return self.by_episode(self.values[:, 0])

    @property
    def stages(self) -> np.ndarray:
        """(n, Z): the nominal model's belief about the stage alone."""
        return self.by_episode(self.stage_of @ self.values[:, 0])

    @property
    def flat(self) -> np.ndarray:
        """(n, M * H): every model's belief, nominal first, as observations hold them."""
        return self.by_episode(self.values.reshape(len(self.values), -1, self.values.shape[-1]))

    @property
    def per_model(self) -> np.ndarray:
        """(n, M, H): every model's belief."""
        return self.flat.reshape(len(self.slots), *self.values.shape[1:3])

    @property
    def profile(self) -> np.ndarray:
        """(n,): each episode's index in the knowledge's `profiles`."""
        return self.profiles.take(self.slots // self.episodes.shape[1])

    def by_episode(self, grouped: np.ndarray) -> np.ndarray:
        """(n,) from (G, L), or (n, K) from (G, K, L)."""
        if grouped.ndim == 2:
            return grouped.take(self.slots)
        if len(grouped) == 1:
            return grouped[0].T
        return grouped.transpose(0, 2, 1).reshape(-1, grouped.shape[1]).take(self.slots, 0)

    def in_blocks(self, work: Callable[[slice], np.ndarray], width: int) -> np.ndarray:
        """Join `work(slots)` over slices of slots, sized for working arrays of `width` numbers a slot."""
        groups, n_slots = self.episodes.shape
        size = max(_BLOCK_ENTRIES // (width * groups), 8)
        if n_slots <= size:
            return work(slice(None))
        return np.concatenate([work(slice(start, start + size)) for start in range(0, n_slots, size)], axis=-1)


def first_largest(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Argmax and max over the strategies of (G, A, L) scores. NumPy's argmax is several times slower across rows."""
    largest = np.maximum.reduce(scores, 1)
    countdown = np.arange(scores.shape[1], 0, -1, dtype=np.uint8)[:, None]
    return scores.shape[1] - np.maximum.reduce((scores == largest[:, None]) * countdown, 1).astype(np.int64), largest


def check_observations(briefing: Briefing, observations: np.ndarray) -> None:
    """Refuse observations that no environment of ours shows, which would otherwise be read as other ones."""
    layout = briefing.layout
    if np.ndim(observations) != 2 or observations.shape[1] < layout.size:
        raise InputError(f"observations must have the shape (n, {layout.size}), not {np.shape(observations)}")
    shown = np.ascontiguousarray(observations[:, : layout.strategy.stop])
    if not np.count_nonzero(shown * shown != shown):
        return
    cues, previous = shown[:, layout.cues], shown[:, layout.strategy]
    readable = np.isin(cues, (0, 1)).all(1) | (cues == UNREAD).all(1)
    for row in shown[~(readable & np.isin(previous, (0, 1)).all(1))][:1]:
        raise InputError(f"cues and the previous strategy must be 0 or 1, as they are when raw, not {row.tolist()}")


class Filter(Immutable):
    """Beliefs from observations alone. It holds no state, so one filter serves any number of batches."""

    def __init__(self, knowledge: ModelKnowledge) -> None:
        self.knowledge = knowledge
        sets, layout, example = knowledge.sets, knowledge.layout, knowledge.sets[0][0]
        kinds, strategies, states, _ = example.transitions.shape
        self.n_hidden = kinds * states
        self._stage_of = np.eye(len(knowledge.stages))[:, np.tile(example.stages, kinds)]
        self.starts = np.array([[users.start.ravel() for users in members] for members in sets])  # (P, M, H)
        # (P, M * K, A, S, S): each block of a belief moves by itself.
        self.transitions = np.array([np.concatenate([users.transitions for users in members]) for members in sets])
        self._by_strategy = knowledge.set_size == len(sets) == 1 and self.n_hidden >= _MANY_HIDDEN
        if not self._by_strategy:  # (P, M * K, S * A, S): to the next state's chances, under every strategy at once
            self._moves = self.transitions.transpose(0, 1, 4, 2, 3).reshape(len(sets), -1, states * strategies, states)

        follows_strategy = any(users.cues_follow_strategy for members in sets for users in members)
        previous = np.arange(-1, strategies) if follows_strategy else np.array([-1])
        rates = np.array([[users.cue_rates[:, previous] for users in members] for members in sets])
        # A row for each message code, previous strategy and profile, after one of ones for an unread message.
        likelihoods = message_chances(rates).transpose(5, 3, 0, 1, 2, 4).reshape(-1, self.starts[0].size)
        self._likelihoods = np.vstack([np.ones(likelihoods.shape[1]), likelihoods])
        self.can_fail = not likelihoods.all()

        # One product gives an observation's row of likelihoods, its strategy, and how many strategies it shows.
        self._decoder = np.zeros((3, layout.strategy.stop), np.float32)
        self._decoder[0, layout.cues] = len(previous) * len(sets) * 2 ** np.arange(len(knowledge.cues))
        if follows_strategy:
            self._decoder[0, layout.strategy] = len(sets) * np.arange(1, strategies + 1)
        self._decoder[1, layout.strategy] = np.arange(strategies)
        self._decoder[2, layout.strategy] = 1

    def update(self, beliefs: Beliefs | None, observations: np.ndarray) -> Beliefs:
        """The beliefs after one more message in each of n episodes.

        Args:
            beliefs: What the last call returned, or None when every episode is new.
            observations: (n, size), as the environment shows them; appended columns are ignored. A row with no
                previous strategy begins a new episode, so the filter can follow a batch through its autoresets.
        """
        check_observations(self.knowledge, observations)
        if beliefs is not None and len(beliefs.slots) != len(observations):
            raise InputError(f"these are the beliefs of {len(beliefs.slots)} episodes, not {len(observations)}")
        return self.update_unchecked(beliefs, observations)

    def update_unchecked(self, beliefs: Beliefs | None, observations: np.ndarray) -> Beliefs:
        """`update`, for observations that come straight from an environment."""
        decoded = (self._decoder @ observations[:, : self._decoder.shape[1]].T).astype(np.intp)
        going_on = np.count_nonzero(decoded[2])
        if decoded[2].sum() != going_on:
            raise InputError("an observation shows more than one previous strategy")
        if beliefs is None or going_on == 0:
            return self._first(observations, decoded[0])
        step = self._step_by_strategy if self._by_strategy else self._step
        if going_on == len(observations):
            return step(beliefs, decoded)
        (new,) = (decoded[2] == 0).nonzero()
        decoded[0, new] = -len(self._likelihoods)  # as if unread: the last user's belief must not judge this message
        return self._restart(step(beliefs, decoded), observations, new)

    def restart(self, beliefs: Beliefs, observations: np.ndarray, episodes: np.ndarray) -> Beliefs:
        """Begin the listed episodes anew from their rows of the (n, size) observations, and leave the others."""
        if len(episodes) == len(observations):
            return self.update_unchecked(None, observations)
        return self._restart(beliefs._replace(values=beliefs.values.copy("K")), observations, episodes)

    def compiled(self, observation: np.ndarray) -> tuple[int, int | None, np.ndarray]:
        """One observation's profile, its previous strategy (None if it is a first) and its (M * H,) likelihoods."""
        check_observations(self.knowledge, observation[None])
        profile = int(self.knowledge.profile_of(observation[None])[0])
        row, strategy, strategies = map(int, self._decoder @ observation[: self._decoder.shape[1]])
        return profile, strategy if strategies else None, self._likelihoods[max(row + profile + 1, 0)]

    def _first(self, observations: np.ndarray, rows: np.ndarray) -> Beliefs:
        profile_of = self.knowledge.profile_of(observations)
        likelihoods = self._likelihoods.take(rows + profile_of + 1, 0, mode="clip")
        values = self.starts.take(profile_of, 0)
        values *= likelihoods.reshape(values.shape)
        return self._grouped(self._normalised(values), profile_of)

    def _restart(self, beliefs: Beliefs, observations: np.ndarray, episodes: np.ndarray) -> Beliefs:
        """Writes to `beliefs`."""
        if len(episodes) == 0:
            return beliefs
        fresh = self.update_unchecked(None, observations[episodes])
        if len(self.starts) == 1:
            beliefs.values[0, :, :, episodes] = fresh.per_model
            return beliefs
        values, profile_of = beliefs.per_model.copy(), beliefs.profile
        values[episodes], profile_of[episodes] = fresh.per_model, fresh.profile
        return self._grouped(values, profile_of)

    def _grouped(self, values: np.ndarray, profile_of: np.ndarray) -> Beliefs:
        """From each episode's (n, M, H) values and (n,) profile."""
        counts = np.bincount(profile_of)
        (profiles,) = counts.nonzero()
        episodes = np.empty((len(profiles), counts.max()), np.intp)
        slots = np.empty(len(values), np.intp)
        for group, profile in enumerate(profiles):
            (members,) = (profile_of == profile).nonzero()
            episodes[group] = members.take(np.arange(episodes.shape[1]), mode="wrap")
            slots[members] = np.arange(len(members)) + group * episodes.shape[1]
        grouped = values.take(episodes, 0).transpose(0, 2, 3, 1)
        return Beliefs(grouped if self._by_strategy else grouped.copy(), profiles, episodes, slots, self._stage_of)

    def _step(self, before: Beliefs, decoded: np.ndarray) -> Beliefs:
        """Move every belief by every strategy in one product, and keep the one that was played."""
        groups, models, hidden, _ = before.values.shape
        decoded = decoded.take(before.episodes, 1)
        rows, strategies = decoded[0] + (before.profiles[:, None] + 1), decoded[1]
        moves = self._moves.take(before.profiles, 0)
        _, blocks, _, states = moves.shape

        def step(slots: slice) -> np.ndarray:
            ahead = moves @ before.values[..., slots].reshape(groups, blocks, states, -1)
            values = _played(ahead, strategies[:, slots], models, hidden)
            values *= self._likelihoods.take(rows[:, slots], 0, mode="clip").swapaxes(1, 2).reshape(values.shape)
            return self._normalised(values)

        return Beliefs(before.in_blocks(step, blocks * moves.shape[2]), *before[1:])

    def _step_by_strategy(self, before: Beliefs, decoded: np.ndarray) -> Beliefs:
        """Move the episodes of each strategy together. In memory, each episode's belief is then one row."""
        rows, strategies = decoded[0] + 1, decoded[1]
        kinds, _, states, _ = self.transitions[0].shape
        earlier = before.values[0, 0].T
        later = np.empty(earlier.shape)
        size = max(_BLOCK_ENTRIES // (2 * self.n_hidden), 1)
        for strategy in np.bincount(strategies).nonzero()[0]:
            (played,) = (strategies == strategy).nonzero()
            for start in range(0, len(played), size):
                episodes = played[start : start + size]
                by_kind = earlier.take(episodes, 0).reshape(-1, kinds, states)
                moved = np.empty(by_kind.shape)
                np.matmul(by_kind.swapaxes(0, 1), self.transitions[0, :, strategy], out=moved.swapaxes(0, 1))
                values = moved.reshape(len(episodes), 1, -1)
                values *= self._likelihoods.take(rows.take(episodes), 0, mode="clip")[:, None]
                later[episodes] = self._normalised(values)[:, 0]
        return Beliefs(later.T[None, None], *before[1:])

    def _normalised(self, values: np.ndarray) -> np.ndarray:
        """In place, over axis 2."""
        totals = np.add.reduce(values, 2, keepdims=True)
        if self.can_fail and not totals.all():
            raise InputError(IMPOSSIBLE)
        if self._by_strategy:
            values *= 1 / totals
        else:
            values /= totals
        return values


def _played(ahead: np.ndarray, strategies: np.ndarray, models: int, hidden: int) -> np.ndarray:
    """(G, M, H, L) from (G, M * K, S * A, L): each slot's values under its own strategy (G, L)."""
    groups, n_slots = strategies.shape
    columns = strategies * n_slots + np.arange(n_slots)
    by_group = ahead.reshape(groups, models, hidden, -1)
    played = np.empty((groups, models, hidden, n_slots))
    for group in range(groups):
        by_group[group].take(columns[group], -1, played[group], "clip")
    return played
