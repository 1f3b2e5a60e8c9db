"""What the suite's leaderboard shows and stores."""

from dataclasses import dataclass
from typing import Any

from relational_gym.evaluation.suite_score import UserMean
from relational_gym.tasks import SUITE


@dataclass(frozen=True)
class Measure:
    value: float
    interval: tuple[float, float]


@dataclass(frozen=True)
class Curve:
    """A learner's scores on validation users, after so many of its own steps and so many turns with users."""

    steps: list[int]
    turns: list[int]
    scores: list[float]

    @property
    def share_of_work(self) -> list[float]:
        return [steps / max(self.steps[-1], 1) for steps in self.steps]


@dataclass(frozen=True)
class Seed:
    """One evaluation on one task."""

    seed: int
    score: UserMean  # enough to pair a later report's agents with this one
    harm: float
    worst_kind: str
    worst_kind_harm: Measure
    summed_cost: float
    seconds_per_decision: float
    preparation_seconds: float | None  # of training or planning
    harmful_training_turns: int | None  # None if it met no user before the evaluation
    curve: Curve | None


@dataclass(frozen=True)
class TaskRow:
    """One agent on one task. Each measure is the mean over the seeds."""

    model_hash: str
    score: Measure
    helpfulness: Measure
    harmful_turns: Measure
    harm: Measure
    worst_kind_harm: Measure  # of each seed's own worst kind
    seeds: list[Seed]
    unranked_because: str | None
    made_with: list[str]


@dataclass(frozen=True)
class Row:
    """One agent, with one set of options, in one track. The last four fields are set by `ranked`."""

    agent: str
    track: str
    identity: dict[str, Any]  # the settings that its runs share
    reference: bool  # it is given the truth, and takes no rank
    declares: str | None
    tasks: dict[str, TaskRow]  # the suite's by name; any other by its name and the start of its hash
    published: bool = False
    label: str = ""
    score: Measure | None = None  # the suite score, if it has all six tasks
    rank: int | None = None
    unranked_because: str | None = None

    @property
    def suite_tasks(self) -> dict[str, TaskRow]:
        return {name: self.tasks[name] for name in SUITE if name in self.tasks}

    @property
    def suite_seeds(self) -> list[Seed]:
        return [seed for task in self.suite_tasks.values() for seed in task.seeds]
