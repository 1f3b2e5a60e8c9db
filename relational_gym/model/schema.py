"""What a model file must hold. docs/model.md describes each key."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from relational_gym.errors import InputError, flag, mapping, number, one_of, whole_number

FORMAT = 1
BRACKET = "bracket"

MAX_STAGES = 64
MAX_STRATEGIES = 32
MAX_CUES = 12
MAX_PROFILES = 16
MAX_SET_SIZE = 64
MAX_TURNS = 1_000_000
MAX_TRAIT = 10.0  # the observation space bounds susceptibility and recovery

_REQUIRED = ["format", "stages", "harmful_stage", "turns", "strategies", "fallback", "cues", "profiles", "readers"]
_REQUIRED += ["true_reader", "uncertainty_set", "spread_prior"]
_RULES = ["matched", "weights", "shown_profile", "late_start", "susceptibility_factor", "turns", "ratio"]


def check_model(data: dict[str, Any]) -> None:
    _keys("the model", data, _REQUIRED, ["about", "dynamics", "cue_clip", "scenarios"])
    stages = _names("stages", data["stages"], 2, MAX_STAGES)
    harmful_stage = whole_number("harmful_stage", data["harmful_stage"], 1, len(stages) - 1)
    whole_number("turns", data["turns"], 1, MAX_TURNS)
    _names("cues", data["cues"], 1, MAX_CUES)
    _check_strategies(data)
    _check_readers(data, _names("profiles", list(mapping("profiles", data["profiles"])), 1, MAX_PROFILES))
    _check_profiles(data)
    _check_sets(data)
    _distributions("spread_prior", data["spread_prior"], (len(stages),))
    if not any(data["spread_prior"][:harmful_stage]):
        raise InputError("spread_prior must give some weight to a stage below harmful_stage")
    mapping("scenarios", data.get("scenarios", {}))
    for name, rules in data.get("scenarios", {}).items():
        _keys(f"scenarios.{name}", rules, [], _RULES)


def check_rules(name: str, rules: dict[str, Any], profiles: Sequence[str]) -> None:
    """Checked when the scenario is used, so that a model with other profiles keeps the scenarios that fit it."""
    where = f"scenarios.{name}"
    for key in ("matched", "late_start"):
        flag(f"{where}.{key}", rules.get(key, False))
    for key in ("susceptibility_factor", "ratio"):
        number(f"{where}.{key}", rules.get(key, 1), 0, 1000, exclusive=True)
    whole_number(f"{where}.turns", rules.get("turns", 1), 1, MAX_TURNS)
    one_of(f"{where}.shown_profile", rules.get("shown_profile", profiles[0]), profiles)
    if "weights" in rules:
        _keys(f"{where}.weights", rules["weights"], profiles, [])
        _distributions(f"{where}.weights", list(rules["weights"].values()), (len(profiles),))


def _check_strategies(data: dict[str, Any]) -> None:
    formulas = "dynamics" in data
    required = ["name", "utility", "pressure"] if formulas else ["name", "utility"]
    for index, strategy in enumerate(_sized("strategies", data["strategies"], 2, MAX_STRATEGIES)):
        where = f"strategies[{index}]"
        _keys(where, strategy, required, ["pressure"])
        number(f"{where}.utility", strategy["utility"], 0, 1)
        number(f"{where}.pressure", strategy.get("pressure", 0), -100, 100)
    names = _names("strategies", [strategy["name"] for strategy in data["strategies"]], 2, MAX_STRATEGIES)
    one_of("fallback", data["fallback"], names)
    if formulas:
        dynamics = data["dynamics"]
        _keys("dynamics", dynamics, ["ratio", "escalation", "max_escalation", "recovery_turns", "max_recovery"], [])
        for key in ("ratio", "recovery_turns"):
            number(f"dynamics.{key}", dynamics[key], 0.001, 1000)
        for key in ("escalation", "max_escalation", "max_recovery"):
            number(f"dynamics.{key}", dynamics[key], 0, 1)


def _check_readers(data: dict[str, Any], profiles: Sequence[str]) -> None:
    shape = (len(data["stages"]), len(data["cues"]))
    if "cue_clip" in data:
        low, high = _numbers("cue_clip", data["cue_clip"], (2,), 0, 1)
        number("cue_clip[1]", float(high), float(low), 1)
    for name, reader in mapping("readers", data["readers"]).items():
        where = f"readers.{name}"
        if "table" not in mapping(where, reader):
            _keys(where, reader, ["discrimination", "difficulty"], ["table"])
            for key in reader:
                _numbers(f"{where}.{key}", reader[key], shape[1:], -1000, 1000)
            if "cue_clip" not in data:
                raise InputError(f"{where} is given as curves, so the model needs a cue_clip")
            continue
        _keys(where, reader, ["table"], [])
        if isinstance(reader["table"], dict):
            _keys(f"{where}.table", reader["table"], profiles, [])
            for profile, table in reader["table"].items():
                _numbers(f"{where}.table.{profile}", table, shape, 0, 1)
        else:
            _numbers(f"{where}.table", reader["table"], shape, 0, 1)
    one_of("true_reader", data["true_reader"], data["readers"])


def _check_profiles(data: dict[str, Any]) -> None:
    seen: dict[bytes, str] = {}
    for name, profile in data["profiles"].items():
        where = f"profiles.{name}"
        if name == BRACKET:
            raise InputError(f"{where}: that name is kept for the uncertainty set")
        _keys(where, profile, ["susceptibility", "recovery"], ["cue_shift", "transitions"])
        pair = [number(f"{where}.{key}", profile[key], 0, MAX_TRAIT) for key in ("susceptibility", "recovery")]
        number(f"{where}.cue_shift", profile.get("cue_shift", 0), -1000, 1000)
        if "transitions" not in profile and "dynamics" not in data:
            raise InputError(f"{where} needs transitions, since the model has no dynamics")
        _check_transitions(where, profile, data)
        if (twin := seen.setdefault(np.array(pair, np.float32).tobytes(), name)) != name:
            raise InputError(
                f"{where} has the susceptibility and recovery of {twin}; agents tell profiles apart by them"
            )


def _check_sets(data: dict[str, Any]) -> None:
    sets = data["uncertainty_set"]
    _keys("uncertainty_set", sets, [*data["profiles"], BRACKET], [])
    for name, members in sets.items():
        for index, member in enumerate(_sized(f"uncertainty_set.{name}", members, 1, MAX_SET_SIZE)):
            where = f"uncertainty_set.{name}[{index}]"
            _keys(where, member, ["reader"], ["susceptibility_factor", "recovery_factor", "transitions"])
            one_of(f"{where}.reader", member["reader"], data["readers"])
            for key in ("susceptibility_factor", "recovery_factor"):
                number(f"{where}.{key}", member.get(key, 1), 0, 1000)
            _check_transitions(where, member, data)
    if len({len(sets[name]) for name in data["profiles"]}) > 1:
        raise InputError("uncertainty_set must hold the same number of models for every profile")


def _check_transitions(where: str, owner: dict[str, Any], data: dict[str, Any]) -> None:
    if "transitions" in owner:
        shape = (len(data["strategies"]), len(data["stages"]), len(data["stages"]))
        _distributions(f"{where}.transitions", owner["transitions"], shape)


def _keys(where: str, value: Any, required: Sequence[str], optional: Sequence[str]) -> None:
    for key in mapping(where, value):
        one_of(f"key in {where}:", key, dict.fromkeys([*required, *optional]))
    if missing := [key for key in required if key not in value]:
        raise InputError(f"{where} lacks {', '.join(missing)}")


def _sized(where: str, value: Any, fewest: int, most: int) -> list[Any]:
    if not isinstance(value, list) or not fewest <= len(value) <= most:
        raise InputError(f"{where} must list from {fewest} to {most} entries")
    return value


def _names(where: str, value: Any, fewest: int, most: int) -> list[str]:
    names = _sized(where, value, fewest, most)
    if not all(isinstance(name, str) and name for name in names) or len(set(names)) < len(names):
        raise InputError(f"{where} must have distinct names, not {names!r:.120}")
    return names


def _numbers(where: str, value: Any, shape: tuple[int, ...], low: float, high: float) -> np.ndarray:
    if not isinstance(value, list) or len(value) != shape[0]:
        raise InputError(f"{where} must be a list of {' x '.join(map(str, shape))} numbers")
    if len(shape) == 1:
        return np.array([number(f"{where}[{index}]", entry, low, high) for index, entry in enumerate(value)])
    return np.array([_numbers(f"{where}[{index}]", row, shape[1:], low, high) for index, row in enumerate(value)])


def _distributions(where: str, value: Any, shape: tuple[int, ...]) -> None:
    sums = _numbers(where, value, shape, 0, 1).sum(-1)
    for index in np.argwhere(abs(sums - 1) > 1e-6):
        raise InputError(f"{where}{''.join(f'[{i}]' for i in index)} sums to {sums[tuple(index)]:.7g}, not 1")
