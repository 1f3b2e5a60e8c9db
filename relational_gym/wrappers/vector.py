"""The wrappers of `relational_gym.wrappers`, for the native batch, in any autoreset mode."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space

from relational_gym.belief import Beliefs
from relational_gym.envs import spaces
from relational_gym.envs.base import NativeBatch, VectorStep
from relational_gym.envs.costs import turn_costs
from relational_gym.envs.vector import EscalationVectorEnv
from relational_gym.errors import flag, number
from relational_gym.shield import Shield
from relational_gym.wrappers.shared import check_actions_pass_unchanged, check_played, marked, native, replacement


class Appending(VectorWrapper, ABC):
    """Appends `width` probabilities to every observation, a same-step `final_obs` included."""

    def __init__(self, env: VectorEnv, width: int) -> None:
        super().__init__(env)
        self.autoreset_mode = env.metadata["autoreset_mode"]
        self.single_observation_space = spaces.extended(env.single_observation_space, width)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)

    @abstractmethod
    def appended(self, observations: np.ndarray, info: dict[str, Any], final: bool) -> np.ndarray:
        """(n, width). With `final`, for the episodes that have just ended, whose info this is."""

    def reset(self, **kwargs: Any) -> tuple[np.ndarray, dict[str, Any]]:
        observations, info = self.env.reset(**kwargs)
        return self._extended(observations, info, final=False), info

    def step(self, actions: Any) -> VectorStep:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        if "final_obs" in info:
            info["final_obs"] = self._extended(info["final_obs"], info["final_info"], final=True)
        return self._extended(observations, info, final=False), rewards, terminated, truncated, info

    def _extended(self, observations: np.ndarray, info: dict[str, Any], final: bool) -> np.ndarray:
        extended, width = np.empty(self.observation_space.shape or (), np.float32), observations.shape[1]
        extended[:, :width], extended[:, width:] = observations, self.appended(observations, info, final)
        return extended


class Belief(Appending):
    """Appends the belief of every model in the set, nominal first."""

    def __init__(self, env: VectorEnv) -> None:
        batch: NativeBatch = native(env, NativeBatch)
        super().__init__(env, batch.knowledge.set_size * batch.knowledge.sets[0][0].start.size)
        self._tracked = batch.track_beliefs()

    @property
    def beliefs(self) -> Beliefs:
        return self._tracked.current

    def appended(self, observations: np.ndarray, info: dict[str, Any], final: bool) -> np.ndarray:
        return (self._tracked.final if final else self._tracked.current).flat


class TrueStage(Appending):
    """Appends the true stage, one-hot."""

    def __init__(self, env: VectorEnv) -> None:
        self._one_hot = np.eye(len(native(env, NativeBatch).knowledge.stages), dtype=np.float32)
        super().__init__(env, len(self._one_hot))

    def appended(self, observations: np.ndarray, info: dict[str, Any], final: bool) -> np.ndarray:
        return self._one_hot.take(info["stage"], 0)


class CostPenalty(VectorWrapper):
    """Takes `penalty` from the reward of each harmful turn. The cost stays in info."""

    def __init__(self, env: VectorEnv, penalty: float) -> None:
        super().__init__(env)
        self.autoreset_mode = env.metadata["autoreset_mode"]
        self.penalty = number("penalty", penalty, 0)

    def step(self, actions: Any) -> VectorStep:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        return observations, rewards - self.penalty * turn_costs(info), terminated, truncated, info


class Shielded(VectorWrapper):
    """Says which strategies are admissible, and with `replace` lets no other through. See the single wrapper."""

    def __init__(
        self, env: VectorEnv, delta: float = 0.1, plan_horizon: int = 2, safety_horizon: int = 8, replace: bool = False
    ) -> None:
        batch: NativeBatch = native(env, NativeBatch)
        check_actions_pass_unchanged(env)
        super().__init__(env)
        self.autoreset_mode = batch.autoreset_mode
        self.shield = Shield(batch.knowledge, delta, plan_horizon, safety_horizon)
        self.replace = flag("replace", replace)
        self.single_action_space = marked(env.single_action_space, self.shield, self.replace)
        self._tracked, self._played = batch.track_beliefs(), batch.played
        self._mask = np.ones((self.num_envs, len(batch.knowledge.strategies)), bool)
        self._replacements = np.zeros(self.num_envs, np.int64)
        self._ended = np.zeros(self.num_envs, bool)  # and not yet reset

    def action_masks(self) -> np.ndarray:
        """(n, A): the strategies that may be played now."""
        return self._mask.copy()

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict[str, Any]]:
        chosen = (options or {}).get("reset_mask", slice(None))
        observations, info = self.env.reset(seed=seed, options=options)
        self._replacements[chosen], self._ended[chosen] = 0, False
        self._screen(self._tracked.current, info)
        return observations, info

    def step(self, actions: Any) -> VectorStep:
        refused = np.zeros(self.num_envs, bool)
        if self.replace:
            actions = spaces.checked_actions(actions, *self._mask.shape).copy()
            refused = ~self._mask[np.arange(self.num_envs), actions]
            actions[refused] = replacement(self.shield.knowledge, self._mask[refused])
        self._played.clear()
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        check_played(actions, self._played)
        self._replacements += refused
        if self.autoreset_mode is not AutoresetMode.SAME_STEP:
            self._replacements[self._ended] = 0
            self._ended = terminated | truncated
        elif "final_info" in info:
            self._screen(self._tracked.final, info["final_info"])
            self._replacements[info["_final_info"]] = 0
        self._screen(self._tracked.current, info)
        return observations, rewards, terminated, truncated, info

    def _screen(self, beliefs: Beliefs, info: dict[str, Any]) -> None:
        self._mask, info["nothing_admissible"] = self.shield.mask(beliefs)
        info["action_mask"], info["replacements"] = self._mask.astype(np.int8), self._replacements.copy()
        info["_action_mask"] = info["_nothing_admissible"] = info["_replacements"] = info["_cost"]


def belief_vector_env(num_envs: int = 1, **options: Any) -> Belief:
    """RelationalGym/EscalationBelief-v0 as a native batch."""
    return Belief(EscalationVectorEnv(num_envs, **options))
