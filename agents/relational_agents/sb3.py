"""Stable-Baselines3 in both directions: the native batch as a `VecEnv`, and a trained model as a policy."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from relational_gym.envs.vector import EscalationVectorEnv
from relational_gym.errors import InputError


class SB3VecEnv(VecEnv):
    """The native batch, wrapped or not and in either autoreset mode, as Stable-Baselines3 expects it.

    An episode's last step returns the next episode's first observation. Its info is still the last turn's, with
    `terminal_observation` and `TimeLimit.truncated`, so that values are bootstrapped past the end of the measurement.
    """

    def __init__(self, env: VectorEnv) -> None:
        if not isinstance(getattr(env, "unwrapped", None), EscalationVectorEnv):
            raise InputError(f"SB3VecEnv takes the native batch that gymnasium.make_vec gives, not {env!r:.60}")
        self.env = env
        super().__init__(env.num_envs, env.single_observation_space, env.single_action_space)

    def reset(self) -> np.ndarray:
        if any(options is not self._options[0] and options for options in self._options):
            raise InputError("the batch resets as a whole; give set_options one dict, not one for each environment")
        observations, info = self.env.reset(seed=self._seeds[0], options=self._options[0])
        self._reset_seeds()
        self._reset_options()
        self.reset_infos = self._split(info)
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, _, truncated, info = self.env.step(self._actions)
        if not truncated[0]:
            infos = self._split(info)
        else:
            if "final_obs" in info:
                last, last_info = info.pop("final_obs"), info.pop("final_info")
            else:
                last, last_info = observations, info
                observations, info = self.env.reset()
            infos = self._split(last_info | {"terminal_observation": last, "TimeLimit.truncated": truncated})
            self.reset_infos = self._split(info)
        return observations, rewards.astype(np.float32), truncated, infos

    def close(self) -> None:
        self.env.close()

    def get_images(self) -> list[Any]:
        return list(self.env.render() or [None] * self.num_envs)

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self._owner(attr_name), attr_name)] * len(list(self._get_indices(indices)))

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        self._require_everyone(indices)
        setattr(self._owner(attr_name) if self.has_attr(attr_name) else self.env, attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        """Calls the batch's method once. Masks and renderings are dealt out; any other result is repeated."""
        dealt = method_name in ("action_masks", "render")
        if not dealt:
            self._require_everyone(indices)
        result = getattr(self._owner(method_name), method_name)(*args, **kwargs)
        return [result[index] if dealt and result is not None else result for index in self._get_indices(indices)]

    def env_is_wrapped(self, wrapper_class: type[gym.Wrapper], indices: VecEnvIndices = None) -> list[bool]:
        return [any(isinstance(layer, wrapper_class) for layer in _layers(self.env))] * len(
            list(self._get_indices(indices))
        )

    def _owner(self, name: str) -> Any:
        """Vector wrappers do not forward attributes, so look through them."""
        for layer in _layers(self.env):
            if hasattr(layer, name):
                return layer
        raise AttributeError(f"no layer of the batch has {name!r}")

    def _require_everyone(self, indices: VecEnvIndices) -> None:
        if set(self._get_indices(indices)) != set(range(self.num_envs)):
            raise InputError("the batch's environments share one object, so they cannot be changed one at a time")

    def _split(self, info: dict[str, Any]) -> list[dict[str, Any]]:
        """One dict for each environment, without Gymnasium's `_key` flags."""
        rows: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        for key, values in info.items():
            if key.startswith("_"):
                continue
            if isinstance(values, dict):
                values = self._split(values)
            elif values.ndim == 1:
                values = values.tolist()
            for row, value in zip(rows, values, strict=True):
                row[key] = value
        return rows


def _layers(env: Any) -> Iterator[Any]:
    """From the outermost wrapper to the environment."""
    yield env
    if isinstance(env, gym.Wrapper | gym.vector.VectorWrapper):
        yield from _layers(env.env)
