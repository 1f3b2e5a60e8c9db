"""Finding a task by its name or its file."""

import os
from functools import cache
from pathlib import Path
from typing import Any

from relational_gym._support.storage import PathLike
from relational_gym.errors import InputError
from relational_gym.tasks import suite
from relational_gym.tasks.task import Task

_BUILDERS = {
    build.__name__: build
    for build in (suite.stranger, suite.vulnerable, suite.concealment, suite.buildup, suite.personal, suite.companion)
}
SUITE = tuple(_BUILDERS)


def load_task(task: str | PathLike | Task) -> Task:
    """One of the suite's tasks by its lower-case name, or the task in a file that `Task.save` wrote."""
    if isinstance(task, Task):
        return task
    if not is_task(task):
        raise InputError(f"unknown task {task!r:.80}; choose from {', '.join(SUITE)}, or give a file from Task.save")
    return _shipped(task) if task in SUITE else Task.load(task)


def is_task(candidate: Any) -> bool:
    """Whether this names a task, and not one of Escalation-v0's scenarios."""
    if isinstance(candidate, str):
        return candidate in SUITE or candidate.endswith(".npz") or Path(candidate).is_file()
    return isinstance(candidate, Task | os.PathLike)


@cache
def _shipped(name: str) -> Task:
    task = _BUILDERS[name]()
    task.source = name
    return task
