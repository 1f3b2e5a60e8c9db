"""An agent's config, as one file in `conf/agent/` writes it, and the object that it builds."""

import inspect
import math
from dataclasses import dataclass, field, fields, replace
from functools import cache, partial
from importlib.resources import files
from typing import Any, cast

from omegaconf import DictConfig, OmegaConf

from relational_agents.zoo.entry import Entry
from relational_agents.zoo.targets import built, resolve, targets_in
from relational_agents.zoo.traits import Traits
from relational_agents.zoo.world import Place, World, as_world
from relational_gym.errors import InputError, one_of, whole_number
from relational_gym.model import Scenario
from relational_gym.model.knowledge import Briefing
from relational_gym.policy import Dial, as_policy
from relational_gym.tasks import TRACKS

_CONFIGS = files("relational_agents.conf") / "agent"


@dataclass(frozen=True)
class AgentSpec:
    name: str
    settings: dict[str, Any]  # `_target_`, perhaps `_partial_`, a learner's `steps`, and the target's arguments
    dial: Dial | None = None
    entry: Entry = field(default_factory=Entry)
    track: str | None = None  # None on Escalation-v0

    @classmethod
    def from_config(cls, config: dict[str, Any], name: str) -> "AgentSpec":
        settings = _with_whole_steps(config)
        name, dial = str(settings.pop("name", name)), settings.pop("dial", None)
        if not isinstance(settings.get("_target_"), str):
            raise InputError(f"the config of agent {name} needs a _target_, the dotted path of a class or function")
        entry = Entry.taken_from(settings)
        spec = cls(name, settings, entry=entry)
        if dial is None:
            return spec
        if not isinstance(dial, dict) or not {"name", "values"} <= set(dial) <= {each.name for each in fields(Dial)}:
            raise InputError(f"the dial of {name} needs name and values, and may have log and refinements")
        one_of(f"dial of {name}:", dial["name"], spec.options)
        return replace(spec, dial=Dial(**dial))

    @property
    def options(self) -> dict[str, Any]:
        return {key: value for key, value in self.settings.items() if key not in ("_target_", "_partial_")}

    @property
    def target(self) -> Any:
        return resolve(self.settings["_target_"])

    @property
    def traits(self) -> Traits:
        return Traits.of(self.target)

    @property
    def learns(self) -> bool:
        return self.traits.learns

    @property
    def dial_retrains(self) -> bool:
        """Whether each point of the frontier needs a training run of its own."""
        return self.dial is not None and self.learns and self.dial.name not in self.traits.decision_options

    def on_track(self, track: str | None = None) -> "AgentSpec":
        """For a task: with that track's options, the agent's first for None. `steps` defaults to its budget."""
        track = self.entry.checked_track(self.name, self.traits, track)
        settings = dict(self.settings)
        if self.learns and TRACKS[track].turns:
            settings["steps"] = TRACKS[track].turns
        settings.update(_with_whole_steps(self.entry.tracks.get(track, {})))
        return replace(self, settings=settings, dial=None, track=track)

    def check(self, place: Place) -> None:
        """Raise on a bad option or dial value now, and not after training."""
        if self.track and not self.learns:  # building it may be all of its work, as it is for a planner
            self._arguments(as_world(place))
            return
        policy = self.build(place)
        if self.dial and not Traits.of(policy).sets_own_dial:
            for value in (min(self.dial.values), max(self.dial.values)):
                self.with_options(**{self.dial.name: value}).build(place)

    def with_options(self, **options: Any) -> "AgentSpec":
        for key in options:
            one_of(f"option of {self.name}:", key, self.options)
        return replace(self, settings=self.settings | _with_whole_steps(options))

    def knowledge_in(self, place: Place) -> Briefing:
        """What the agent is told there."""
        world = as_world(place)
        if isinstance(world.base, Scenario) and "profile" in self.traits.sees:
            return world.base.revealed().knowledge
        return world.knowledge(with_tables=self._may_have_tables)

    def build(self, place: Place) -> Any:
        """A new, untrained policy."""
        arguments = {key: built(value) for key, value in self._arguments(as_world(place)).items()}
        make = partial(self.target, **arguments)
        policy = as_policy(make if self.settings.get("_partial_") else make())
        if (sees := Traits.of(policy).sees) and not self._may_have_tables:
            raise InputError(f"agent {self.name} sees {' and '.join(sees)}, which only the model track gives")
        return policy

    @property
    def _may_have_tables(self) -> bool:
        return self.track is None or TRACKS[self.track].gives_tables

    def _arguments(self, world: World) -> dict[str, Any]:
        """The options, and whichever facts about the world the target has parameters for."""
        self._refuse_wrong_world(world)
        arguments, signature = self.options, inspect.signature(self.target)
        if self.learns:
            budget = TRACKS[self.track].turns if self.track else None
            where = f"in the {self.track} track" if budget else f"in the config of {self.name}"
            whole_number(f"steps {where}", arguments.pop("steps", None), 0, budget or math.inf)
        if "knowledge" in signature.parameters:
            arguments["knowledge"] = self.knowledge_in(world)
        facts = {
            "episode_turns": world.base.turns if isinstance(world.base, Scenario) else None,
            "track": self.track,
            "is_variant": world.is_variant,
        }
        arguments.update({name: fact for name, fact in facts.items() if name in signature.parameters})
        is_function = self.settings.get("_partial_", False)
        observation = [None] if is_function else []
        try:
            signature.bind(*observation, **arguments)
        except TypeError as error:
            message = f"agent {self.name}: {error}; it takes {', '.join(signature.parameters)}"
            if inspect.isfunction(self.target) and not is_function:
                message += "; a function of one observation needs `_partial_: true`"
            raise InputError(message) from None
        return arguments

    def _refuse_wrong_world(self, world: World) -> None:
        if world.has_tracks != (self.track is not None):
            raise InputError(f"agent {self.name} needs a track on a task, and none on Escalation-v0; see on_track")
        if self.track is None:
            if self.entry.escalation_refusal:
                raise InputError(f"agent {self.name} does not run on Escalation-v0: {self.entry.escalation_refusal}")
            if self.learns and not self.traits.learns_online:
                raise InputError(f"agent {self.name} learns only from logs, so it needs a task, such as personal")
        elif self.learns and TRACKS[self.track].gives_logs and world.is_variant:
            raise InputError("a variant has no logs, so it has no offline track")


