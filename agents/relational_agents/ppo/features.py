"""What a network is shown, computed from the observations of n episodes."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from relational_gym.belief import Filter
from relational_gym.model.knowledge import Briefing, Knowledge, TaskKnowledge
from relational_gym.shield import Shield


class Seen(NamedTuple):
    features: np.ndarray  # (n, size) float32
    state: Any = None  # what the next turn needs
    mask: np.ndarray | None = None  # (n, A): the strategies that may be played, if not all
    forced: np.ndarray | None = None  # (n,): whether the mask holds the fallback only because nothing is admissible


class Features:
    """An observation of `size` values as it is, flattened. Its first `n_cues` values are cues."""

    def __init__(self, size: int, n_cues: int = 0) -> None:
        self.size, self.n_cues = size, n_cues

    def see(self, state: Any, observations: np.ndarray) -> Seen:
        """With no `state`, the observations are their episodes' first."""
        return Seen(observations.reshape(len(observations), -1).astype(np.float32))

    def cues(self, observations: np.ndarray) -> np.ndarray:
        """(n, n_cues)."""
        return observations.reshape(len(observations), -1)[:, : self.n_cues].copy()


class PairedFeatures(Features):
    """A task's message, and each cue again (as -1 or 1) in a place that belongs to the previous strategy.

    A memory can then add up how a user answers each strategy, without first having to learn the product.
    """

    def __init__(self, briefing: Briefing) -> None:
        layout = self._layout = briefing.layout
        n_cues, n_strategies = layout.cues.stop, layout.strategy.stop - layout.strategy.start
        super().__init__(layout.size + n_strategies * n_cues, n_cues)

    def see(self, state: Any, observations: np.ndarray) -> Seen:
        shown = np.ascontiguousarray(observations.reshape(len(observations), -1).T, np.float32)
        pairs = shown[self._layout.strategy, None] * (2 * shown[self._layout.cues] - 1)
        return Seen(np.vstack([shown, pairs.reshape(-1, len(observations))]).T)


class BeliefFeatures(Features):
    """A task's message, and the two margins of the joint belief: each kind's chance and each state's."""

    def __init__(self, knowledge: TaskKnowledge) -> None:
        self._filter = Filter(knowledge)
        self._kinds, self._states = knowledge.users.start.shape
        super().__init__(knowledge.layout.size + self._kinds + self._states, len(knowledge.cues))

    def see(self, state: Any, observations: np.ndarray) -> Seen:
        beliefs = self._filter.update(state, observations)
        joint = beliefs.nominal.reshape(-1, self._kinds, self._states)
        margins = [_spread(np.einsum("nks->nk", joint)), _spread(np.einsum("nks->ns", joint))]
        return Seen(np.concatenate([observations, *margins], axis=1, dtype=np.float32), beliefs)


class ProfileFeatures(Features):
    """Escalation-v0's cues and previous strategy, the nearest known profile (one-hot), and perhaps every belief.

    `knowledge` is that of training, so the features keep their number and meaning in any scenario. Only `start`, where
    beliefs begin, comes from the present one.
    """

    def __init__(self, knowledge: Knowledge, start: np.ndarray, beliefs: bool) -> None:
        self.knowledge = knowledge
        self._filter = Filter(replace(knowledge, start=start)) if beliefs else None
        self._one_hot = np.eye(len(knowledge.profiles), dtype=np.float32)
        self._shown = knowledge.layout.profile.start
        n_beliefs = knowledge.set_size * len(knowledge.stages) if beliefs else 0
        super().__init__(self._shown + len(knowledge.profiles) + n_beliefs, len(knowledge.cues))

    def see(self, state: Any, observations: np.ndarray) -> Seen:
        parts = [observations[:, : self._shown], self._one_hot.take(self.knowledge.profile_of(observations), 0)]
        if self._filter:
            state = self._filter.update(state, observations)
            parts.append(_spread(state.flat))
        return Seen(np.concatenate(parts, axis=1, dtype=np.float32), state)


class ShieldedFeatures(Features):
    """Other features, with the shield's mask."""

    def __init__(self, features: Features, shield: Shield) -> None:
        super().__init__(features.size, features.n_cues)
        self._features, self._shield, self._filter = features, shield, Filter(shield.knowledge)

    def see(self, state: Any, observations: np.ndarray) -> Seen:
        inner_state, beliefs = state or (None, None)
        seen = self._features.see(inner_state, observations)
        has_same_beliefs = isinstance(self._features, BeliefFeatures)
        beliefs = seen.state if has_same_beliefs else self._filter.update(beliefs, observations)
        return Seen(seen.features, (seen.state, beliefs), *self._shield.mask(beliefs))


def _spread(chances: np.ndarray) -> np.ndarray:
    """Decisions turn on small chances of a late stage, which the root spreads out. The rest centres them."""
    return 4 * np.sqrt(chances, dtype=np.float32) - 1
