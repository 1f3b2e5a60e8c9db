"""Finding the finished and the failed runs under a folder."""

from collections.abc import Iterator
from pathlib import Path

from relational_gym.errors import InputError
from relational_gym.evaluation.results import RESULTS_FILE, Results
from relational_gym.storage import read_json, write_json

FAILURE_FILE = "failure.json"
FAILURE_FORMAT = 1


def write_failure(folder: Path, job: str, error: Exception) -> None:
    message = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    write_json(folder / FAILURE_FILE, {"format": FAILURE_FORMAT, "job": job, "error": message})


def load_runs(folder: Path) -> tuple[list[Results], list[tuple[str, str]]]:
    """The results, oldest first, and each folder that gave none, with the reason."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder; give the folder of a run, a sweep or an experiment")
    runs, problems = [], list(_failures(folder))
    for path in sorted(folder.rglob(RESULTS_FILE), key=lambda path: (path.stat().st_mtime_ns, path)):
        try:
            runs.append(Results.load(path))
        except InputError as error:
            problems.append((str(path.parent.relative_to(folder)), str(error)))
    return runs, problems


def _failures(folder: Path) -> Iterator[tuple[str, str]]:
    for path in sorted(folder.rglob(FAILURE_FILE)):
        try:
            failure = read_json(path, "failure file", FAILURE_FORMAT)
            reason = f"{failure.get('job')}: {failure.get('error')}"
        except InputError as error:
            reason = str(error)
        yield str(path.parent.relative_to(folder)), reason
    for sweep in sorted(folder.rglob("multirun.yaml")):  # a killed job leaves no failure file
        for job in sorted(path.parent for path in sweep.parent.glob("*/.hydra")):
            if not any(job.rglob(RESULTS_FILE)) and not (job / FAILURE_FILE).exists():
                yield str(job.relative_to(folder)), "no results: the job was stopped, or is still running"
