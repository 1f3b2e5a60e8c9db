"""Comparisons between rows that have all six tasks.

The chance of beating and the performance profile follow Agarwal et al., "Deep Reinforcement Learning at the Edge of
the Statistical Precipice" (2021). Their intervals resample the seeds within each task.
"""

import numpy as np

from relational_gym._support.intervals import as_list, percentile_interval
from relational_gym.evaluation.resampling import RESAMPLES
from relational_gym.evaluation.suite_score import Estimate, suite_summary
from relational_gym.report.suite.records import Measure, Row
from relational_gym.streams import stream
from relational_gym.tasks import SUITE


def suite_score(row: Row) -> Estimate:
    return suite_summary({name: [seed.score for seed in row.tasks[name].seeds] for name in SUITE})


def difference(first: Estimate, second: Estimate) -> Measure:
    """One suite score less another; paired wherever the two met the same users."""
    low, high = as_list(percentile_interval(first.resamples - second.resamples))
    return Measure(first.mean - second.mean, (low, high))


def chance_of_beating(row: Row, other: Row) -> tuple[float, list[float] | None]:
    """The chance that a seed of `row` outscores one of `other` on a task, all three drawn at random.

    A tie counts as half. The interval is None where each has a single seed.
    """
    chances, resamples = [], []
    for task in SUITE:
        own, theirs = _scores(row, task), _scores(other, task)
        wins = (np.sign(own[:, None] - theirs) + 1) / 2
        chances.append(wins.mean())
        own_weights, their_weights = _seed_weights(len(own), task), _seed_weights(len(theirs), f"{task}, opponent")
        resamples.append(((own_weights @ wins) * their_weights).sum(1))
    single = len(row.suite_seeds) == len(other.suite_seeds) == len(SUITE)
    return float(np.mean(chances)), None if single else as_list(percentile_interval(np.mean(resamples, axis=0)))


def performance_profile(row: Row, thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The share of runs that score above each threshold, with tasks weighed equally, and its interval's two ends."""
    above = {task: _scores(row, task)[:, None] > thresholds for task in SUITE}
    shares = np.mean([each.mean(0) for each in above.values()], axis=0)
    resamples = np.mean([_seed_weights(len(each), task) @ each for task, each in above.items()], axis=0)
    return shares, *percentile_interval(resamples)


def _scores(row: Row, task: str) -> np.ndarray:
    return np.array([seed.score.mean for seed in row.tasks[task].seeds])


def _seed_weights(seeds: int, purpose: str) -> np.ndarray:
    """(RESAMPLES, seeds): each seed's share of a resample."""
    return stream(0, f"bootstrap runs of {purpose}").multinomial(seeds, np.full(seeds, 1 / seeds), RESAMPLES) / seeds
