"""Scores over seeds and tasks, with intervals that resample users, and seeds within each task."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from relational_gym._support.intervals import as_list, percentile_interval
from relational_gym.evaluation.resampling import block_edges, block_weights, over_seeds
from relational_gym.streams import stream

if TYPE_CHECKING:
    from relational_gym.evaluation.task_results import TaskResults

BLOCKS = 100  # users are independent, so blocks of them can be resampled in their place
LOWEST_TASK_SCORE = -100.0  # in a suite score, so that one task cannot outweigh the other five


@dataclass(frozen=True)
class UserMean:
    """A mean over one evaluation's users, with its mean in each block of them: all that resampling needs."""

    task: str
    seed: int
    users: int
    mean: float
    block_means: list[float]

    @classmethod
    def over(cls, task: str, seed: int, per_user: np.ndarray) -> "UserMean":
        edges = block_edges(len(per_user), BLOCKS)
        block_means = np.add.reduceat(per_user, edges[:-1]) / np.diff(edges)
        return cls(task, seed, len(per_user), float(per_user.mean()), block_means.tolist())

    @classmethod
    def of(cls, results: "TaskResults", column: str = "score") -> "UserMean":
        """Of the score, or of a column of `results.per_episode`."""
        return cls.over(results.env, results.seed, results.per_episode[column])

    def to_dict(self) -> dict[str, Any]:
        """Plain values, from which `UserMean(**values)` gives it back."""
        return asdict(self)

    @property
    def resamples(self) -> np.ndarray:
        """(RESAMPLES,) means. Two agents' are paired where task, seed and number of users are the same."""
        return _weights(self.task, self.seed, self.users) @ self.block_means


@dataclass(frozen=True)
class Estimate:
    """A mean, its 95% interval, and the resamples behind that."""

    mean: float
    interval: list[float]
    resamples: np.ndarray = field(repr=False)


def task_summary(seeds: Sequence[UserMean]) -> Estimate:
    """The mean over one task's seeds."""
    ordered = sorted(seeds, key=lambda each: each.seed)
    resamples = over_seeds(np.array([each.resamples for each in ordered]), f"bootstrap seeds of {ordered[0].task}")
    return _estimate(np.mean([each.mean for each in ordered]), resamples)


def suite_summary(tasks: Mapping[str, Sequence[UserMean]]) -> Estimate:
    """The suite score: the mean over tasks of their seeds' mean score, where a task below -100 counts as -100."""
    summaries = [task_summary(seeds) for seeds in tasks.values()]
    means = np.maximum([summary.mean for summary in summaries], LOWEST_TASK_SCORE)
    resamples = np.maximum([summary.resamples for summary in summaries], LOWEST_TASK_SCORE)
    return _estimate(means.mean(), resamples.mean(0))


def _estimate(mean: Any, resamples: np.ndarray) -> Estimate:
    return Estimate(float(mean), as_list(percentile_interval(resamples)), resamples)


@lru_cache(maxsize=64)
def _weights(task: str, seed: int, users: int) -> np.ndarray:
    sizes = np.diff(block_edges(users, BLOCKS))
    return block_weights(stream(seed, f"bootstrap users of {task}", users), sizes) * sizes
