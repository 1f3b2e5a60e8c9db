"""Where an agent is built, trained and evaluated: a scenario of Escalation-v0, a task, or a variant."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv

from relational_agents.zoo.targets import built, resolve, targets_in
from relational_gym.errors import InputError
from relational_gym.evaluation.evaluate import evaluate, load_problem
from relational_gym.evaluation.stored import AnyResults
from relational_gym.evaluation.variants import Variant
from relational_gym.model import Scenario
from relational_gym.model.knowledge import Briefing, Layout, ModelKnowledge
from relational_gym.tasks import Task, load_task

Code = str | dict[str, Any] | Callable[..., Any]
"""A callable, its dotted path, or a config with that path as `_target_` and the callable's keyword arguments."""


@dataclass(frozen=True, eq=False, kw_only=True)
class _OpaqueBriefing(Briefing):
    """For observations whose layout we do not know. Every number in one counts as a cue."""

    @cached_property
    def layout(self) -> Layout:
        return Layout(len(self.cues), 0)


@dataclass(frozen=True, eq=False)
class World:
    """A scenario or task, perhaps under vector `wrappers`; or, with no `base`, the batch that `make(n)` gives."""

    base: Scenario | Task | None
    wrappers: Sequence[Code] = ()
    make: Code | None = None

    @property
    def is_variant(self) -> bool:
        return bool(self.wrappers) or self.make is not None

    @property
    def has_tracks(self) -> bool:
        return not isinstance(self.base, Scenario)

    @property
    def name(self) -> str:
        return self.base.name if self.base else "variant"

    @property
    def settings(self) -> dict[str, Any]:
        """The arguments of `load_world` that give this world, as JSON holds them."""
        settings: dict[str, Any] = dict(self.base.settings) if self.base else {"make": _as_config(self.make)}
        if self.wrappers:
            settings["wrappers"] = [_as_config(wrapper) for wrapper in self.wrappers]
        return settings

    @property
    def hash(self) -> str:
        """Of the base's tables."""
        return self.base.hash if self.base else ""

    @property
    def targets(self) -> list[str]:
        """The dotted paths of the code that makes it a variant."""
        return list(targets_in(self.settings))

    def knowledge(self, with_tables: bool) -> Briefing:
        """What an agent is told: a briefing, or with the tables if it may have them and there are any."""
        known = self.base.knowledge if self.base else getattr(self._sample.unwrapped, "knowledge", None)
        if not isinstance(known, ModelKnowledge):
            return self._opaque_briefing(None)
        if with_tables:
            return known
        briefing = Briefing(strategies=known.strategies, cues=known.cues, utility=known.utility)
        if self.is_variant and (self._sizes != (briefing.layout.size, len(briefing.strategies))):
            return self._opaque_briefing(briefing)
        return briefing

    def batch(self, num_envs: int, **options: Any) -> VectorEnv:
        """`options` go to the base's native batch. With `make`, there is none to take them."""
        return self._variant.batch(num_envs, **(options if self.base else {}))

    def evaluate(self, policy: Any, episodes: int, seed: int, **options: Any) -> AnyResults:
        """`relational_gym.evaluate`, here. The results hold this world's settings, so that they can be made again."""
        variant = self._variant
        results = evaluate(policy, self.base, episodes, seed, wrappers=variant.wrappers, env=variant.make, **options)
        results.env_settings = self.settings
        return results

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker builds a task of the suite for itself, since every job of an experiment is sent all its worlds."""
        if isinstance(self.base, Task) and self.base.in_suite and not self.is_variant:
            return load_world, (self.base.name,)
        return World, (self.base, self.wrappers, self.make)

    @cached_property
    def _variant(self) -> Variant:
        make = None if self.make is None else _as_callable(self.make)
        return Variant(self.base, [_as_callable(wrapper) for wrapper in self.wrappers], make)

    @cached_property
    def _sample(self) -> VectorEnv:
        env = self.batch(1)
        env.close()
        return env

    @property
    def _sizes(self) -> tuple[int, int]:
        """Of an observation, and of the choice of actions."""
        seen, actions = self._sample.single_observation_space, self._sample.single_action_space
        if not isinstance(actions, gym.spaces.Discrete) or seen.shape is None:
            raise InputError(f"an agent needs discrete actions and array observations, not {actions} and {seen}")
        return int(np.prod(seen.shape)), int(actions.n)

    def _opaque_briefing(self, base: Briefing | None) -> Briefing:
        size, n_actions = self._sizes
        cues = tuple(map(str, range(size)))
        if base and len(base.strategies) == n_actions:
            return _OpaqueBriefing(strategies=base.strategies, cues=cues, utility=base.utility)
        return _OpaqueBriefing(strategies=tuple(map(str, range(n_actions))), cues=cues, utility=np.zeros(n_actions))


Place = World | Scenario | Task


def as_world(place: Place) -> World:
    return place if isinstance(place, World) else World(place)


def load_world(
    scenario: Any = None, *, task: Any = None, wrappers: Sequence[Code] | None = (), make: Any = None, **options: Any
) -> World:
    """From the keys of a file in conf/env/. `options` are those of `load_scenario`."""
    wrappers = wrappers or ()
    if not isinstance(wrappers, list | tuple):
        raise InputError(f"wrappers must be a list, such as [my_module.MyWrapper], not {wrappers!r:.60}")
    if sum(given is not None for given in (scenario, task, make)) > 1:
        raise InputError("give only one of a scenario, a task and make")
    base: Scenario | Task | None = None
    if make is None:
        problem = load_task(task) if task is not None else scenario
        base = load_problem("paper" if problem is None else problem, **options)
    elif given := [key for key, value in options.items() if value is not None]:
        raise InputError(f"make builds its own environments, so it takes no {', '.join(given)}")
    world = World(base, wrappers, make)
    if world.is_variant:
        world.batch(1).close()  # a mistake in a wrapper shows now
    return world


def _as_config(code: Any) -> dict[str, Any]:
    if isinstance(code, str):
        return {"_target_": code}
    if isinstance(code, dict) and isinstance(code.get("_target_"), str):
        return code
    if callable(code):  # it may hold anything, so it is named but cannot be built again
        return {"python": getattr(code, "__name__", type(code).__name__)}
    raise InputError(f"a wrapper or make must be a dotted path, or have one as its _target_, not {code!r:.60}")


def _as_callable(code: Code) -> Callable[..., Any]:
    if callable(code):
        return code
    config = _as_config(code)
    arguments = {key: built(value) for key, value in config.items() if key not in ("_target_", "_partial_")}
    return partial(resolve(config["_target_"]), **arguments)
