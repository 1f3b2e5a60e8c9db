"""A Gymnasium batch as Stable-Baselines3's `VecEnv`."""

import copy
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import iterate
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from relational_gym.envs.task_vector import TaskVectorEnv
from relational_gym.errors import InputError

_ENDING_KEYS = ("final_obs", "final_info")
_KNOWN_TO_MASK = (TaskVectorEnv, SyncVectorEnv, AsyncVectorEnv)


class _MaskOptions(dict[str, Any]):
    """`{"reset_mask": mask}`, for every layer of a batch.

    Gymnasium's sync and async batches pop the mask, so that a wrapper outside them, such as RecordEpisodeStatistics,
    would take a partial reset for a whole one.
    """

    def __init__(self, mask: np.ndarray) -> None:
        super().__init__(reset_mask=mask)
        self._mask = mask

    def __contains__(self, key: object) -> bool:
        return key == "reset_mask"

    def pop(self, key: str, *default: Any) -> Any:
        if key != "reset_mask":
            return super().pop(key, *default)
        self.clear()  # so that single environments get no option that they do not know
        return self._mask


class SB3VecEnv(VecEnv):
    """Any Gymnasium vector environment, wrapped or not and in any autoreset mode, as Stable-Baselines3 expects it.

    An episode's last step returns the next episode's first observation. Its info is still the last turn's, with
    `terminal_observation` and `TimeLimit.truncated`, so that values are bootstrapped past a truncation and no further.
    """

    def __init__(self, env: VectorEnv) -> None:
        if not isinstance(env, VectorEnv):
            raise InputError(f"SB3VecEnv takes a batch, such as gymnasium.make_vec gives, not {env!r:.60}")
        self.env = env
        mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self._same_step = mode is AutoresetMode.SAME_STEP
        super().__init__(env.num_envs, env.single_observation_space, env.single_action_space)

    def reset(self) -> Any:
        if any(options is not self._options[0] and options for options in self._options):
            raise InputError("the batch resets as a whole; give set_options one dict, not one for each environment")
        observations, info = self.env.reset(seed=self._seeds[0], options=self._options[0] or None)
        self._reset_seeds()
        self._reset_options()
        self.reset_infos = self._split(info)
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, terminated, truncated, info = self.env.step(self._actions)
        dones = terminated | truncated
        infos = self._split({key: values for key, values in info.items() if key not in _ENDING_KEYS})
        if dones.any():
            ended = np.flatnonzero(dones).tolist()
            if self._same_step:
                last = [info["final_obs"][row] for row in ended]
                self._swap_in_last_infos(infos, info, ended)
            else:
                rows = list(iterate(self.env.observation_space, copy.deepcopy(observations)))
                last = [rows[row] for row in ended]
                observations = self._reset_ended(dones, rows)
            for row, observation in zip(ended, last, strict=True):
                infos[row]["terminal_observation"] = observation
                infos[row]["TimeLimit.truncated"] = not terminated[row]
        return observations, np.asarray(rewards, np.float32), dones, infos

    def close(self) -> None:
        self.env.close()

    def get_images(self) -> list[Any]:
        return list(self.env.render() or [None] * self.num_envs)

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self._owner(attr_name), attr_name) for _ in self._get_indices(indices)]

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
        wrapped = any(isinstance(layer, wrapper_class) for layer in layers_of(self.env))
        return [wrapped for _ in self._get_indices(indices)]

    def _owner(self, name: str) -> Any:
        """Vector wrappers do not forward attributes, so look through them."""
        for layer in layers_of(self.env):
            if hasattr(layer, name):
                return layer
        raise AttributeError(f"no layer of the batch has {name!r}")

    def _require_everyone(self, indices: VecEnvIndices) -> None:
        if set(self._get_indices(indices)) != set(range(self.num_envs)):
            raise InputError("the batch's environments share one object, so they cannot be changed one at a time")

    def _swap_in_last_infos(self, infos: list[dict[str, Any]], info: dict[str, Any], ended: list[int]) -> None:
        """After a same-step reset, the rows that ended hold the next episode's info.

        What a wrapper added on top, such as the statistics of RecordEpisodeStatistics, describes the step, so it stays.
        """
        last_infos = self._split(info.get("final_info", {}), ended)
        for row, last_info in zip(ended, last_infos, strict=True):
            self.reset_infos[row] = infos[row]
            infos[row] = infos[row] | last_info

    def _reset_ended(self, dones: np.ndarray, before: list[Any]) -> Any:
        """Reset at once the episodes that ended, in place of the step that the batch would spend on it."""
        observations, info = self.env.reset(options=None if dones.all() else _MaskOptions(dones.copy()))
        if not dones.all() and not self._resets_by_mask(observations, before, dones):
            raise InputError(
                f"{self.env.unwrapped} cannot reset some episodes and not others; make it with "
                'vectorization_mode="sync", or in same-step mode'
            )
        ended = np.flatnonzero(dones).tolist()
        for row, reset_info in zip(ended, self._split(info, ended), strict=True):
            self.reset_infos[row] = reset_info
        return observations

    def _resets_by_mask(self, observations: Any, before: list[Any], dones: np.ndarray) -> bool:
        """Some batches, such as CartPole's own, ignore the mask and silently begin every episode again."""
        if isinstance(self.env.unwrapped, _KNOWN_TO_MASK):
            return True
        rows = zip(iterate(self.env.observation_space, observations), before, dones, strict=True)
        return all(done or data_equivalence(now, then) for now, then, done in rows)

    def _split(self, info: dict[str, Any], rows: list[int] | None = None) -> list[dict[str, Any]]:
        """One dict for each environment, or for each of `rows`, with the keys that Gymnasium's masks give it."""
        chosen = slice(None) if rows is None else rows
        split: list[dict[str, Any]] = [{} for _ in range(self.num_envs if rows is None else len(rows))]
        for key, values in info.items():
            if key.startswith("_") and key[1:] in info:
                continue
            if isinstance(values, dict):
                values = self._split(values, rows)
            else:
                values = np.asarray(values)[chosen]
                values = values.tolist() if values.ndim == 1 else values
            present = info[f"_{key}"][chosen].tolist() if f"_{key}" in info else [True] * len(split)
            for own, value, has_value in zip(split, values, present, strict=True):
                if has_value:
                    own[key] = value
        return split


def layers_of(env: Any) -> Iterator[Any]:
    """A Gymnasium environment or batch, from its outermost wrapper inwards."""
    yield env
    if isinstance(env, gym.Wrapper | gym.vector.VectorWrapper):
        yield from layers_of(env.env)
