"""The simulator that a learner gets: it counts turns, keeps to the budget, and hides what a track withholds."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper

from relational_agents.learner import MakeEnv
from relational_agents.zoo.world import World
from relational_gym.envs.base import NativeBatch, VectorStep
from relational_gym.envs.costs import turn_costs
from relational_gym.errors import InputError, one_of
from relational_gym.streams import derived_seed
from relational_gym.tasks import PRICE, Track

_SHOWN = ("cost", "_cost", "final_obs", "_final_obs", "_final_info")


@dataclass
class Meter:
    """One training's count, over all the batches that it makes."""

    track: Track | None
    turns: int = 0
    harmful_turns: int = 0

    def __deepcopy__(self, memo: dict[int, Any]) -> "Meter":
        """A copy of a batch spends the same budget."""
        return self

    def __reduce__(self) -> Any:
        raise InputError("a training batch cannot be pickled, since its turns would then not be counted; deep-copy it")

    def charge(self, turns: int) -> None:
        if self.track and self.track.turns is not None and self.turns + turns > self.track.turns:
            raise InputError(
                f"the {self.track.name} track allows {self.track.turns:,} turns; the learner has had {self.turns:,}, "
                f"and asked for {turns:,} more"
            )
        self.turns += turns


def metered(world: World, meter: Meter, seed: int) -> MakeEnv:
    """A learner's `make_env`. A batch that is first reset without a seed gets one from `seed`."""

    def make_env(num_envs: int, autoreset_mode: AutoresetMode | str = "NextStep", price: float = PRICE) -> VectorEnv:
        options: dict[str, Any] = {"price": price} if world.has_tracks else {}
        if world.is_variant:  # built as for evaluation, since a wrapper may be right in that mode alone
            env = _in_mode(world.batch(num_envs, **options), autoreset_mode)
        else:
            env = world.batch(num_envs, autoreset_mode=autoreset_mode, **options)
        env = Metered(env, meter, derived_seed(seed, "training users", meter.turns, len(made)))
        made.append(num_envs)
        return Sealed(env) if meter.track and not meter.track.gives_tables else env

    made: list[int] = []
    return make_env


class Metered(VectorWrapper):
    """Counts every real turn. In next-step mode, the step that resets a slot is not one."""

    def __init__(self, env: VectorEnv, meter: Meter, first_seed: int) -> None:
        super().__init__(env)
        self.autoreset_mode = _mode_of(env)
        self._meter = meter
        self._first_seed: int | None = first_seed
        self._ended = np.zeros(self.num_envs, bool)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._ended[(options or {}).get("reset_mask", slice(None))] = False
        seed, self._first_seed = self._first_seed if seed is None else seed, None
        return self.env.reset(seed=seed, options=options)

    def step(self, actions: Any) -> VectorStep:
        self._meter.charge(self.num_envs - int(np.count_nonzero(self._ended)))
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        if "cost" not in info and self._ended.all():  # a sync batch has none on a step that only resets
            info["cost"] = np.zeros(self.num_envs)
        self._meter.harmful_turns += int(np.count_nonzero(turn_costs(info)))
        if self.autoreset_mode is not AutoresetMode.SAME_STEP:
            self._ended = terminated | truncated
        return observations, rewards, terminated, truncated, info


class Sealed(VectorEnv):
    """A batch whose info has only the cost. It is no wrapper, so `unwrapped` does not lead to the task's tables."""

    def __init__(self, env: VectorEnv) -> None:
        self.num_envs, self.autoreset_mode = env.num_envs, _mode_of(env)
        self.metadata = {"autoreset_mode": self.autoreset_mode}
        self.single_observation_space, self.observation_space = env.single_observation_space, env.observation_space
        self.single_action_space, self.action_space = env.single_action_space, env.action_space
        self.__env = env

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        for key in options or ():
            one_of("reset option", key, ["reset_mask"])
        observations, info = self.__env.reset(seed=seed, options=options)
        return observations, self._only_cost(info)

    def step(self, actions: Any) -> VectorStep:
        observations, rewards, terminated, truncated, info = self.__env.step(actions)
        return observations, rewards, terminated, truncated, self._only_cost(info)

    def close_extras(self, **options: Any) -> None:
        self.__env.close(**options)

    def _only_cost(self, info: dict[str, Any]) -> dict[str, Any]:
        shown = {key: info[key] for key in _SHOWN if key in info}
        if "final_info" in info:
            shown["final_info"] = self._only_cost(info["final_info"])
        return shown


class SameStep(VectorWrapper):
    """A next-step batch in same-step mode: each slot is reset as soon as its episode ends."""

    def __init__(self, env: VectorEnv) -> None:
        super().__init__(env)
        self.autoreset_mode = AutoresetMode.SAME_STEP
        self.metadata = env.metadata | {"autoreset_mode": self.autoreset_mode}

    def step(self, actions: Any) -> VectorStep:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        ended = terminated | truncated
        if ended.any():
            final = np.array(observations)
            observations, _ = self.env.reset(options=None if ended.all() else {"reset_mask": ended.copy()})
            observations[~ended] = final[~ended]
            info = info | {"final_obs": final, "final_info": info, "_final_obs": ended, "_final_info": ended}
        return observations, rewards, terminated, truncated, info


def _mode_of(env: VectorEnv) -> AutoresetMode:
    return AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))


def _in_mode(env: VectorEnv, mode: AutoresetMode | str) -> VectorEnv:
    wanted, given = AutoresetMode(mode), _mode_of(env)
    if wanted is given:
        return env
    takes_reset_mask = isinstance(env.unwrapped, NativeBatch | SyncVectorEnv | AsyncVectorEnv)
    if wanted is AutoresetMode.SAME_STEP and takes_reset_mask:
        return SameStep(env)
    raise InputError(f"the learner needs a batch in {wanted.value} mode, and make gives one in {given.value} mode")
