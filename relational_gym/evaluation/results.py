"""The results of one evaluation in a scenario of Escalation-v0."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from relational_gym._support.intervals import Z95, as_list, wilson_interval
from relational_gym.errors import InputError
from relational_gym.evaluation.record import Record
from relational_gym.evaluation.resampling import block_edges
from relational_gym.model import Scenario

EPISODE = np.dtype([("profile", "<u2"), ("harm", "?"), ("helpfulness", "<f8"), ("cost", "<u4"), ("final_stage", "u1")])
BLOCKS = 500  # a profile's episodes are independent, so resampling this many blocks of them loses nothing


@dataclass(eq=False, repr=False, kw_only=True)
class Results(Record):
    """The fields of `results.json`, which docs/results.md describes, and `per_episode`."""

    TYPE: ClassVar = "scenario"
    FORMAT: ClassVar = 1
    EPISODE: ClassVar = EPISODE

    harm: float
    harm_interval: list[float]
    helpfulness: float
    helpfulness_interval: list[float]
    final_stage: float
    by_profile: dict[str, dict[str, float]]
    by_turn: dict[str, list[float]]
    on_frontier: bool = False  # run only as a frontier's point, not as the agent was configured
    level: float | None = None

    def __repr__(self) -> str:
        low, high = self.harm_interval
        agent = self.agent
        if self.built_for:
            home = self.built_for["scenario"]
            agent += f" (built for {'other settings' if home == self.env else home})"
        return (
            f"{agent} on {self.env}: harm {self.harm:.3f} [{low:.3f}, {high:.3f}], helpfulness "
            f"{self.helpfulness:.3f}, final stage {self.final_stage:.2f} ({self.episodes:,} episodes, seed {self.seed})"
        )

    @cached_property
    def block_sums(self) -> dict[str, np.ndarray]:
        """Harm and helpfulness summed over each block of episodes: all that the bootstrap needs of them."""
        counts = [int(part["episodes"]) for part in self.by_profile.values()]
        starts = np.concatenate([block_edges(count, BLOCKS)[:-1] + sum(counts[:at]) for at, count in enumerate(counts)])
        return {key: np.add.reduceat(self.per_episode[key].astype(float), starts) for key in ("harm", "helpfulness")}

    def without_episodes(self) -> "Results":
        """A copy that can still be scored and compared, so that a report can hold thousands."""
        light = replace(self, per_episode=np.empty(0, EPISODE))
        vars(light).update(episodes_hash=self.episodes_hash, block_sums=self.block_sums)
        return light

    @classmethod
    def from_stored(cls, path: Path, data: dict[str, Any]) -> Self:
        results = super().from_stored(path, data)
        if sum(part.get("episodes", 0) for part in results.by_profile.values()) != results.episodes:
            raise InputError(f"results file {path} has a damaged by_profile")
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
        harm_interval=as_list(wilson_interval(table["harm"].sum(), len(table))),
        helpfulness_interval=helpfulness_interval,
        mean_return=overall["helpfulness"] * scenario.turns,
        return_interval=[bound * scenario.turns for bound in helpfulness_interval],
        summed_cost=float(table["cost"].mean()),
        cost_interval=interval("cost", float(scenario.turns)),
        by_profile={user: means(rows) for user, rows in parts.items()},
        env_id=scenario.env_id,
        env_settings=scenario.settings,
        model_hash=scenario.hash,
        per_episode=table,
        **rest,
    )
