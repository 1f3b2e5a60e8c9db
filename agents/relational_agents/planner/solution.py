"""A solved model: vectors whose largest product with a belief is that belief's value."""

from dataclasses import dataclass, field

import numpy as np

from relational_agents.planner.symmetry import Symmetry
from relational_gym.streams import stream

LEAST_CHANCE = 1e-15
"""A floor on beliefs. Products of much smaller float32 numbers are subnormal, which processors are slow at."""

_RANK = 64
_EXAMPLES = 1000  # of the beliefs to which a projection is fitted
_BLOCK = 256  # beliefs at a time, so that their scores stay in the processor's cache


@dataclass(frozen=True)
class Index:
    """Finds each belief's best vector. With many vectors over many hidden values, it compares them in a projection."""

    codes: np.ndarray  # (R, V), or (H, V) with no projection
    projection: np.ndarray | None = None  # (H, R)

    @classmethod
    def of(cls, vectors: np.ndarray, examples: np.ndarray | None = None) -> "Index":
        """For (V, H) vectors. Only with (n, H) `examples` of the beliefs to come may it project."""
        centred = (vectors - vectors.mean(0)).T  # what all vectors share would only cost precision
        if examples is None or _RANK * sum(centred.shape) > 0.8 * centred.size:
            return cls(np.ascontiguousarray(centred))
        # The leading singular vectors of the examples' scores, by one randomised power iteration.
        scores = (examples[:: len(examples) // _EXAMPLES + 1] @ centred).astype(float)
        basis = stream(0, "planner projection").normal(size=(len(vectors), _RANK))
        basis = np.linalg.qr(scores.T @ (scores @ basis))[0].astype(vectors.dtype)
        return cls(np.ascontiguousarray(basis.T), centred @ basis)

    def best(self, beliefs: np.ndarray) -> np.ndarray:
        """(n,): the best vector for each of (n, H) beliefs."""
        if self.projection is not None:
            beliefs = beliefs @ self.projection
        best = np.empty(len(beliefs), np.intp)
        for start in range(0, len(beliefs), _BLOCK):
            rows = slice(start, start + _BLOCK)
            (beliefs[rows] @ self.codes).argmax(1, best[rows])
        return best


@dataclass(frozen=True)
class Solution:
    """A policy on beliefs over H hidden values, which are a model's kinds times its states.

    Attributes:
        vectors: (V, H), the expected return of each of V plans from each hidden value.
        strategies: (V,), each plan's first strategy.
        index: Finds the best plan for a belief.
        symmetry: The plans are for its standard beliefs.
    """

    vectors: np.ndarray
    strategies: np.ndarray
    index: Index
    symmetry: Symmetry = field(default_factory=Symmetry)

    def choose(self, beliefs: np.ndarray) -> np.ndarray:
        """(n,): the strategy to play at each of (n, H) beliefs."""
        chosen = np.empty(len(beliefs), np.intp)
        size = max(2**18 // beliefs.shape[1], _BLOCK)
        for start in range(0, len(beliefs), size):
            standard, renaming = self.symmetry.standardised(self._rounded(beliefs[start : start + size]))
            chosen[start : start + size] = renaming.real_strategies(self.strategies.take(self.index.best(standard)))
        return chosen

    def values(self, beliefs: np.ndarray) -> np.ndarray:
        """(n,): the expected return of the best plan for each of (n, H) beliefs."""
        standard, _ = self.symmetry.standardised(self._rounded(beliefs))
        return np.einsum("nh,nh->n", standard, self.vectors[self.index.best(standard)])

    def _rounded(self, beliefs: np.ndarray) -> np.ndarray:
        if self.vectors.dtype == beliefs.dtype:
            return beliefs
        return np.maximum(beliefs, LEAST_CHANCE, dtype=self.vectors.dtype)
