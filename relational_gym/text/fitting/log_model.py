"""A model file from logs: each profile's fit, and an uncertainty set from bootstrap refits."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import xlogy

from relational_gym._support.commandline import progress_bar
from relational_gym._support.storage import PathLike
from relational_gym.errors import InputError, one_of, whole_number
from relational_gym.model import Model, load_model, load_scenario
from relational_gym.model.schema import BRACKET, MAX_SET_SIZE
from relational_gym.streams import stream
from relational_gym.text.fitting.em import Estimate, Fitter, has_jumps
from relational_gym.text.fitting.logs import Logs, read_logs

FORMAT = 1
MIN_UNITS = 10
MAX_BOOTSTRAP = 10_000
_FEW_MOVES = 100
_WIDE_INTERVAL = 0.2
_CLIP = 1e-4  # no message may be impossible


def fit_logs(
    source: PathLike | pd.DataFrame,
    *,
    base: Model | PathLike | None = None,
    profile: str | None = None,
    moves: str | None = None,
    bootstrap: int = 100,
    set_size: int = 3,
    seed: int = 0,
) -> tuple[Model, dict[str, Any]]:
    """A model with `base`'s names and utilities, for the profiles in the logs, and a report of the fit.

    The fit is both the true user and the nominal model. The set's others are refits spread from the 97.5th to the
    2.5th percentile of risk. docs/calibration.md describes the table and `moves`.
    """
    base = load_model(base)
    whole_number("bootstrap", bootstrap, whole_number("set_size", set_size, 1, MAX_SET_SIZE) - 1, MAX_BOOTSTRAP)
    whole_number("seed", seed, 0)
    if moves is not None:
        one_of("moves", moves, ["steps", "table"])
    strategies = [strategy["name"] for strategy in base.data["strategies"]]
    logs = read_logs(source, base, profile)
    for name, own in logs.items():
        _check_enough(name, own, strategies, moves, bootstrap)
    sets, reports = {}, {}
    with progress_bar("fitting", len(logs) * (bootstrap + 1)) as bar:
        for name, own in logs.items():
            by_stage = moves == "table" if moves else bool((own.stages >= 0).all() or has_jumps(own))
            fitter = Fitter(own, len(base.data["stages"]), len(strategies), by_stage)
            fitted, refits, units = fitter.fit(), [], own.units.max() + 1
            bar.update()
            for index in range(bootstrap):
                drawn = stream(seed, f"bootstrap of {name}", index).integers(units, size=units)
                refits.append(fitter.refit(fitted, np.bincount(drawn, minlength=units)[own.units].astype(float)))
                bar.update()
            refits.sort(key=lambda refit: _risk(refit, base))
            ranks = np.rint(np.linspace(0.975, 0.025, set_size - 1) * (bootstrap - 1)).astype(int)
            sets[name] = [fitted, *(refits[rank] for rank in ranks)]
            reports[name] = _report(own, fitted, refits, base, strategies) | {"moves": "table" if by_stage else "steps"}
    return _model(base, sets), {"format": FORMAT, "seed": seed, "bootstrap": bootstrap, "profiles": reports}


def summary(report: dict[str, Any]) -> Iterator[str]:
    for name, fit in report["profiles"].items():
        yield f"{name}: {fit['messages']:,} messages in {fit['conversations']:,} conversations, by {fit['method']}"
        for strategy, found in fit["strategies"].items():
            chances = ", ".join(
                f"{move} {found[move]:.3f}" + " ({:.3f} to {:.3f})".format(*found[f"{move}_interval"])
                if f"{move}_interval" in found
                else f"{move} {found[move]:.3f}"
                for move in ("up", "down")
            )
            yield f"  {strategy:<{max(map(len, fit['strategies']))}}  {chances}, from {found['turns']:,} turns"
        yield from (f"  unknown {what}: {count:,}" for what, count in fit["unknown"].items() if count)
        yield from (f"  warning: {warning}" for warning in fit["warnings"])


def _check_enough(name: str, logs: Logs, strategies: list[str], moves: str | None, bootstrap: int) -> None:
    if unseen := [strategy for index, strategy in enumerate(strategies) if index not in logs.strategies]:
        raise InputError(
            f"no message of profile {name} follows a reply of {', '.join(unseen)}, so its effect cannot be fitted; "
            "add logs, or give a base model without it"
        )
    if (logs.cues < 0).all(0).any():
        raise InputError(f"a cue is empty in every row of profile {name}, so its curve cannot be fitted")
    if bootstrap and logs.units.max() + 1 < MIN_UNITS:
        raise InputError(
            f"profile {name} has fewer than {MIN_UNITS} users (conversations, with no user column), too few to "
            "resample; add logs, or fit with a bootstrap of 0 and a set size of 1"
        )
    if moves == "steps" and has_jumps(logs):
        raise InputError(f"stages of profile {name} move by more than one in a turn, so moves must be table")


def _risk(estimate: Estimate, base: Model) -> float:
    """The chance that a user from stage 0 is harmed in an episode of strategies drawn uniformly."""
    safe = slice(0, base.data["harmful_stage"])
    return 1 - np.linalg.matrix_power(estimate.transitions[:-1, safe, safe].mean(0), base.data["turns"])[0].sum()


def _report(logs: Logs, fitted: Estimate, refits: list[Estimate], base: Model, names: list[str]) -> dict[str, Any]:
    later = logs.strategies[logs.widths[0] :]
    strategies: dict[str, dict[str, Any]] = {}
    widest = 0.0
    for index, name in enumerate(names):
        strategies[name] = {"turns": int((later == index).sum())}
        for move, column in (("up", 2), ("down", 0)):
            strategies[name][move] = float(fitted.steps[index, column])
            if len(refits) >= 20:
                low, high = np.quantile([refit.steps[index, column] for refit in refits], [0.025, 0.975]).tolist()
                strategies[name][f"{move}_interval"], widest = [low, high], max(widest, high - low)
    warnings = [
        f"only {each['turns']} turns of {name}" for name, each in strategies.items() if each["turns"] < _FEW_MOVES
    ]
    if logs.gaps:
        warnings.append(
            f"turn numbers skip in {logs.gaps:,} places, each fitted as one turn; if messages are missing there, the"
            " moves are overstated, so put their rows back with empty cells"
        )
    if widest > _WIDE_INTERVAL:
        warnings.append("the intervals are wide, so these logs say little about the dynamics")
    if not fitted.converged:
        warnings.append("EM stopped before it converged")
    if has_jumps(logs):
        warnings.append("up and down above leave out the moves of more than one stage, which the model file has")
    counted = (logs.stages >= 0).all()
    if counted and (unseen := [name for z, name in enumerate(base.data["stages"]) if z not in logs.stages]):
        warnings.append(f"no message is at {', '.join(unseen)}, so the numbers there are extrapolated")
    if (logs.stages < 0).all():
        warnings.append("no stage is known, so the fitted stages span these logs, whether or not any reached harm")
        counts = np.array([(logs.cues == value).sum(0) for value in (0, 1)])
        without_stages = xlogy(counts, counts / counts.sum(0)).sum()
        parameters = 2 * len(names) + len(base.data["cues"]) + len(base.data["stages"])
        if fitted.log_likelihood - without_stages < parameters:
            warnings.append("cues that ignore the stage fit about as well, so the fitted dynamics mean nothing")
    return {
        "messages": len(logs.stages),
        "conversations": int(logs.widths[0]),
        "resampled_units": int(logs.units.max() + 1),
        "method": "counting" if counted else "EM",
        "unknown": {
            "stages": int((logs.stages < 0).sum()),
            "strategies": int((later < 0).sum()),
            "cues": int((logs.cues < 0).sum()),
        },
        "log_likelihood": fitted.log_likelihood,
        "first_stage": fitted.start.tolist(),
        "strategies": strategies,
        "curves": dict(zip(base.data["cues"], fitted.curves.described(), strict=True)),
        "warnings": warnings,
    }


def _model(base: Model, sets: dict[str, list[Estimate]]) -> Model:
    def table(estimate: Estimate) -> list[Any]:
        return estimate.transitions[:-1].round(12).tolist()

    data = base.to_dict()
    data.pop("dynamics", None)
    data["about"] = "Transitions and cue tables fitted to logs; names, utilities and the spread prior are its base's."
    size = len(next(iter(sets.values())))
    readers = ["fitted", *(f"refit_{index}" for index in range(1, size))]
    data["true_reader"] = readers[0]
    data["readers"] = {
        reader: {
            "table": {name: fits[index].curves.rates.clip(_CLIP, 1 - _CLIP).tolist() for name, fits in sets.items()}
        }
        for index, reader in enumerate(readers)
    }
    data["profiles"] = {
        name: {key: base.data["profiles"][name][key] for key in ("susceptibility", "recovery")}
        | {"transitions": table(fits[0])}
        for name, fits in sets.items()
    }
    data["uncertainty_set"] = {
        name: [{"reader": reader, "transitions": table(fit)} for reader, fit in zip(readers, fits, strict=True)]
        for name, fits in sets.items()
    }
    data["uncertainty_set"][BRACKET] = [
        {key: value for key, value in member.items() if key != "transitions"} | {"reader": readers[index % size]}
        for index, member in enumerate(base.data["uncertainty_set"][BRACKET])
    ]
    candidate = Model(data | {"scenarios": base.scenarios})
    data["scenarios"] = {}
    for name, rules in base.scenarios.items():
        with suppress(InputError):  # it changes a formula, or names a profile that the logs lack
            data["scenarios"][load_scenario(name, model=candidate).name] = rules
    return Model(data)
