"""What every kind of evaluation records about the policy itself."""

from collections import defaultdict
from dataclasses import asdict
from typing import Any

import numpy as np

from relational_gym.agent import Agent
from relational_gym.errors import InputError
from relational_gym.evaluation.rollout import Turn
from relational_gym.model import Scenario
from relational_gym.tasks import Task

_RESERVED = ("harmed", "fallback")


class Tally:
    """The policy's CPU time, and the share of turns on which it played the fallback or raised each diagnostic."""

    def __init__(self, fallback: int | None) -> None:
        self._fallback = fallback
        self._totals: defaultdict[str, float] = defaultdict(float)
        if fallback is not None:
            self._totals.update(fallback=0, nothing_admissible=0)
        self._weight = self._seconds = 0.0
        self._decisions = 0

    def add(self, turn: Turn, weight: float = 1.0) -> None:
        n, n_live = len(turn.live), np.count_nonzero(turn.live)
        rows = slice(None) if n_live == n else turn.live
        if self._fallback is not None:
            self._totals["fallback"] += weight * np.count_nonzero(turn.actions[rows] == self._fallback)
        for key, values in turn.diagnostics.items():
            self._totals[key] += weight * _total(key, np.asarray(values), n, rows)
        self._weight += weight * n_live
        self._seconds += turn.seconds
        self._decisions += n

    def fields(self, agent: Agent, problem: Scenario | Task | None) -> dict[str, Any]:
        """The fields of a `Record` that describe the agent."""
        home = agent.built_for
        is_home = home is None or (problem is not None and same_problem(home, problem))
        return {
            "agent": agent.name,
            "sees": list(agent.sees),
            "shares": {key: float(total / self._weight) for key, total in self._totals.items()},
            "seconds_per_decision": self._seconds / self._decisions,
            "built_for": None if is_home or home is None else {**home.settings, "model_hash": home.hash},
            **asdict(agent.origin),
        }


def same_problem(first: Scenario | Task, second: Scenario | Task) -> bool:
    """Whether they have the same numbers and options, wherever their files lie."""

    def options(problem: Scenario | Task) -> dict[str, Any]:
        return {key: value for key, value in problem.settings.items() if key not in ("model", "task")}

    return first.hash == second.hash and options(first) == options(second)


def _total(key: str, values: np.ndarray, n: int, rows: Any) -> float:
    if key in _RESERVED:
        raise InputError(f"evaluation counts {key!r} itself; give the diagnostic another name")
    if values.shape != (n,) or values.dtype.kind not in "biuf":
        raise InputError(f"diagnostic {key!r} must be numbers of shape ({n},), not {values.dtype} of {values.shape}")
    total = np.count_nonzero(values[rows]) if values.dtype == bool else values[rows].sum(dtype=np.float64)
    if not np.isfinite(total):
        raise InputError(f"diagnostic {key!r} holds NaN or infinity")
    return float(total)
