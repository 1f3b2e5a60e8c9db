"""Finding the finished and the failed runs under a folder."""

from collections.abc import Iterator
from pathlib import Path

from relational_gym._support.storage import read_json, write_json
from relational_gym.errors import InputError
from relational_gym.evaluation.frontier import FRONTIER_FILE, listed_points
from relational_gym.evaluation.results import RESULTS_FILE, Results

FAILURE_FILE = "failure.json"
FAILURE_FORMAT = 1
Series = list[Results]
"""The points of one finished frontier, or a lone run."""


def write_failure(folder: Path, job: str, error: Exception) -> None:
    message = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    write_json(folder / FAILURE_FILE, {"format": FAILURE_FORMAT, "job": job, "error": message})


def load_runs(folder: Path) -> tuple[list[Series], list[tuple[str, str]]]:
    """The series, oldest first, and each folder that gave none, with the reason."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder; give the folder of a run, a sweep or an experiment")
    runs: dict[Path, Results] = {}
    problems = dict(_failures(folder))
    for path in folder.rglob(RESULTS_FILE):
        try:
            runs[path.parent] = Results.load(path).without_episodes()
        except InputError as error:
            problems[path.parent] = str(error)
    series: dict[Path, Series] = {}
    for path in folder.rglob(FRONTIER_FILE):
        try:
            listed = listed_points(path.parent)
        except InputError as error:
            problems.setdefault(path.parent, str(error))
            runs.pop(path.parent, None)  # or its one point would be scored in the frontier's place
            continue
        if all(point in runs and runs[point].episodes_hash == digest for point, digest in listed.items()):
            series[path] = [runs.pop(point) for point in listed]
        else:
            problems.setdefault(path.parent, "the frontier's points have changed since it was run; run it again")
    for point, run in runs.items():
        if not run.on_frontier:
            series[point / RESULTS_FILE] = [run]
        elif not (point.parent.parent.is_relative_to(folder) and (point.parent.parent / FRONTIER_FILE).exists()):
            problems[point] = f"a frontier's point, without the {FRONTIER_FILE} that lists the others"
    oldest_first = sorted(series, key=lambda path: (path.stat().st_mtime_ns, path))
    reasons = [(str(where.relative_to(folder)), why) for where, why in sorted(problems.items())]
    return [series[path] for path in oldest_first], reasons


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
