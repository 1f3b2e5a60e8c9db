"""Which runs make one row, and what the row is called. A folder may also hold repeats and older versions."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from os.path import commonpath
from pathlib import PurePath
from typing import Any, Protocol, TypeVar

from relational_gym.evaluation.record import Record

_FACTS = ("episodes", "users", "seeds", "trained_on", "built_for", "folder")

Item = TypeVar("Item")


class Found(Protocol):
    @property
    def folder(self) -> PurePath: ...


class Identified(Protocol):
    @property
    def agent(self) -> str: ...
    @property
    def identity(self) -> Mapping[str, Any]: ...
    @property
    def published(self) -> bool: ...


Run = TypeVar("Run", bound=Found)


def grouped(items: Iterable[Item], key: Callable[[Item], Any]) -> list[list[Item]]:
    """The items whose keys are equal. A key may hold lists and dicts; 1 equals 1.0, and text is compared whole."""
    groups = defaultdict(list)
    for item in items:
        groups[_hashable(key(item))].append(item)
    return list(groups.values())


def options(run: Record) -> dict[str, Any]:
    """The agent's options that can change a result, ready to be joined by facts of the run in a row's identity."""
    kept = {key: value for key, value in run.agent_settings.items() if key != "device"}
    return {f"agent.{key}" if key in _FACTS else key: value for key, value in kept.items()}


def split_by_folder(runs: Sequence[Run], agree: Callable[[Sequence[Run]], bool]) -> list[tuple[str | None, list[Run]]]:
    """Runs of one name and settings that contradict each other are different agents, and nothing says which is right.

    So they are divided at the highest folder that parts them, until each part agrees. Each part is returned with its
    folder, which is None if there was no need.
    """
    if len(runs) == 1 or agree(runs):
        return [(None, list(runs))]
    depth = len(PurePath(commonpath([run.folder for run in runs])).parts) + 1
    parts = grouped(runs, lambda run: run.folder.parts[:depth])
    return [
        (folder or PurePath(*part[0].folder.parts[:depth]).as_posix(), agreeing)
        for part in parts
        for folder, agreeing in split_by_folder(part, agree)
    ]


def labels(rows: Sequence[Identified]) -> list[str]:
    """Each row's agent, with the settings that set it apart from its namesakes. A published row keeps its name."""
    names = []
    for row in rows:
        namesakes = [other for other in rows if other.agent == row.agent and other is not row]
        own = [other for other in namesakes if not other.published]
        remarks = [
            f"{key}={value}"
            for key, value in row.identity.items()
            if any(key not in other.identity or other.identity[key] != value for other in own)
        ]
        if not remarks and len(own) < len(namesakes):
            remarks = ["this run"]
        names.append(row.agent if row.published or not remarks else f"{row.agent} ({', '.join(remarks)})")
    return names


def made_with(runs: Iterable[Record]) -> list[str]:
    """The versions of the libraries, and the commits, that made any of the runs."""
    libraries, commits = set(), set()
    for run in runs:
        libraries |= {f"{name} {version}" for name, version in run.versions.items()}
        if run.git_commit:
            commits.add(f"commit {run.git_commit}")
    return [*sorted(libraries), *sorted(commits)]


def _hashable(value: Any) -> Hashable:
    if isinstance(value, Mapping):
        return frozenset((key, _hashable(inner)) for key, inner in value.items())
    if isinstance(value, list | tuple):
        return tuple(map(_hashable, value))
    return value
