"""What a network is shown, computed from the raw observation."""

from dataclasses import replace

import numpy as np
from gymnasium.spaces import Box

from relational_gym.belief import Beliefs, Filter
from relational_gym.model import Knowledge


class Features:
    """The cues, the previous strategy, the nearest known profile (one-hot), and perhaps every model's belief.

    `knowledge` is that of training, so the features keep their number and meaning in any scenario. Only `start`, where
    beliefs begin, comes from the present one.
    """

    def __init__(self, knowledge: Knowledge, start: np.ndarray, beliefs: bool) -> None:
        self.knowledge = knowledge
        self._filter = Filter(replace(knowledge, start=start)) if beliefs else None
        self._one_hot = np.eye(len(knowledge.profiles), dtype=np.float32)
        self._shown = knowledge.layout.profile.start
        size = self._shown + len(knowledge.profiles) + beliefs * knowledge.set_size * len(knowledge.stages)
        self.space = Box(-1, 3, (size,), np.float32)

    def update(self, beliefs: Beliefs | None, observations: np.ndarray) -> tuple[np.ndarray, Beliefs | None]:
        """(n, size) features and the new beliefs. With no `beliefs`, the observations are their episodes' first."""
        parts = [observations[:, : self._shown], self._one_hot.take(self.knowledge.profile_of(observations), 0)]
        if self._filter:
            beliefs = self._filter.update(beliefs, observations)
            # Decisions turn on small chances of a late stage, which the root spreads out. The rest centres them.
            parts.append(4 * np.sqrt(beliefs.flat, dtype=np.float32) - 1)
        return np.concatenate(parts, axis=1, dtype=np.float32), beliefs
