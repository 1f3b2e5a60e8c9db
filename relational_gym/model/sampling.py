"""Inverse-CDF sampling from the rows of a table, with 32-bit draws.

A higher draw never gives a lower outcome. So agents that share their draws meet users who differ only as their
strategies make them, which is what makes paired differences precise.
"""

from functools import cached_property

import numpy as np

_GUIDE_ENTRIES = 2**21
_CACHED_ENTRIES = 2**19


def draws(rng: np.random.Generator, rows: int, n: int) -> np.ndarray:
    """(rows, 2, n) uniform 32-bit numbers. The stream does not depend on how its rows are split between calls."""
    return rng.integers(0, 2**64, rows * n, np.uint64).view(np.uint32).reshape(rows, 2, n)


class RowSampler:
    """Outcome k of a row is drawn when k of the row's `edges` are at or below the draw."""

    def __init__(self, chances: np.ndarray) -> None:
        cumulative = chances.reshape(-1, chances.shape[-1]).cumsum(1)
        self.edges = np.rint(cumulative / cumulative[:, -1:] * 2**32).astype(np.int64)
        rows = len(self.edges)
        self._all_edges = (self.edges + (np.arange(rows)[:, None] << 32)).ravel()
        # About one cell in 500 of the guide should hold an edge, or up to one in 60 if that keeps it in the cache.
        ample = (int((chances > 0).sum(-1).max()) - 1).bit_length() + 9
        cached, allowed = ((entries // rows).bit_length() - 1 for entries in (_CACHED_ENTRIES, _GUIDE_ENTRIES))
        bits = max(min(ample, max(cached, ample - 3), allowed), 1)
        self.stride = 1 << bits
        self._shift = np.array(32 - bits, np.uint32)
        self._has_many_short_rows = rows > 4096 and chances.shape[-1] <= 64
        self._cell_size, self._n_outcomes = np.array(2 ** (32 - bits)), np.array(chances.shape[-1])
        self._unsure = np.array(chances.shape[-1], np.min_scalar_type(chances.shape[-1]))  # narrow, for the cache

    @cached_property
    def lists(self) -> list[list[int]]:
        """The edges, for `bisect`."""
        return self.edges.tolist()

    @cached_property
    def _guide(self) -> np.ndarray:
        """The outcome for each row and value of a draw's top bits, or `_unsure` where the lower bits matter."""
        cells = -(-self.edges >> self._shift)  # the first cell wholly at or above each edge
        outcomes = np.tile(np.arange(cells.shape[1], dtype=self._unsure.dtype), len(cells))
        guide = outcomes.repeat(np.diff(cells, prepend=0).ravel())
        guide[self._all_edges[self._all_edges % (1 << int(self._shift)) > 0] >> self._shift] = self._unsure
        return guide

    def sample(self, offsets: np.ndarray, draw: np.ndarray) -> np.ndarray:
        """One outcome for each draw, as a narrow unsigned type. `offsets` are the rows times `stride`."""
        outcomes = self._guide.take(offsets + (draw >> self._shift), mode="wrap")  # quicker than checking bounds
        (unsure,) = (outcomes == self._unsure).nonzero()
        if unsure.size:
            outcomes.put(unsure, self._from_edges(offsets.take(unsure), draw.take(unsure)))
        return outcomes

    def _from_edges(self, offsets: np.ndarray, draw: np.ndarray) -> np.ndarray:
        if self._has_many_short_rows:  # a search over all the edges would miss the cache at every step
            return (self.edges.take(offsets // self.stride, 0) <= draw[:, None]).sum(1)
        keys = offsets.astype(np.int64) * self._cell_size + draw
        return self._all_edges.searchsorted(keys, "right") % self._n_outcomes
