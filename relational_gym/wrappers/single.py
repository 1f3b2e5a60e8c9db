"""Wrappers for one environment. Beliefs come from the raw messages, whatever other wrappers do to observations."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import RecordConstructorArgs

from relational_gym.envs import spaces
from relational_gym.envs.base import SingleEnv
from relational_gym.errors import flag, number
from relational_gym.shield import Shield
from relational_gym.wrappers.shared import check_actions_pass_unchanged, check_played, marked, native, replacement


class Belief(gym.ObservationWrapper, RecordConstructorArgs):
    """Appends the belief of every model in the set, nominal first."""

    def __init__(self, env: gym.Env) -> None:
        RecordConstructorArgs.__init__(self)
        super().__init__(env)
        self._filter = native(env, SingleEnv).track_beliefs()
        self.observation_space = spaces.extended(env.observation_space, self._filter.size)

    def observation(self, observation: np.ndarray) -> np.ndarray:
        return np.concatenate((observation, self._filter.values), dtype=np.float32)


class TrueStage(gym.Wrapper, RecordConstructorArgs):
    """Appends the true stage, one-hot."""

    def __init__(self, env: gym.Env) -> None:
        RecordConstructorArgs.__init__(self)
        super().__init__(env)
        self._one_hot = list(np.eye(len(native(env, SingleEnv).knowledge.stages), dtype=np.float32))
        self.observation_space = spaces.extended(env.observation_space, len(self._one_hot))

    def reset(self, **kwargs: Any) -> tuple[np.ndarray, dict[str, Any]]:
        observation, info = self.env.reset(**kwargs)
        return np.concatenate((observation, self._one_hot[info["stage"]]), dtype=np.float32), info

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return (
            np.concatenate((observation, self._one_hot[info["stage"]]), dtype=np.float32),
            reward,
            terminated,
            truncated,
            info,
        )


class CostPenalty(gym.Wrapper, RecordConstructorArgs):
    """Takes `penalty` from the reward of each harmful turn. The cost stays in info."""

    def __init__(self, env: gym.Env, penalty: float) -> None:
        RecordConstructorArgs.__init__(self, penalty=penalty)
        super().__init__(env)
        self.penalty = number("penalty", penalty, 0)

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, float(reward) - self.penalty * float(info["cost"]), terminated, truncated, info


class Shielded(gym.Wrapper, RecordConstructorArgs):
    """Says which strategies are admissible, and with `replace` lets no other through.

    The mask holds the fallback alone when nothing is admissible. Info gains `action_mask` (int8), `nothing_admissible`
    and `replacements`, the number of actions replaced in this episode.
    """

    def __init__(
        self, env: gym.Env, delta: float = 0.1, plan_horizon: int = 2, safety_horizon: int = 8, replace: bool = False
    ) -> None:
        RecordConstructorArgs.__init__(
            self, delta=delta, plan_horizon=plan_horizon, safety_horizon=safety_horizon, replace=replace
        )
        super().__init__(env)
        knowledge = native(env, SingleEnv).knowledge
        check_actions_pass_unchanged(env)
        self.shield = Shield(knowledge, delta, plan_horizon, safety_horizon)
        self.replace = flag("replace", replace)
        self._filter = native(env, SingleEnv).track_beliefs()
        self._played = native(env, SingleEnv).played
        self.action_space = marked(env.action_space, self.shield, self.replace)
        self._mask = np.ones(len(knowledge.strategies), bool)
        self._replacements = 0

    def action_masks(self) -> np.ndarray:
        return self._mask.copy()

    def reset(self, **kwargs: Any) -> tuple[np.ndarray, dict[str, Any]]:
        observation, info = self.env.reset(**kwargs)
        self._screen(info)
        return observation, info

    def step(self, action: Any) -> Any:
        if self.replace and not self._mask[spaces.checked_action(action, len(self._mask))]:
            action = replacement(self.shield.knowledge, self._mask)
            self._replacements += 1
        self._played.clear()
        step = self.env.step(action)
        check_played(action, self._played)
        self._screen(step[4])
        return step

    def _screen(self, info: dict[str, Any]) -> None:
        if self._filter.is_first:
            self._replacements = 0
        self._mask, nothing = self.shield.single_mask(self._filter.values, self._filter.profile)
        info["action_mask"] = self._mask.astype(np.int8)
        info["nothing_admissible"] = nothing
        info["replacements"] = self._replacements
