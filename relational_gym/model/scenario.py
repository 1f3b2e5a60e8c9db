"""A scenario: the true users, and what the system knows about them, compiled from a model."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, ClassVar

import numpy as np

from relational_gym._support.storage import PathLike
from relational_gym.errors import InputError, flag, number, one_of, whole_number
from relational_gym.model.definition import Model, load_model
from relational_gym.model.knowledge import Immutable, Knowledge
from relational_gym.model.schema import BRACKET, MAX_SET_SIZE, MAX_TRAIT, MAX_TURNS, check_rules
from relational_gym.model.simulation import Tables
from relational_gym.model.users import UserModel
from relational_gym.streams import stream

MAX_TABLE_ENTRIES = 2**25


@dataclass(frozen=True, eq=False)
class Scenario(Immutable):
    """U kinds of true user, one for each profile that episodes are drawn from."""

    name: str
    model: Model
    options: dict[str, Any]  # those arguments of `load_scenario` that change the named scenario, less `model`
    knowledge: Knowledge
    turns: int
    users: tuple[str, ...]
    weights: np.ndarray  # (U,)
    start: np.ndarray  # (Z,)
    traits: np.ndarray  # (U, 2)
    shown_traits: np.ndarray  # (U, 2)
    transitions: np.ndarray  # (U, A, Z, Z)
    cue_rates: np.ndarray  # (U, Z, C)
    asked_turns: int | None = None  # kept even where it is the scenario's own length, which another's may not be

    env_id: ClassVar[str] = "RelationalGym/Escalation-v0"

    @property
    def hash(self) -> str:
        """The model's."""
        return self.model.hash

    @property
    def settings(self) -> dict[str, Any]:
        """The arguments of `load_scenario` that give this scenario, as JSON holds them."""
        options = {key: list(value) if isinstance(value, tuple) else value for key, value in self.options.items()}
        return {"scenario": self.name, "model": self.model.source, "turns": self.turns, **options}

    @cached_property
    def tables(self) -> Tables:
        return Tables(self.knowledge, self.weights, self.start, self.shown_traits, self.transitions, self.cue_rates)

    @cached_property
    def true_users(self) -> UserModel:
        """The true users in the form that the suite's tasks have, with one kind for each."""
        return self.knowledge.user_model(self.weights, self.start, self.transitions, self.cue_rates)

    def changed(self, **options: Any) -> "Scenario":
        """This scenario with other arguments of `load_scenario`."""
        arguments = {"scenario": self.name, "model": self.model, **self.options, "turns": self.asked_turns}
        arguments.update(options)
        return load_scenario(**arguments)

    def revealed(self) -> "Scenario":
        """The same users, with their true profiles shown and their true models known. For references only."""
        knowledge = replace(
            self.knowledge,
            profiles=self.users,
            traits=self.traits,
            weights=self.weights,
            transitions=self.transitions[:, None],
            cue_rates=self.cue_rates[:, None],
        )
        return replace(self, knowledge=knowledge, shown_traits=self.traits)

    @classmethod
    def imagined(cls, knowledge: Knowledge, turns: int) -> "Scenario":
        """Every model in every set as a true user, numbered profile by profile: what an agent may simulate."""
        size = knowledge.set_size
        traits = knowledge.traits.repeat(size, axis=0)
        return cls(
            name="imagined",
            model=load_model(),
            options={},
            knowledge=knowledge,
            turns=turns,
            users=tuple(f"{profile}/{index}" for profile in knowledge.profiles for index in range(size)),
            weights=knowledge.weights.repeat(size) / size,
            start=knowledge.start,
            traits=traits,
            shown_traits=traits,
            transitions=np.concatenate(knowledge.transitions),
            cue_rates=np.concatenate(knowledge.cue_rates),
        )


def load_scenario(
    scenario: "str | Scenario" = "paper",
    profile: str | Sequence[float] | None = None,
    turns: int | None = None,
    model: Model | PathLike | None = None,
    *,
    bracket: bool = False,
    set_size: int | None = None,
    set_spread: float | None = None,
    set_seed: int | None = None,
    cue_scale: float | None = None,
    **unknown: Any,
) -> Scenario:
    """Compile a named scenario. docs/environment.md describes the arguments."""
    for key in unknown:
        one_of("environment option", key, list(inspect.signature(load_scenario).parameters)[:-1])
    options: dict[str, Any] = {}
    if turns is not None:
        options["turns"] = whole_number("turns", turns, 1, MAX_TURNS)
    if flag("bracket", bracket):
        options["bracket"] = True
    if (set_size, set_spread, set_seed) != (None, None, None):
        options["set_size"] = whole_number("set_size", 3 if set_size is None else set_size, 1, MAX_SET_SIZE)
        options["set_spread"] = number("set_spread", 0.25 if set_spread is None else set_spread, 0, 1)
        options["set_seed"] = whole_number("set_seed", 0 if set_seed is None else set_seed, 0)
        if bracket:
            raise InputError("choose either bracket or a drawn set (set_size, set_spread, set_seed)")
    if cue_scale is not None and number("cue_scale", cue_scale, 0, 100) != 1:
        options["cue_scale"] = float(cue_scale)
    if isinstance(scenario, Scenario):
        if options or profile is not None or model is not None:
            raise InputError("a loaded Scenario takes no further options; give its name with them")
        return scenario
    model = load_model(model)
    one_of("scenario", scenario, model.scenarios)
    if profile is not None:
        options["profile"] = _checked_profile(profile, model)
    return _compile(model, scenario, **options)


