"""The step of safe-RL libraries: `observation, reward, cost, terminated, truncated, info`.

Gymnasium's own wrappers expect five values, so these go outermost.
"""

from typing import Any

import gymnasium as gym
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector import VectorWrapper

from relational_gym.envs.costs import turn_costs


class SixValueStep(gym.Wrapper, RecordConstructorArgs):
    """For one environment."""

    def __init__(self, env: gym.Env) -> None:
        RecordConstructorArgs.__init__(self)
        super().__init__(env)

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, float(info["cost"]), terminated, truncated, info


class VectorSixValueStep(VectorWrapper):
    """For a batch: native, sync or async, in either autoreset mode."""

    def step(self, actions: Any) -> Any:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        return observations, rewards, turn_costs(info), terminated, truncated, info
