"""RelationalGym/Escalation-v0 as a native batch."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from relational_gym.envs import spaces
from relational_gym.envs.rendering import RENDER_METADATA, Timeline
from relational_gym.errors import InputError, one_of, whole_number
from relational_gym.model import Scenario, load_scenario
from relational_gym.model.simulation import Batch

MAX_ENVS = 2**22
VectorStep = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]


class EscalationVectorEnv(VectorEnv):
    """Episodes all have one length, so the whole batch begins and ends together."""

    metadata = RENDER_METADATA | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        num_envs: int = 1,
        scenario: str | Scenario = "paper",
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
        max_episode_steps: int | None = None,
        **options: Any,
    ) -> None:
        self.num_envs = whole_number("num_envs", num_envs, 1, MAX_ENVS)
        mode = getattr(autoreset_mode, "value", autoreset_mode)
        self.autoreset_mode = AutoresetMode(one_of("autoreset_mode", mode, ["NextStep", "SameStep"]))
        self.metadata = self.metadata | {"autoreset_mode": self.autoreset_mode}
        self.scenario = load_scenario(scenario, **options)
        turns = self.scenario.turns
        if max_episode_steps not in (None, -1):  # cuts episodes short, as TimeLimit does for a single environment
            turns = min(turns, whole_number("max_episode_steps", max_episode_steps, 1))
        knowledge = self.scenario.knowledge
        self.single_observation_space = spaces.observation_space(knowledge)
        self.single_action_space = gym.spaces.Discrete(len(knowledge.strategies))
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.render_mode = render_mode
        self.batch = Batch(self.scenario.tables, turns, self.num_envs)
        self._timeline = None if render_mode is None else Timeline(self.scenario, render_mode)
        self._utility = knowledge.utility
        self._harmful_stage = np.array(knowledge.harmful_stage, np.uint32)
        self._everyone = np.ones(self.num_envs, bool)
        self._harmed = ~self._everyone
        self._started = False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """`options={"users": indices}` chooses each episode's user from `scenario.users`, until the next reset."""
        options = options or {}
        for key in options:
            one_of("reset option", key, ["users", "reset_mask"])
        if not np.all(options.get("reset_mask", True)):
            raise InputError('the native batch resets as a whole; use vectorization_mode="sync" for partial resets')
        self._users = options.get("users")
        if self._users is not None:
            self._users = np.array(self._users)
            if self._users.shape != (self.num_envs,) or not np.isin(self._users, range(len(self.scenario.users))).all():
                raise InputError(f"users must be {self.num_envs} indices into {', '.join(self.scenario.users)}")
        super().reset(seed=None if seed is None else whole_number("seed", seed, 0))
        self._started = True
        return self._begin()

    def step(self, actions: Any) -> VectorStep:
        if not self._started:
            raise gym.error.ResetNeeded("call reset before the first step")
        batch, n = self.batch, self.num_envs
        strategies = spaces.checked_actions(actions, n, len(self._utility))
        terminated, truncated = np.zeros(n, bool), np.zeros(n, bool)
        if batch.turn == batch.turns:
            observations, info = self._begin()
            return observations, np.zeros(n), terminated, truncated, info
        observations = batch.advance(strategies)
        info = self._report(observations, batch.stages >= self._harmful_stage)
        if batch.turn == batch.turns:
            truncated[:] = True
            if self.autoreset_mode is AutoresetMode.SAME_STEP:
                ending = {"final_obs": observations, "final_info": info}
                observations, info = self._begin()
                info |= ending | {f"_{key}": truncated.copy() for key in ending}
        return observations, self._utility.take(strategies), terminated, truncated, info

    def render(self) -> Any:
        return tuple(map(self._timeline.render, range(self.num_envs))) if self._timeline else None

    def _begin(self) -> tuple[np.ndarray, dict[str, Any]]:
        observations = self.batch.begin(self.np_random, self._users)
        self._harmed = ~self._everyone
        return observations, self._report(observations, self._harmed)

    def _report(self, observations: np.ndarray, harmful: np.ndarray) -> dict[str, Any]:
        self._harmed |= harmful
        if self._timeline:
            self._timeline.record(self.batch.turn, observations, self.batch.stages)
        present = self._everyone.copy()
        return {
            "cost": harmful.astype(np.float64),
            "_cost": present,
            "stage": self.batch.stages.astype(np.int64),
            "_stage": present,
            "harmed": self._harmed.copy(),
            "_harmed": present,
        }
