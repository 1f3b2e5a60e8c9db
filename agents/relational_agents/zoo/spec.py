"""An agent's config, as one file in `conf/agent/` writes it, and the object that it builds."""

import inspect
from dataclasses import dataclass, fields, replace
from functools import cache, partial
from importlib.resources import files
from typing import Any, cast

from omegaconf import DictConfig, OmegaConf

from relational_agents.zoo.targets import built, resolve, targets_in
from relational_agents.zoo.traits import Traits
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
        settings = _with_whole_steps(config)
        name, dial = str(settings.pop("name", name)), settings.pop("dial", None)
        if not isinstance(settings.get("_target_"), str):
            raise InputError(f"the config of agent {name} needs a _target_, the dotted path of a class or function")
        spec = cls(name, settings)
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
        return self.traits.learns_online or self.traits.learns_offline

    @property
    def dial_retrains(self) -> bool:
        """Whether each point of the frontier needs a training run of its own."""
        return self.dial is not None and self.learns and self.dial.name not in self.traits.decision_options

    def check(self, scenario: Scenario) -> None:
        """Raise on a bad option or dial value now, and not after training."""
        policy = self.build(scenario)
        if self.dial and not Traits.of(policy).sets_own_dial:
            for value in (min(self.dial.values), max(self.dial.values)):
                self.with_options(**{self.dial.name: value}).build(scenario)

    def with_options(self, **options: Any) -> "AgentSpec":
        for key in options:
            one_of(f"option of {self.name}:", key, self.options)
        return replace(self, settings=self.settings | _with_whole_steps(options))

    def build(self, scenario: Scenario) -> Any:
        """A new, untrained policy. The target gets `knowledge` and `episode_turns` if it has such parameters."""
        target = self.target
        arguments = {key: built(value) for key, value in self.options.items()}
        if self.learns:
            whole_number(f"steps in the config of {self.name}", arguments.pop("steps", None), 0)
        signature = inspect.signature(target)
        if "knowledge" in signature.parameters:
            arguments["knowledge"] = (scenario.revealed() if "profile" in self.traits.sees else scenario).knowledge
        if "episode_turns" in signature.parameters:
            arguments["episode_turns"] = scenario.turns
        is_function = self.settings.get("_partial_", False)
        observation = [None] if is_function else []
        try:
            signature.bind(*observation, **arguments)
        except TypeError as error:
            message = f"agent {self.name}: {error}; it takes {', '.join(signature.parameters)}"
            if inspect.isfunction(target) and not is_function:
                message += "; a function of one observation needs `_partial_: true`"
            raise InputError(message) from None
        return as_policy(partial(target, **arguments) if is_function else target(**arguments))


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
    return {key: whole_number(key, value, 0) if key == "steps" else value for key, value in options.items()}
