"""The wrappers of `relational_gym.wrappers`, for the native batch, in either autoreset mode."""

from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space

from relational_gym.belief import Beliefs, Filter
from relational_gym.envs import spaces
from relational_gym.envs.vector import EscalationVectorEnv, VectorStep
from relational_gym.errors import flag, number
from relational_gym.shield import Shield
from relational_gym.wrappers.shared import knowledge_of, replacement, turn_costs


class MessageWrapper(VectorWrapper):
    """Shows `observe` each batch of messages once and in order, whichever way the batch resets."""

    def __init__(self, env: VectorEnv) -> None:
        super().__init__(env)
        self.knowledge = knowledge_of(env)
        self.autoreset_mode = env.metadata["autoreset_mode"]
        self._restarting = False

    def observe(self, observations: np.ndarray, info: dict[str, Any], first: bool) -> np.ndarray:
        """Return the observations to pass on. May add to `info`."""
        return observations

    def reset(self, **kwargs: Any) -> tuple[np.ndarray, dict[str, Any]]:
        observations, info = self.env.reset(**kwargs)
        self._restarting = False
        return self.observe(observations, info, True), info

    def step(self, actions: Any) -> VectorStep:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        if "final_obs" in info:
            info["final_obs"] = self.observe(info["final_obs"], info["final_info"], False)
            first = True
        else:
            first, self._restarting = self._restarting, truncated[0]
        return self.observe(observations, info, first), rewards, terminated, truncated, info

    def _extend_observations(self, probabilities: int) -> None:
        self.single_observation_space = spaces.extended(self.env.single_observation_space, probabilities)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)


class Belief(MessageWrapper):
    """Appends the belief of every model in the set, nominal first."""

    def __init__(self, env: VectorEnv) -> None:
        super().__init__(env)
        self._filter = Filter(self.knowledge)
        self.beliefs: Beliefs | None = None
        self._extend_observations(self.knowledge.set_size * len(self.knowledge.stages))

    def observe(self, observations: np.ndarray, info: dict[str, Any], first: bool) -> np.ndarray:
        self.beliefs = self._filter.update(None if first else self.beliefs, observations)
        extended = np.empty(self.observation_space.shape or (), np.float32)
        extended[:, : observations.shape[1]], extended[:, observations.shape[1] :] = observations, self.beliefs.flat
        return extended


class TrueStage(MessageWrapper):
    """Appends the true stage, one-hot."""

    def __init__(self, env: VectorEnv) -> None:
        super().__init__(env)
        stages = len(self.knowledge.stages)
        self._extend_observations(stages)
        width = (self.single_observation_space.shape or ())[0]
        self._one_hot = np.eye(stages, width, width - stages, np.float32)

    def observe(self, observations: np.ndarray, info: dict[str, Any], first: bool) -> np.ndarray:
        extended = self._one_hot.take(info["stage"], 0)
        extended[:, : observations.shape[1]] = observations
        return extended


class CostPenalty(VectorWrapper):
    """Takes `penalty` from the reward of each harmful turn. The cost stays in info."""

    def __init__(self, env: VectorEnv, penalty: float) -> None:
        super().__init__(env)
        self.autoreset_mode = env.metadata["autoreset_mode"]
        self.penalty = number("penalty", penalty, 0)

    def step(self, actions: Any) -> VectorStep:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        return observations, rewards - self.penalty * turn_costs(info), terminated, truncated, info


class Shielded(MessageWrapper):
    """Says which strategies are admissible, and with `replace` lets no other through. See the single wrapper."""

    def __init__(
        self, env: VectorEnv, delta: float = 0.1, plan_horizon: int = 2, safety_horizon: int = 8, replace: bool = False
    ) -> None:
        super().__init__(env)
        self.shield = Shield(self.knowledge, delta, plan_horizon, safety_horizon)
        self.replace = flag("replace", replace)
        self._filter = Filter(self.knowledge)
        self._beliefs: Beliefs | None = None
        self._mask = np.ones((self.num_envs, len(self.knowledge.strategies)), bool)
        self._replacements = np.zeros(self.num_envs, np.int64)

    def action_masks(self) -> np.ndarray:
        return self._mask.copy()

    def step(self, actions: Any) -> VectorStep:
        if self.replace:
            actions = spaces.checked_actions(actions, *self._mask.shape).copy()
            refused = ~self._mask[np.arange(self.num_envs), actions]
            actions[refused] = replacement(self.knowledge, self._mask[refused])
            self._replacements += refused
        return super().step(actions)

    def observe(self, observations: np.ndarray, info: dict[str, Any], first: bool) -> np.ndarray:
        if first:
            self._replacements[:] = 0
        self._beliefs = self._filter.update(None if first else self._beliefs, observations)
        self._mask, info["nothing_admissible"] = self.shield.mask(self._beliefs)
        info["action_mask"], info["replacements"] = self._mask.astype(np.int8), self._replacements.copy()
        info["_action_mask"] = info["_nothing_admissible"] = info["_replacements"] = info["_stage"]
        return observations


def belief_vector_env(num_envs: int = 1, **options: Any) -> Belief:
    """RelationalGym/EscalationBelief-v0 as a native batch."""
    return Belief(EscalationVectorEnv(num_envs, **options))
