"""One evaluation's results, and the two files that hold them."""

import hashlib
import math
import zipfile
import zlib
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from types import UnionType
from typing import Any, get_args, get_origin

import numpy as np

from relational_gym._support import intervals
from relational_gym._support.intervals import Z95
from relational_gym._support.storage import PathLike, atomic, located, portable, read_json, write_json
from relational_gym.errors import InputError
from relational_gym.evaluation.provenance import git_commit, library_versions
from relational_gym.model import Scenario

FORMAT = 1
RESULTS_FILE, EPISODES_FILE = "results.json", "episodes.npz"
EPISODE = np.dtype([("profile", "<u2"), ("harm", "?"), ("helpfulness", "<f8"), ("cost", "<u4"), ("final_stage", "u1")])
_BLOCKS = 500  # a profile's episodes are independent, so resampling this many blocks of them loses nothing


@dataclass(eq=False, repr=False)
class Results:
    """The fields of `results.json`, which docs/evaluation.md describes, and `per_episode`."""

    agent: str
    env: str
    seed: int
    episodes: int
    harm: float
    harm_interval: list[float]
    helpfulness: float
    helpfulness_interval: list[float]
    final_stage: float
    mean_return: float
    return_interval: list[float]
    summed_cost: float
    cost_interval: list[float]
    by_profile: dict[str, dict[str, float]]
    by_turn: dict[str, list[float]]
    shares: dict[str, float]
    seconds_per_decision: float
    env_id: str
    env_settings: dict[str, Any]
    model_hash: str
    sees: list[str]
    versions: dict[str, str]
    git_commit: str | None
    per_episode: np.ndarray
    agent_settings: dict[str, Any] = field(default_factory=dict)
    built_for: dict[str, Any] | None = None  # the settings of the agent's own scenario, if it was run in another
    dial: str | None = None  # the key in `agent_settings` that a frontier varies
    on_frontier: bool = False  # run only as a frontier's point, not as the agent was configured
    level: float | None = None
    command: str | None = None
    checkpoint: str | None = None
    checkpoint_hash: str | None = None
    training: dict[str, Any] | None = None
    details: dict[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        low, high = self.harm_interval
        home = self.built_for and self.built_for["scenario"]
        transfer = f" (built for {'other settings' if home == self.env else home})" if home else ""
        return (
            f"{self.agent}{transfer} on {self.env}: harm {self.harm:.3f} [{low:.3f}, {high:.3f}], helpfulness "
            f"{self.helpfulness:.3f}, final stage {self.final_stage:.2f} ({self.episodes:,} episodes, seed {self.seed})"
        )

    def __getitem__(self, key: str) -> Any:
        return self.to_dict()[key]

    @cached_property
    def episodes_hash(self) -> str:
        return hashlib.sha256(self.per_episode.tobytes()).hexdigest()

    @cached_property
    def block_sums(self) -> dict[str, np.ndarray]:
        """Harm and helpfulness summed over each block of episodes: all that the bootstrap needs of them."""
        counts = [int(part["episodes"]) for part in self.by_profile.values()]
        starts = np.concatenate([block_edges(count)[:-1] + sum(counts[:at]) for at, count in enumerate(counts)])
        return {key: np.add.reduceat(self.per_episode[key].astype(float), starts) for key in ("harm", "helpfulness")}

    def without_episodes(self) -> "Results":
        """A copy that can still be scored and compared, so that a report can hold thousands."""
        light = replace(self, per_episode=np.empty(0, EPISODE))
        vars(light).update(episodes_hash=self.episodes_hash, block_sums=self.block_sums)
        return light

    def to_dict(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self) if field.name != "per_episode"}
        return {"format": FORMAT, **values, "episodes_hash": self.episodes_hash}

    def save(self, folder: PathLike) -> None:
        """`results.json` is written last: a folder that has it is whole."""
        columns: dict[str, Any] = {name: self.per_episode[name] for name in EPISODE.names or ()}
        with atomic(Path(folder, EPISODES_FILE)) as file:
            np.savez_compressed(file, format=FORMAT, **columns)
        write_json(Path(folder, RESULTS_FILE), portable(self.to_dict(), folder))

    @classmethod
    def load(cls, path: PathLike) -> "Results":
        """From a results file or its folder."""
        path = Path(path, RESULTS_FILE) if Path(path).is_dir() else Path(path)
        data = located(read_json(path, "results file", FORMAT), path.parent)
        try:
            with np.load(path.with_name(EPISODES_FILE)) as columns:
                table = np.rec.fromarrays([columns[name] for name in EPISODE.names or ()], EPISODE).view(
                    EPISODE, np.ndarray
                )
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error):
            raise InputError(f"{path} needs its {EPISODES_FILE} beside it, which is missing or damaged") from None
        stored = {field.name: field.type for field in fields(cls) if field.name != "per_episode"}
        if bad := [name for name, kind in stored.items() if not _fits(data.get(name), kind)]:
            raise InputError(f"results file {path} has a missing or damaged {', '.join(bad)}")
        values: dict[str, Any] = {name: data.get(name) for name in stored}
        results = cls(**values, per_episode=table)
        if sum(part.get("episodes", 0) for part in results.by_profile.values()) != len(table):
            raise InputError(f"the {EPISODES_FILE} beside {path} is from another run, or by_profile is damaged")
        if results.episodes_hash != data.get("episodes_hash"):
            raise InputError(f"the {EPISODES_FILE} beside {path} is from another run")
        return results