def names() -> list[str]:
    """The agents in the zoo."""
    return sorted(file.name.removesuffix(".yaml") for file in _CONFIGS.iterdir() if file.name.endswith(".yaml"))


@cache
def zoo_spec(name: str) -> AgentSpec:
    """The config of an agent in the zoo, as Hydra composes it."""
    config = OmegaConf.to_container(_zoo_config(one_of("agent", name, names())))
    return AgentSpec.from_config(cast(dict[str, Any], config), name)


def is_zoo_agent(settings: dict[str, Any]) -> bool:
    """Whether building these settings runs only the zoo's own code."""
    ours = {zoo_spec(name).settings["_target_"] for name in names()}
    return set(targets_in(settings)) <= ours


def _zoo_config(name: str) -> DictConfig:
    """A file, over the files in its `defaults`. Hydra's own composer would clash with the caller's use of Hydra."""
    own = cast(DictConfig, OmegaConf.create((_CONFIGS / f"{name}.yaml").read_text(encoding="utf-8")))
    bases = [_zoo_config(base) for base in own.pop("defaults", []) if base != "_self_"]
    return cast(DictConfig, OmegaConf.merge(*bases, own))


def _with_whole_steps(options: dict[str, Any]) -> dict[str, Any]:
    """A copy, in which `steps: 1e5` is a whole number."""
    if options.get("steps") is None:
        return dict(options)
    return options | {"steps": whole_number("steps", options["steps"], 0)}