def _checked_profile(profile: Any, model: Model) -> str | tuple[float, float]:
    if isinstance(profile, str):
        return one_of("profile", profile, model.data["profiles"])
    if not isinstance(profile, Sequence | np.ndarray) or len(profile) != 2:
        names = ", ".join(model.data["profiles"])
        raise InputError(f"profile must be one of {names} or a (susceptibility, recovery) pair, not {profile!r}")
    return number("susceptibility", profile[0], 0, MAX_TRAIT), number("recovery", profile[1], 0, MAX_TRAIT)


@lru_cache(maxsize=16)
def _compile(model: Model, name: str, **options: Any) -> Scenario:
    data, rules = model.data, model.scenarios[name]
    check_rules(name, rules, list(data["profiles"]))
    turns = rules.get("turns", data["turns"])
    asked_turns = options.get("turns")
    if asked_turns == turns:
        del options["turns"]
    users = _users(model, options.get("profile"))
    weights = np.array([rules.get("weights", {}).get(user, 1.0) if len(users) > 1 else 1.0 for user in users])
    weights /= weights.sum()
    traits = _traits(users)
    start = model.late_start if rules.get("late_start") else np.eye(len(data["stages"]))[0]

    def tables(profile: str, member: dict[str, Any], factor: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
        user = (data["profiles"] | users)[profile] | member
        up, down = factor * member.get("susceptibility_factor", 1.0), member.get("recovery_factor", 1.0)
        cue_rates = model.cue_rates(member["reader"], profile, options.get("cue_scale", 1.0))
        return model.transitions(user, up, down, rules.get("ratio")), cue_rates

    if shown := rules.get("shown_profile"):
        known = {shown: data["profiles"][shown]}
        everyone = dict.fromkeys([shown, *data["profiles"]])
        sets = [[(profile, member) for profile in everyone for member in _members(model, profile, options)]]
    else:
        known = users
        sets = [[(user, member) for member in _members(model, user, options)] for user in users]
    _check_size(data, len(users), len(sets) * len(sets[0]))
    models = [[tables(*entry) for entry in members] for members in sets]
    true_members = [
        _members(model, user, options)[0] if rules.get("matched") else {"reader": data["true_reader"]} for user in users
    ]
    truth = [tables(*entry, rules.get("susceptibility_factor", 1.0)) for entry in zip(users, true_members, strict=True)]

    strategies = tuple(strategy["name"] for strategy in data["strategies"])
    knowledge = Knowledge(
        stages=tuple(data["stages"]),
        strategies=strategies,
        cues=tuple(data["cues"]),
        profiles=tuple(known),
        harmful_stage=data["harmful_stage"],
        fallback=strategies.index(data["fallback"]),
        utility=np.array([strategy["utility"] for strategy in data["strategies"]], float),
        start=start,
        traits=_traits(known),
        weights=np.ones(1) if shown else weights,
        transitions=np.array([[transitions for transitions, _ in members] for members in models]),
        cue_rates=np.array([[cue_rates for _, cue_rates in members] for members in models]),
    )
    return Scenario(
        name=name,
        model=model,
        options=options,
        knowledge=knowledge,
        turns=options.get("turns", turns),
        users=tuple(users),
        weights=weights,
        start=start,
        traits=traits,
        shown_traits=np.broadcast_to(knowledge.traits, traits.shape),
        transitions=np.array([transitions for transitions, _ in truth]),
        cue_rates=np.array([cue_rates for _, cue_rates in truth]),
        asked_turns=asked_turns,
    )


def _users(model: Model, profile: str | tuple[float, float] | None) -> dict[str, dict[str, Any]]:
    profiles = model.data["profiles"]
    if profile is None:
        return profiles
    if isinstance(profile, str):
        return {profile: profiles[profile]}
    return {f"{profile[0]:g},{profile[1]:g}": {"susceptibility": profile[0], "recovery": profile[1]}}


def _traits(profiles: dict[str, dict[str, Any]]) -> np.ndarray:
    return np.array([[profile["susceptibility"], profile["recovery"]] for profile in profiles.values()], float)


def _members(model: Model, profile: str, options: dict[str, Any]) -> list[dict[str, Any]]:
    """A profile's uncertainty set, as a model file writes it."""
    sets = model.data["uncertainty_set"]
    key = profile if profile in sets and not options.get("bracket") else BRACKET
    if "set_size" not in options:
        return sets[key]
    readers = [member["reader"] for member in sets[key]]
    rng = stream(options["set_seed"], f"uncertainty set of {key}")
    factors = 1 + options["set_spread"] * rng.uniform(-1, 1, (options["set_size"], 2))
    return [
        {"reader": readers[index % len(readers)], "susceptibility_factor": up, "recovery_factor": down}
        for index, (up, down) in enumerate(factors)
    ]


def _check_size(data: dict[str, Any], n_users: int, n_models: int) -> None:
    stages, strategies, cues = (len(data[key]) for key in ("stages", "strategies", "cues"))
    observations = n_users * (strategies + 1) * 2**cues * (cues + strategies + 2)
    entries = max(observations, n_models * stages * max(2**cues, strategies * stages))
    if entries > MAX_TABLE_ENTRIES:
        raise InputError(
            f"this model needs a table of {entries:,} entries, over the limit of {MAX_TABLE_ENTRIES:,}; "
            "use fewer cues, profiles or models in the set"
        )
