"""The intervals that the benchmark and the audit share. All are at 95% unless told otherwise."""

from typing import Any

import numpy as np

Z95 = 1.959963984540054


def wilson_interval(successes: Any, trials: Any, z: float = Z95) -> tuple[np.ndarray, np.ndarray]:
    """The low and high ends of Wilson's interval, for numbers or arrays. With no trials it is 0 to 1."""
    successes, trials = np.asarray(successes, float), np.asarray(trials, float)
    centre = (successes + z**2 / 2) / (trials + z**2)
    spread = successes * (trials - successes) / np.where(trials > 0, trials, 1)
    half = z * np.sqrt(np.maximum(spread, 0) + z**2 / 4) / (trials + z**2)
    return np.where(successes > 0, centre - half, 0.0), np.where(successes < trials, centre + half, 1.0)


def percentile_interval(resamples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The low and high ends, over the first axis."""
    low, high = np.quantile(resamples, [0.025, 0.975], axis=0)
    return low, high


def as_list(interval: tuple[np.ndarray, np.ndarray]) -> list[float]:
    """One interval as stored files hold it."""
    return [float(end) for end in interval]