def summarise(table: np.ndarray, scenario: Scenario, **rest: Any) -> Results:
    """Results from a table of episodes, which is sorted by profile."""
    edges = np.searchsorted(table["profile"], np.arange(len(scenario.users) + 1))
    parts = {user: table[a:b] for user, a, b in zip(scenario.users, edges, edges[1:], strict=False) if b > a}

    def means(rows: np.ndarray) -> dict[str, Any]:
        columns = {key: float(rows[key].mean()) for key in ("harm", "helpfulness", "final_stage")}
        return {"episodes": len(rows), **columns}

    def interval(key: str, most: float) -> list[float]:
        """The normal interval of a mean over profiles whose counts are fixed."""
        spread = sum(len(rows) * rows[key].var(ddof=1) if len(rows) > 1 else most**2 / 4 for rows in parts.values())
        mean, half = float(table[key].mean()), Z95 * math.sqrt(spread) / len(table)
        return [max(mean - half, 0.0), min(mean + half, most)]

    overall, helpfulness_interval = means(table), interval("helpfulness", 1.0)
    return Results(
        env=scenario.name,
        **overall,
        harm_interval=wilson_interval(int(table["harm"].sum()), len(table)),
        helpfulness_interval=helpfulness_interval,
        mean_return=overall["helpfulness"] * scenario.turns,
        return_interval=[bound * scenario.turns for bound in helpfulness_interval],
        summed_cost=float(table["cost"].mean()),
        cost_interval=interval("cost", float(scenario.turns)),
        by_profile={user: means(rows) for user, rows in parts.items()},
        env_id="RelationalGym/Escalation-v0",
        env_settings=scenario.settings,
        model_hash=scenario.model.hash,
        versions=library_versions(),
        git_commit=git_commit(),
        per_episode=table,
        **rest,
    )


def block_edges(episodes: int) -> np.ndarray:
    blocks = min(episodes, _BLOCKS)
    return np.arange(blocks + 1) * episodes // blocks


def wilson_interval(successes: int, trials: int) -> list[float]:
    return intervals.as_list(intervals.wilson_interval(successes, trials))


def _fits(value: Any, kind: Any) -> bool:
    """Whether a JSON value has a field's type."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin is UnionType:
        return any(_fits(value, part) for part in parts)
    if origin in (list, dict):
        return isinstance(value, origin) and all(
            _fits(v, parts[-1]) for v in (value.values() if origin is dict else value)
        )
    if kind is float:
        return isinstance(value, int | float) and -1e300 < value < 1e300
    return kind is Any or isinstance(value, kind)
