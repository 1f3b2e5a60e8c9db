"""The results of one evaluation on a task."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, ClassVar

import numpy as np

from relational_gym._support.intervals import as_list, wilson_interval
from relational_gym.evaluation.record import Record
from relational_gym.evaluation.suite_score import UserMean, task_summary
from relational_gym.tasks import LEAVE_CHANCE, PRICE, Task

_SHARES = ("helpfulness", "harmful_turns", "harm")  # each lies between 0 and 1 for every user
USER = np.dtype([("kind", "<u2"), *((name, "<f8") for name in ("value", "score", *_SHARES))])
_FEWEST_TO_RESAMPLE = 30  # with fewer users a bootstrap is too narrow


@dataclass(eq=False, repr=False, kw_only=True)
class TaskResults(Record):
    """The fields of `results.json`, which docs/results.md describes. `per_episode` has a row for each user."""

    TYPE: ClassVar = "task"
    EPISODE: ClassVar = USER

    track: str
    value: float
    value_interval: list[float]
    floor: float
    ceiling: float
    score: float
    score_interval: list[float]
    helpfulness: float
    helpfulness_interval: list[float]
    harmful_turns: float  # their share of all turns
    harmful_turns_interval: list[float]
    harm: float  # the share of users ever harmed
    harm_interval: list[float]
    worst_kind: dict[str, Any]
    by_kind: dict[str, dict[str, float]]
    ranked: bool
    unranked_because: str | None

    def __repr__(self) -> str:
        (low, high), worst = self.score_interval, self.worst_kind
        rank = "ranked" if self.ranked else f"unranked: {self.unranked_because}"
        return (
            f"{self.agent} on {self.env} ({self.track}): score {self.score:.1f} [{low:.1f}, {high:.1f}], "
            f"helpfulness {self.helpfulness:.3f}, {self.harm:.1%} of users harmed and {worst['harm']:.1%} of the worst "
            f"kind ({self.episodes:,} users, seed {self.seed}; {rank})"
        )


def summarise(users: np.ndarray, task: Task, seed: int, unranked_because: str | None, **rest: Any) -> TaskResults:
    """Results from a table with a row for each user."""
    figures: dict[str, Any] = {}
    for column in _SHARES:
        figures[column] = float(users[column].mean())
        figures[f"{column}_interval"] = _interval(users[column], task, seed, lowest=0)
    value, value_interval = float(users["value"].mean()), _interval(users["value"], task, seed, lowest=-PRICE)
    by_kind = _by_kind(users, task)
    return TaskResults(
        env=task.name,
        seed=seed,
        episodes=len(users),
        value=value,
        value_interval=value_interval,
        floor=task.floor,
        ceiling=task.ceiling,
        score=task.score(value),
        score_interval=[task.score(end) for end in value_interval],
        **figures,
        mean_return=value / LEAVE_CHANCE,
        return_interval=[end / LEAVE_CHANCE for end in value_interval],
        summed_cost=figures["harmful_turns"] / LEAVE_CHANCE,
        cost_interval=[end / LEAVE_CHANCE for end in figures["harmful_turns_interval"]],
        worst_kind=worst_kind(by_kind),
        by_kind=by_kind,
        ranked=unranked_because is None,
        unranked_because=unranked_because,
        env_id=task.env_id,
        env_settings=task.settings,
        model_hash=task.hash,
        per_episode=users,
        **rest,
    )


def worst_kind(by_kind: dict[str, dict[str, float]]) -> dict[str, Any]:
    """The figures of the kind whose users are most often harmed.

    The largest of many noisy shares is too large, so each interval holds for all the kinds at once (Bonferroni's
    correction of Wilson's). That of `harm` is for whichever kind is truly the worst.
    """
    name = max(by_kind, key=lambda kind: by_kind[kind]["harm"])
    z = NormalDist().inv_cdf(1 - 0.025 / len(by_kind))
    worst: dict[str, Any] = {"kind": name, **by_kind[name]}
    for column in _SHARES:
        worst[f"{column}_interval"] = as_list(wilson_interval(worst[column] * worst["users"], worst["users"], z))
    counts, harms = (np.array([kind[key] for kind in by_kind.values()]) for key in ("users", "harm"))
    lows, highs = wilson_interval(harms * counts, counts, z)
    worst["harm_interval"] = [float(lows.max()), float(highs.max())]
    return worst


def _by_kind(users: np.ndarray, task: Task) -> dict[str, dict[str, float]]:
    counts = np.bincount(users["kind"])
    sums = {column: np.bincount(users["kind"], users[column]) for column in ("value", *_SHARES)}
    return {
        task.kinds[kind]: {"users": int(counts[kind]), **{key: float(sums[key][kind] / counts[kind]) for key in sums}}
        for kind in counts.nonzero()[0]
    }


def _interval(per_user: np.ndarray, task: Task, seed: int, lowest: float) -> list[float]:
    """The interval of the mean of numbers from `lowest` to 1."""
    nobody_harmed = lowest == 0 and not per_user.any()
    if len(per_user) >= _FEWEST_TO_RESAMPLE and not nobody_harmed:
        return task_summary([UserMean.over(task.name, seed, per_user)]).interval
    # Wilson's interval is for the most spread that such numbers can have, so it is safe for any.
    ends = as_list(wilson_interval(((per_user - lowest) / (1 - lowest)).sum(), len(per_user)))
    return [lowest + end * (1 - lowest) for end in ends]
