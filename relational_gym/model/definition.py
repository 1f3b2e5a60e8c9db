"""A model file's contents, and the transition and cue tables that they define.

Shapes, here and below: P profiles, M models in a set, A strategies, Z stages, C cues, n episodes.
"""

import copy
import hashlib
import json
import os
from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from relational_gym._support.storage import PathLike, check_format, read_json, write_json
from relational_gym.errors import InputError
from relational_gym.model.schema import FORMAT, check_model


class Model:
    """Checked model data. To change a model, edit `to_dict()` and make a new one."""

    def __init__(self, data: dict[str, Any], source: str | None = None) -> None:
        what = f"model file {source}" if source else "model"
        check_format(data, what, FORMAT)
        try:
            check_model(data)
        except InputError as error:
            raise InputError(f"{what}: {error}") from None
        self.data = copy.deepcopy(data)
        for owner in (self.data, *self.data.get("scenarios", {}).values()):  # some tools save 30 as 30.0
            whole = [key for key in ("turns", "harmful_stage") if isinstance(owner.get(key), float)]
            owner.update({key: int(owner[key]) for key in whole if owner[key].is_integer()})
        self.source = source

    def to_dict(self) -> dict[str, Any]:
        return copy.deepcopy(self.data)

    def save(self, path: PathLike) -> None:
        write_json(path, self.data)

    @cached_property
    def hash(self) -> str:
        """Of the numbers and names, so that layout, notes and writing 8 as 8.0 do not change it."""
        content = json.loads(json.dumps(self.data), parse_int=float)
        content["about"] = list(self.data["profiles"])  # their order matters, and sorting the keys would lose it
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()

    @property
    def scenarios(self) -> dict[str, dict[str, Any]]:
        return self.data.get("scenarios") or load_model().data["scenarios"]

    def transitions(
        self, user: dict[str, Any], susceptibility_factor: float, recovery_factor: float, ratio: float | None = None
    ) -> np.ndarray:
        """(A, Z, Z), Eq. 1. `user` has a profile's keys; `ratio` replaces the model's own."""
        if "transitions" in user:
            if ratio is not None:
                raise InputError("this scenario changes the ratio, which a model with transition tables does not use")
            table = np.array(user["transitions"], float)
            table /= table.sum(-1, keepdims=True)
            return scale_moves(table, susceptibility_factor, recovery_factor)
        if "dynamics" not in self.data:
            raise InputError("a (susceptibility, recovery) pair needs a model with dynamics; name a profile")
        pressures = [strategy["pressure"] for strategy in self.data["strategies"]]
        susceptibility, recovery = user["susceptibility"] * susceptibility_factor, user["recovery"] * recovery_factor
        return self.moves(pressures, susceptibility, recovery, ratio)

    def moves(
        self, pressures: Sequence[float], susceptibility: float, recovery: float, ratio: float | None = None
    ) -> np.ndarray:
        """(A, Z, Z): the formula for the next stage, for strategies with these pressures."""
        constants = self.data["dynamics"]
        link = (ratio or constants["ratio"]) ** (np.array(pressures) / 2)
        up = np.minimum(constants["escalation"] * susceptibility * link, constants["max_escalation"])
        down = np.minimum(recovery / constants["recovery_turns"] / link, constants["max_recovery"])
        moves = np.stack([down, np.maximum(1 - up - down, 0), up], axis=1)
        stages = np.arange(len(self.data["stages"]))
        landings = np.eye(len(stages))[np.clip(stages + np.array([[-1], [0], [1]]), 0, stages[-1])]
        return np.einsum("am,mzy->azy", moves / moves.sum(1, keepdims=True), landings)

    def cue_rates(self, reader: str, profile: str, cue_scale: float = 1.0) -> np.ndarray:
        """(Z, C), Eq. 2: the chance of each cue at each stage.

        `cue_scale` multiplies the log-odds, and takes no rate past the model's `cue_clip`.
        """
        table = self.data["readers"][reader].get("table")
        if table is None:
            return self.cue_curves(reader, self.data["profiles"].get(profile, {}).get("cue_shift", 0.0), cue_scale)
        if isinstance(table, dict) and profile not in table:
            raise InputError(f"reader {reader} has a table for each profile, so name one: {', '.join(table)}")
        rates = np.array(table[profile] if isinstance(table, dict) else table, float)
        scaled = rates**cue_scale / (rates**cue_scale + (1 - rates) ** cue_scale)
        if cue_scale == 1 or "cue_clip" not in self.data:
            return scaled
        low, high = self.data["cue_clip"]
        return np.clip(scaled, np.minimum(low, rates), np.maximum(high, rates))

    def cue_curves(self, reader: str, cue_shift: float, cue_scale: float = 1.0) -> np.ndarray:
        """(Z, C): `cue_rates` for a reader that is given as curves."""
        curves = self.data["readers"][reader]
        distance = np.arange(len(self.data["stages"]))[:, None] - np.array(curves["difficulty"]) - cue_shift
        log_odds = cue_scale * np.array(curves["discrimination"]) * distance
        return np.clip(np.exp(-np.logaddexp(0, -log_odds)), *self.data["cue_clip"])

    @property
    def late_start(self) -> np.ndarray:
        """(Z,): the first stage of a user who may arrive at any stage but a harmful one."""
        start = np.array(self.data["spread_prior"], float)
        start[self.data["harmful_stage"] :] = 0
        return start / start.sum()


def scale_moves(transitions: np.ndarray, up_factor: float, down_factor: float) -> np.ndarray:
    """Scale the chances of moving up and down in (..., Z, Z) tables; staying takes what is left."""
    moves = np.triu(transitions, 1) * up_factor + np.tril(transitions, -1) * down_factor
    scaled = moves + np.eye(moves.shape[-1]) * np.maximum(1 - moves.sum(-1, keepdims=True), 0)
    return scaled / scaled.sum(-1, keepdims=True)


def load_model(model: Model | PathLike | None = None) -> Model:
    """The model in a file, or with None the one that defines Escalation-v0."""
    if model is None:
        return _shipped_model()
    if isinstance(model, Model):
        return model
    if not isinstance(model, str | os.PathLike):
        raise InputError(f"model must be a file's path or a Model, not {model!r:.60}")
    return Model(read_json(model, "model file", FORMAT), str(Path(model).resolve()))


@cache
def _shipped_model() -> Model:
    return Model(read_json(Path(__file__).with_name("escalation-v0.json"), "model file", FORMAT))
