"""An agent's config, as one file in `conf/agent/` writes it, and the object that it builds."""

import inspect
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib import import_module
from importlib.resources import files
from typing import Any

import yaml

from relational_gym.errors import InputError, one_of, whole_number
from relational_gym.model import Scenario
from relational_gym.policy import Dial, as_policy

_CONFIGS = files("relational_agents.conf") / "agent"


@dataclass(frozen=True)
class AgentSpec:
    name: str
    settings: dict[str, Any]  # `_target_`, perhaps `_partial_`, a learner's `steps`, and the target's arguments
    dial: Dial | None = None

    @classmethod
    def from_config(cls, config: dict[str, Any], name: str) -> "AgentSpec":
        settings = dict(config)
        name, dial = str(settings.pop("name", name)), settings.pop("dial", None)
        if not isinstance(settings.get("_target_"), str):
            raise InputError(f"the config of agent {name} needs a _target_, the dotted path of a class or function")
        if "steps" in settings:
            whole_number("steps", settings["steps"], 0)
        if dial is None:
            return cls(name, settings)
        if not isinstance(dial, dict) or not {"name", "values"} <= set(dial) <= set(Dial.__dataclass_fields__):
            raise InputError(f"the dial of {name} needs name and values, and may have log and refinements")
        one_of(f"dial of {name}:", dial["name"], cls(name, settings).options)
        return cls(name, settings, Dial(**dial))

    @property
    def options(self) -> dict[str, Any]:
        return {key: value for key, value in self.settings.items() if key not in ("_target_", "_partial_")}

    @property
    def target(self) -> Any:
        return resolve(self.settings["_target_"])

    @property
    def learns(self) -> bool:
        return hasattr(self.target, "learn")

    @property
    def decision_options(self) -> tuple[str, ...]:
        """A learner's options that may change after training."""
        return tuple(getattr(self.target, "decision_options", ()))

    @property
    def dial_retrains(self) -> bool:
        """Whether each point of the frontier needs a training run of its own."""
        return self.dial is not None and self.learns and self.dial.name not in self.decision_options

    def check(self, scenario: Scenario) -> None:
        """Raise on a bad option or dial value now, and not after training."""
        policy = self.build(scenario)
        if self.dial and not getattr(policy, "sets_own_dial", False):
            for value in (min(self.dial.values), max(self.dial.values)):
                self.with_options(**{self.dial.name: value}).build(scenario)

    def with_options(self, **options: Any) -> "AgentSpec":
        for key in options:
            one_of(f"option of {self.name}:", key, self.options)
        return replace(self, settings=self.settings | options)

    def build(self, scenario: Scenario) -> Any:
        """A new, untrained policy. The target gets `knowledge` and `episode_turns` if it has such parameters."""
        target = self.target
        arguments = {key: _nested(value) for key, value in self.options.items()}
        if self.learns:
            whole_number(f"steps in the config of {self.name}", arguments.pop("steps", None), 0)
        signature = inspect.signature(target)
        if "knowledge" in signature.parameters:
            knows_truth = "profile" in getattr(target, "sees", ())
            arguments["knowledge"] = (scenario.revealed() if knows_truth else scenario).knowledge
        if "episode_turns" in signature.parameters:
            arguments["episode_turns"] = scenario.turns
        is_function = self.settings.get("_partial_", False)
        try:
            signature.bind(*[None] * bool(is_function), **arguments)
        except TypeError as error:
            hint = "; a function of one observation needs `_partial_: true`" * (
                inspect.isfunction(target) and not is_function
            )
            raise InputError(f"agent {self.name}: {error}; it takes {', '.join(signature.parameters)}{hint}") from None
        return as_policy(partial(target, **arguments) if is_function else target(**arguments))


def names() -> list[str]:
    """The agents in the zoo."""
    return sorted(file.name.removesuffix(".yaml") for file in _CONFIGS.iterdir() if file.name.endswith(".yaml"))


@cache
def zoo_spec(name: str) -> AgentSpec:
    text = (_CONFIGS / f"{one_of('agent', name, names())}.yaml").read_text()
    return AgentSpec.from_config(yaml.safe_load(text), name)


def is_zoo_agent(settings: dict[str, Any]) -> bool:
    """Whether building these settings runs only the zoo's own code."""
    ours = {zoo_spec(name).settings["_target_"] for name in names()}
    return settings["_target_"] in ours and not any(isinstance(value, dict) for value in settings.values())


def resolve(path: str) -> Any:
    try:
        return _imported(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot import _target_ {path}: {error}") from None


def _imported(path: str) -> Any:
    """Unlike `pkgutil.resolve_name`, this does not hide an error inside the module that it imports."""
    parent, _, name = path.rpartition(".")
    owner = _imported(parent) if parent else None
    return (
        getattr(owner, name)
        if parent and (hasattr(owner, name) or not hasattr(owner, "__path__"))
        else import_module(path)
    )


def _nested(value: Any) -> Any:
    """An argument that has a `_target_` of its own is built too, as in Hydra."""
    if not isinstance(value, dict) or "_target_" not in value:
        return value
    arguments = {key: _nested(inner) for key, inner in value.items() if key not in ("_target_", "_partial_")}
    call = partial(resolve(value["_target_"]), **arguments)
    return call if value.get("_partial_") else call()
