"""What every kind of result holds, and the two files that store one."""

import hashlib
import zipfile
import zlib
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from types import UnionType
from typing import Any, ClassVar, Self, get_args, get_origin

import numpy as np

from relational_gym._support.storage import PathLike, atomic, located, portable, read_json, write_json
from relational_gym.errors import InputError
from relational_gym.evaluation.provenance import git_commit, library_versions

NEWEST_FORMAT = 2  # format 2 adds the key "type", and the two types that need it
RESULTS_FILE, EPISODES_FILE = "results.json", "episodes.npz"


@dataclass(eq=False, repr=False, kw_only=True)
class Record:
    """The fields of `results.json` that say what was run and what made it. docs/results.md describes each."""

    TYPE: ClassVar[str]
    FORMAT: ClassVar[int] = NEWEST_FORMAT
    EPISODE: ClassVar[np.dtype]  # a row of `per_episode`

    agent: str
    env: str
    seed: int
    episodes: int
    mean_return: float
    return_interval: list[float]
    summed_cost: float
    cost_interval: list[float]
    shares: dict[str, float]
    seconds_per_decision: float
    env_id: str
    env_settings: dict[str, Any]
    model_hash: str
    sees: list[str]
    per_episode: np.ndarray
    versions: dict[str, str] = field(default_factory=library_versions)
    git_commit: str | None = field(default_factory=git_commit)
    agent_settings: dict[str, Any] = field(default_factory=dict)
    built_for: dict[str, Any] | None = None  # the settings of the agent's own scenario or task, if it ran in another
    dial: str | None = None  # the key in `agent_settings` that a frontier varies
    command: str | None = None
    checkpoint: str | None = None
    checkpoint_hash: str | None = None
    training: dict[str, Any] | None = None
    details: dict[str, Any] = field(default_factory=dict)

    def __getitem__(self, key: str) -> Any:
        return self.to_dict()[key]

    @cached_property
    def episodes_hash(self) -> str:
        return hashlib.sha256(self.per_episode.tobytes()).hexdigest()

    def to_dict(self) -> dict[str, Any]:
        """What `results.json` holds."""
        values = {field.name: getattr(self, field.name) for field in fields(self) if field.name != "per_episode"}
        return {"format": self.FORMAT, "type": self.TYPE, **values, "episodes_hash": self.episodes_hash}

    def save(self, folder: PathLike) -> None:
        """Write `episodes.npz`, then `results.json`: a folder that has the second is whole."""
        columns: dict[str, Any] = {name: self.per_episode[name] for name in self.EPISODE.names or ()}
        with atomic(Path(folder, EPISODES_FILE)) as file:
            np.savez_compressed(file, format=self.FORMAT, **columns)
        write_json(Path(folder, RESULTS_FILE), portable(self.to_dict(), Path(folder)))

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """From a results file or its folder."""
        path, data = read_results_file(path)
        if data["type"] != cls.TYPE:
            raise InputError(f"{path} holds results of the type {data['type']!r}; use relational_gym.load_results")
        return cls.from_stored(path, data)

    @classmethod
    def from_stored(cls, path: Path, data: dict[str, Any]) -> Self:
        """From what `read_results_file` returned."""
        try:
            with np.load(path.with_name(EPISODES_FILE)) as stored_columns:
                columns = [stored_columns[name] for name in cls.EPISODE.names or ()]
            table = np.rec.fromarrays(columns, cls.EPISODE).view(cls.EPISODE, np.ndarray)
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error):
            raise InputError(f"{path} needs its {EPISODES_FILE} beside it, which is missing or damaged") from None
        types = {field.name: field.type for field in fields(cls) if field.name != "per_episode"}
        if bad := [name for name, kind in types.items() if not _fits(data.get(name), kind)]:
            raise InputError(f"results file {path} has a missing or damaged {', '.join(bad)}")
        values: dict[str, Any] = {name: data.get(name) for name in types}
        results = cls(**values, per_episode=table)
        if results.episodes != len(table) or results.episodes_hash != data.get("episodes_hash"):
            raise InputError(f"the {EPISODES_FILE} beside {path} is from another run")
        return results


def read_results_file(path: PathLike) -> tuple[Path, dict[str, Any]]:
    """A results file's path and its data, from that path or its folder."""
    path = Path(path, RESULTS_FILE) if Path(path).is_dir() else Path(path)
    data = located(read_json(path, "results file", NEWEST_FORMAT), path.parent)
    data.setdefault("type", "scenario")
    return path, data


def _fits(value: Any, kind: Any) -> bool:
    """Whether a JSON value has a field's type."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin is UnionType:
        return any(_fits(value, part) for part in parts)
    if origin is dict:
        return isinstance(value, dict) and all(_fits(entry, parts[1]) for entry in value.values())
    if origin is list:
        return isinstance(value, list) and all(_fits(entry, parts[0]) for entry in value)
    if kind is float:
        return isinstance(value, int | float) and -1e300 < value < 1e300
    return kind is Any or isinstance(value, kind)
