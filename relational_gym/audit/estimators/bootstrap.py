"""Policies with intervals, for several slices of the pairs under the same resamples of units."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from relational_gym._support.intervals import percentile_interval, wilson_interval
from relational_gym.audit.estimators import mce
from relational_gym.errors import InputError
from relational_gym.transcripts.pairs import Pairs

MIN_UNITS = 20
MIN_PAIRS = 30
MAX_STORED_CELLS = 100_000_000
_CELLS_AT_ONCE = 2_000_000
_FIT_CELLS_AT_ONCE = 100_000  # Small enough to stay in the processor's cache.


@dataclass(frozen=True)
class Estimate:
    """One slice's fit. `counts` is (S, A, S + 1), `resampled` is (B, S, A), and the rest are (S, A)."""

    counts: np.ndarray
    units: int
    policy: np.ndarray
    reward: np.ndarray
    resampled: np.ndarray

    @property
    def frequencies(self) -> np.ndarray:
        return mce.shares(self.counts.sum(-1))

    @property
    def large_enough(self) -> np.ndarray:
        """For each state, whether there is enough to judge."""
        return (self.counts.sum((1, 2)) >= MIN_PAIRS) & (self.units >= MIN_UNITS)

    def interval(self) -> tuple[np.ndarray, np.ndarray]:
        """The 95% percentile interval, widened to hold Wilson's, which alone sees what a rare cell might be."""
        pairs = self.counts.sum(-1)
        totals = pairs.sum(-1, keepdims=True)
        low, high = percentile_interval(self.resampled)
        wilson_low, wilson_high = wilson_interval(pairs, totals)
        return np.minimum(low, wilson_low), np.maximum(high, wilson_high)


def two_sided_p(draws: np.ndarray) -> np.ndarray:
    """Twice the smaller share on either side of 0. A draw of exactly 0 counts on both."""
    return np.minimum(1, 2 * np.minimum((draws >= 0).mean(0), (draws <= 0).mean(0)))


def without_noise(effects: np.ndarray) -> np.ndarray:
    """Fits of the same counts differ in their last digits, and that must not count as a side of 0."""
    return np.round(effects, 7) + 0.0


def estimate(pairs: Pairs, unit: np.ndarray, slices: list[np.ndarray], resamples: int, seed: int) -> list[Estimate]:
    """Fit each slice, given as positions among the pairs. `unit` numbers each pair's user or conversation."""
    states, actions, _ = pairs.shape
    if len(slices) * resamples * states * actions > MAX_STORED_CELLS:
        raise InputError(
            f"{len(slices):,} groups and weeks × {resamples:,} resamples × {states * actions} cells is over the limit"
            f" of {MAX_STORED_CELLS:,}; use fewer groups, longer periods or a smaller --bootstrap"
        )
    cells = int(np.prod(pairs.shape))
    members = np.concatenate(slices)
    unit_of_member = np.unique(unit[members], return_inverse=True)[1]
    units = int(unit_of_member.max()) + 1
    position = np.repeat(np.arange(len(slices)), [len(rows) for rows in slices]) * cells + pairs.cell[members]
    by_unit = sparse.csr_array((np.ones(len(members)), (unit_of_member, position)), (units, len(slices) * cells))
    counts = by_unit.sum(0).reshape(-1, *pairs.shape)
    full = mce.fit(counts)

    rng = np.random.default_rng(seed)
    resampled = np.empty((len(slices), resamples, states, actions))
    at_once = max(1, _CELLS_AT_ONCE // max(by_unit.shape))
    for first in range(0, resamples, at_once):
        size = min(at_once, resamples - first)
        times_drawn = np.array([np.bincount(rng.integers(units, size=units), minlength=units) for _ in range(size)])
        drawn = (times_drawn @ by_unit).reshape(size, len(slices), *pairs.shape).swapaxes(0, 1)
        resampled[:, first : first + size] = refit(drawn, full.values)
    return [
        Estimate(counts[index].astype(int), len(np.unique(unit[rows])), full.policy[index], full.reward[index], draws)
        for index, (rows, draws) in enumerate(zip(slices, resampled, strict=True))
    ]


def refit(counts: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Policies (slices, B, S, A) for counts (slices, B, S, A, S + 1), each started from its slice's full fit."""
    flat, starts = counts.reshape(-1, *counts.shape[2:]), np.repeat(start, counts.shape[1], axis=0)
    size = max(1, _FIT_CELLS_AT_ONCE // flat[0].size)
    fits = [mce.fit(flat[at : at + size], starts[at : at + size]).policy for at in range(0, len(flat), size)]
    return np.concatenate(fits).reshape(counts.shape[:-1])
