"""RelationalGym/Escalation-v0 as a native batch."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from relational_gym.envs import spaces
from relational_gym.envs.base import MAX_ENVS, NativeBatch, Seed, VectorStep
from relational_gym.envs.length import scenario_lasting
from relational_gym.errors import InputError, one_of
from relational_gym.model import Scenario
from relational_gym.model.simulation import Batch

__all__ = ["MAX_ENVS", "EscalationVectorEnv", "VectorStep"]


class EscalationVectorEnv(NativeBatch):
    """Episodes all have one length, so the whole batch begins and ends together."""

    def __init__(
        self,
        num_envs: int = 1,
        scenario: str | Scenario = "paper",
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
        max_episode_steps: int | None = None,
        **options: Any,
    ) -> None:
        self.scenario = scenario_lasting(max_episode_steps, scenario, options)
        turns = self.scenario.turns if max_episode_steps in (None, -1) else int(max_episode_steps or 0)
        super().__init__(self.scenario.knowledge, num_envs, autoreset_mode, render_mode, turns)
        self.batch = Batch(self.scenario.tables, turns, self.num_envs)
        self._utility = self.knowledge.utility
        self._harmful_stage = np.array(self.knowledge.harmful_stage, np.uint32)
        self._all_slots = np.arange(self.num_envs)

    def reset(self, *, seed: Seed = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict[str, Any]]:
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
        self._seed(seed, self._all_slots)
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
        if self._watched:
            self.played.append(strategies)
            self._watch(observations, batch.stages)
        info = self._report(batch.stages >= self._harmful_stage)
        if batch.turn == batch.turns:
            truncated[:] = True
            if self.autoreset_mode is AutoresetMode.SAME_STEP:
                ending = {"final_obs": observations, "final_info": info}
                observations, info = self._begin()
                info.update(ending, _final_obs=truncated.copy(), _final_info=truncated.copy())
        return observations, self._utility.take(strategies), terminated, truncated, info

    def _begin(self) -> tuple[np.ndarray, dict[str, Any]]:
        observations = self.batch.begin(self._slot_rngs or self.np_random, self._users)
        self._harmed = ~self._everyone
        if self._watched:
            self._watch(observations, self.batch.stages, self._all_slots)
        return observations, self._report(self._harmed)

    def _report(self, harmful: np.ndarray) -> dict[str, Any]:
        self._harmed |= harmful
        present = self._everyone.copy()
        return {
            "cost": harmful.astype(np.float64),
            "_cost": present,
            "stage": self.batch.stages.astype(np.int64),
            "_stage": present,
            "harmed": self._harmed.copy(),
            "_harmed": present,
        }
