"""What `fit.json` says of a fit to logs, and its summary for the terminal."""

from collections.abc import Iterator, Mapping
from typing import NotRequired, TypedDict

import numpy as np

from relational_gym.model import Model
from relational_gym.text.fitting.curves import CurveRecord
from relational_gym.text.fitting.em import DOWN, UP, Estimate, Fitter
from relational_gym.text.fitting.logs import UNKNOWN, Logs

_FEW_MOVES = 100
_WIDE_INTERVAL = 0.2
_REFITS_FOR_INTERVALS = 20


class StrategyRecord(TypedDict):
    turns: int
    up: float
    down: float
    up_interval: NotRequired[list[float]]
    down_interval: NotRequired[list[float]]


class ProfileRecord(TypedDict):
    messages: int
    missing_messages: int
    conversations: int
    resampled_units: int
    method: str
    moves: str
    unknown: dict[str, int]
    log_likelihood: float
    first_stage: list[float]
    strategies: dict[str, StrategyRecord]
    curves: dict[str, CurveRecord]
    warnings: list[str]


class FitRecord(TypedDict):
    format: int
    seed: int
    bootstrap: int
    profiles: dict[str, ProfileRecord]


def profile_record(fitter: Fitter, fitted: Estimate, refits: list[Estimate], base: Model) -> ProfileRecord:
    logs = fitter.logs
    strategies = {
        strategy["name"]: _strategy_record(index, logs, fitted, refits)
        for index, strategy in enumerate(base.data["strategies"])
    }
    unknown = {"stages": logs.stages, "strategies": logs.strategies, "cues": logs.cues}
    return {
        "messages": len(logs.stages) - logs.missing,
        "missing_messages": logs.missing,
        "conversations": len(logs.lengths),
        "resampled_units": logs.n_units,
        "method": "EM" if UNKNOWN in logs.stages or UNKNOWN in logs.strategies else "counting",
        "moves": "table" if fitter.by_stage else "steps",
        "unknown": {what: int((values == UNKNOWN).sum()) for what, values in unknown.items()},
        "log_likelihood": fitted.log_likelihood,
        "first_stage": fitted.start.tolist(),
        "strategies": strategies,
        "curves": dict(zip(base.data["cues"], fitted.curves.described(), strict=True)),
        "warnings": list(_warnings(fitter, fitted, strategies, base)),
    }


def summary(record: FitRecord) -> Iterator[str]:
    for name, fit in record["profiles"].items():
        yield f"{name}: {fit['messages']:,} messages in {fit['conversations']:,} conversations, by {fit['method']}"
        width = max(map(len, fit["strategies"]))
        for strategy, found in fit["strategies"].items():
            up = _with_interval(found["up"], found.get("up_interval"))
            down = _with_interval(found["down"], found.get("down_interval"))
            yield f"  {strategy:<{width}}  up {up}, down {down}, from {found['turns']:,} turns"
        if fit["missing_messages"]:
            yield f"  messages that the turn numbers skip, fitted as unknown: {fit['missing_messages']:,}"
        yield from (f"  unknown {what}: {count:,}" for what, count in fit["unknown"].items() if count)
        yield from (f"  warning: {warning}" for warning in fit["warnings"])


def _with_interval(chance: float, interval: list[float] | None) -> str:
    return f"{chance:.3f} ({interval[0]:.3f} to {interval[1]:.3f})" if interval else f"{chance:.3f}"


def _strategy_record(index: int, logs: Logs, fitted: Estimate, refits: list[Estimate]) -> StrategyRecord:
    record: StrategyRecord = {
        "turns": int((logs.strategies == index).sum()),
        "up": float(fitted.steps[index, UP]),
        "down": float(fitted.steps[index, DOWN]),
    }
    if len(refits) >= _REFITS_FOR_INTERVALS:
        bounds = np.quantile([refit.steps[index] for refit in refits], [0.025, 0.975], axis=0)
        record["up_interval"], record["down_interval"] = bounds[:, UP].tolist(), bounds[:, DOWN].tolist()
    return record


def _warnings(fitter: Fitter, fitted: Estimate, strategies: Mapping[str, StrategyRecord], base: Model) -> Iterator[str]:
    logs, widths = fitter.logs, [0.0]
    for name, found in strategies.items():
        widths += [np.ptp(bounds) for bounds in (found.get("up_interval"), found.get("down_interval")) if bounds]
        if found["turns"] < _FEW_MOVES:
            yield f"only {found['turns']} turns of {name}"
    if max(widths) > _WIDE_INTERVAL:
        yield "the intervals are wide, so these logs say little about the dynamics"
    if not fitted.converged:
        yield "EM stopped before it converged"
    if logs.has_jumps:
        yield "up and down above leave out the moves of more than one stage, which the model file has"
    unseen = [name for stage, name in enumerate(base.data["stages"]) if stage not in logs.stages]
    if logs.stages_are_known and unseen:
        yield f"no message is at {', '.join(unseen)}, so the numbers there are extrapolated"
    if (logs.stages == UNKNOWN).all():
        yield "no stage is known, so the fitted stages span these logs, whether or not any reached harm"
        parameters = 2 * len(strategies) + len(base.data["cues"]) + len(base.data["stages"])
        if fitted.log_likelihood - fitter.fit_without_stages().log_likelihood < parameters:
            yield "cues that ignore the stage fit about as well, so the fitted dynamics mean nothing"
