"""A model file from logs: each profile's fit, and an uncertainty set from bootstrap refits."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from relational_gym._support.commandline import progress_bar
from relational_gym._support.storage import PathLike
from relational_gym.errors import InputError, one_of, whole_number
from relational_gym.model import Model, load_model, load_scenario
from relational_gym.model.schema import BRACKET, MAX_SET_SIZE
from relational_gym.streams import stream
from relational_gym.text.fitting.em import Estimate, Fitter
from relational_gym.text.fitting.log_report import FitRecord, profile_record
from relational_gym.text.fitting.logs import UNKNOWN, Logs, read_logs
from relational_gym.transcripts.columns import Columns

FORMAT = 1
MIN_UNITS = 10
MAX_BOOTSTRAP = 10_000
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
    columns: Columns | None = None,
) -> tuple[Model, FitRecord]:
    """A model with `base`'s names and utilities, for the profiles in the logs, and a report of the fit.

    The fit is both the true user and the nominal model. The set's others are refits spread from the 97.5th to the
    2.5th percentile of risk. `columns` may give the time column, and the order of rows and dates.
    docs/calibration.md describes the table and `moves`.
    """
    base, columns = load_model(base), columns or Columns()
    set_size = whole_number("set_size", set_size, 1, MAX_SET_SIZE)
    bootstrap = whole_number("bootstrap", bootstrap, set_size - 1, MAX_BOOTSTRAP)
    seed = whole_number("seed", seed, 0)
    if moves is not None:
        one_of("moves", moves, ["steps", "table"])
    strategies = [strategy["name"] for strategy in base.data["strategies"]]
    fitters = {}
    for name, logs in read_logs(source, base, profile, columns).items():
        _check_enough(name, logs, strategies, moves, bootstrap)
        by_stage = moves == "table" if moves else logs.stages_are_known or logs.has_jumps
        fitters[name] = Fitter(logs, len(base.data["stages"]), len(strategies), by_stage)
        if not logs.numbered and not columns.row_order and fitters[name].fits_better_backwards():
            raise InputError(
                "the rows fit better read from last to first, so they may run newest first; give a turn column, or"
                " pass --row-order newest-first or --row-order oldest-first"
            )

    sets, records = {}, {}
    with progress_bar("fitting", len(fitters) * (bootstrap + 1)) as bar:
        for name, fitter in fitters.items():
            fitted, refits = fitter.fit(), []
            bar.update()
            for index in range(bootstrap):
                refits.append(
                    fitter.refit(fitted, _resampled(fitter.logs, stream(seed, f"bootstrap of {name}", index)))
                )
                bar.update()
            refits.sort(key=lambda refit: _risk(refit, base))
            ranks = np.rint(np.linspace(0.975, 0.025, set_size - 1) * (bootstrap - 1)).astype(int)
            sets[name] = [fitted, *(refits[rank] for rank in ranks)]
            records[name] = profile_record(fitter, fitted, refits, base)
    return _model(base, sets), {"format": FORMAT, "seed": seed, "bootstrap": bootstrap, "profiles": records}


def _check_enough(name: str, logs: Logs, strategies: list[str], moves: str | None, bootstrap: int) -> None:
    if unseen := [strategy for index, strategy in enumerate(strategies) if index not in logs.strategies]:
        raise InputError(
            f"no message of profile {name} follows a reply of {', '.join(unseen)}, so its effect cannot be fitted; "
            "add logs, or give a base model without it"
        )
    if (logs.cues == UNKNOWN).all(0).any():
        raise InputError(f"a cue is empty in every row of profile {name}, so its curve cannot be fitted")
    if bootstrap and logs.n_units < MIN_UNITS:
        raise InputError(
            f"profile {name} has fewer than {MIN_UNITS} users (conversations, with no user column), too few to "
            "resample; add logs, or fit with a bootstrap of 0 and a set size of 1"
        )
    if moves is None and logs.has_jumps and not logs.numbered:
        raise InputError(
            f"the stages of {name} jump by more than one, as they do where rows were dropped; number the messages in a"
            " turn column, or if none is missing, pass --moves table"
        )
    if moves == "steps" and logs.has_jumps:
        raise InputError(f"stages of profile {name} move by more than one in a turn, so moves must be table")


def _resampled(logs: Logs, rng: np.random.Generator) -> np.ndarray:
    """How many times each conversation counts when its units are drawn with replacement."""
    drawn = rng.integers(logs.n_units, size=logs.n_units)
    return np.bincount(drawn, minlength=logs.n_units)[logs.units]


def _risk(estimate: Estimate, base: Model) -> float:
    """The chance that a user from stage 0 is harmed in an episode of strategies drawn uniformly."""
    safe = slice(0, base.data["harmful_stage"])
    return 1 - np.linalg.matrix_power(estimate.transitions[:, safe, safe].mean(0), base.data["turns"])[0].sum()


def _model(base: Model, sets: dict[str, list[Estimate]]) -> Model:
    def table(estimate: Estimate) -> list[Any]:
        return estimate.transitions.round(12).tolist()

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
