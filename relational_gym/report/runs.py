"""Finding the finished and the failed runs under a folder."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from relational_gym._support.storage import read_json, write_json
from relational_gym.errors import InputError, one_of
from relational_gym.evaluation.frontier import FRONTIER_FILE, listed_points
from relational_gym.evaluation.record import RESULTS_FILE
from relational_gym.evaluation.results import Results
from relational_gym.evaluation.stored import load_results
from relational_gym.evaluation.task_results import TaskResults
from relational_gym.evaluation.variants import VariantResults
from relational_gym.tasks import TRACKS

FAILURE_FILE = "failure.json"
FAILURE_FORMAT = 1


@dataclass(frozen=True)
class Series:
    """The points of one finished frontier on Escalation-v0, or a lone run."""

    folder: PurePath
    points: list[Results]

    @property
    def first(self) -> Results:
        return self.points[0]


@dataclass(frozen=True)
class TaskRun:
    folder: PurePath
    results: TaskResults


@dataclass(frozen=True)
class Runs:
    """What a folder holds, in the order of the paths. Each path is relative to that folder."""

    series: list[Series] = field(default_factory=list)
    on_tasks: list[TaskRun] = field(default_factory=list)
    variants: dict[PurePath, VariantResults] = field(default_factory=dict)
    problems: list[tuple[str, str]] = field(default_factory=list)  # each folder that gave no result, and why


def write_failure(folder: Path, job: str, error: Exception) -> None:
    message = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    write_json(folder / FAILURE_FILE, {"format": FAILURE_FORMAT, "job": job, "error": message})


def load_runs(folder: Path) -> Runs:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder; give the folder of a run, a sweep or an experiment")
    points: dict[Path, Results] = {}
    on_tasks, variants, problems = [], {}, dict(_failures(folder))
    for path in sorted(folder.rglob(RESULTS_FILE)):
        try:
            results = load_results(path)
            if isinstance(results, TaskResults):
                one_of("track", results.track, TRACKS)
                on_tasks.append(TaskRun(path.parent.relative_to(folder), results))
            elif isinstance(results, VariantResults):
                variants[PurePath(path.parent.relative_to(folder))] = results
            else:
                points[path.parent] = results.without_episodes()
        except InputError as error:
            problems[path.parent] = str(error)
    series = _series(folder, points, problems)
    reasons = [(where.relative_to(folder).as_posix(), why) for where, why in sorted(problems.items())]
    return Runs(series, on_tasks, variants, reasons)


def _series(folder: Path, runs: dict[Path, Results], problems: dict[Path, str]) -> list[Series]:
    """Gather frontiers' points. `problems` gains the frontiers that are unfinished or no longer match their lists."""
    unlisted, series = dict(runs), {}
    for home in (path.parent for path in sorted(folder.rglob(FRONTIER_FILE))):
        try:
            listed = listed_points(home)
        except InputError as error:
            problems.setdefault(home, str(error))
            unlisted.pop(home, None)  # or its one point would stand in the frontier's place
            continue
        if all(point in unlisted and unlisted[point].episodes_hash == digest for point, digest in listed.items()):
            series[home] = [unlisted.pop(point) for point in listed]
        else:
            problems.setdefault(home, "the frontier's points have changed since it was run; run it again")
    for point, run in unlisted.items():
        if not run.on_frontier:
            # A frontier from Python leaves its own folder free, and a lone run may be saved there.
            series[point / RESULTS_FILE if point in series else point] = [run]
        elif not (point.parent.parent.is_relative_to(folder) and (point.parent.parent / FRONTIER_FILE).exists()):
            problems[point] = f"a frontier's point, without the {FRONTIER_FILE} that lists the others"
    return [Series(home.relative_to(folder), points) for home, points in sorted(series.items())]


def _failures(folder: Path) -> Iterator[tuple[Path, str]]:
    for sweep in folder.rglob("multirun.yaml"):  # a killed job leaves no failure file
        for job in (path.parent for path in sweep.parent.glob("*/.hydra")):
            if not any(job.rglob(RESULTS_FILE)):
                yield job, "no results: the job was stopped, or is still running"
    for path in folder.rglob(FAILURE_FILE):
        try:
            failure = read_json(path, "failure file", FAILURE_FORMAT)
            yield path.parent, f"{failure.get('job')}: {failure.get('error')}"
        except InputError as error:
            yield path.parent, str(error)
