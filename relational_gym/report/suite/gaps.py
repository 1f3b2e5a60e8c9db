"""What memory and knowledge are worth in each task."""

from collections.abc import Sequence
from dataclasses import dataclass

from relational_gym.report.suite.records import Row
from relational_gym.tasks import SUITE, TRACKS

NEARLY_SOLVED = 5  # points between the best learner and the planner


@dataclass(frozen=True)
class Gap:
    """Three rows that ran one task on the protocol. Each is None if there is none."""

    task: str
    no_memory: Row | None  # `ppo` in the `online` track
    best_learner: Row | None  # of the others, in any track that withholds the tables
    planner: Row | None

    def between(self, lower: Row | None, higher: Row | None) -> float | None:
        if lower is None or higher is None:
            return None
        return higher.tasks[self.task].score.value - lower.tasks[self.task].score.value


def gaps(rows: Sequence[Row]) -> list[Gap]:
    """For the tasks in which at least two of the three are known."""
    found = [_gap(task, rows) for task in SUITE]
    return [gap for gap in found if [gap.no_memory, gap.best_learner, gap.planner].count(None) < 2]


def _gap(task: str, rows: Sequence[Row]) -> Gap:
    def best(candidates: list[Row]) -> Row | None:
        return max(candidates, key=lambda row: row.tasks[task].score.value, default=None)

    measured = [row for row in rows if task in row.tasks and row.tasks[task].unranked_because is None]
    return Gap(
        task,
        no_memory=best([row for row in measured if (row.track, row.label) == ("online", "ppo")]),
        best_learner=best([row for row in measured if not TRACKS[row.track].gives_tables and row.label != "ppo"]),
        planner=best([row for row in measured if (row.track, row.label) == ("model", "planner")]),
    )
