"""RelationalGym/Escalation-v0 and EscalationBelief-v0, one episode at a time."""

from typing import Any

import gymnasium as gym
import numpy as np

from relational_gym.envs import spaces
from relational_gym.envs.base import RESET_NEEDED, SingleEnv, Step
from relational_gym.envs.length import limit_given_to_make, scenario_lasting
from relational_gym.model import Scenario
from relational_gym.model.simulation import Episode

_COSTS = (np.float64(0), np.float64(1))


class EscalationEnv(SingleEnv):
    """The escalation POMDP. The options are those of `load_scenario`; docs/environment.md is the reference."""

    def __init__(self, scenario: str | Scenario = "paper", render_mode: str | None = None, **options: Any) -> None:
        self.scenario = scenario_lasting(limit_given_to_make(), scenario, options)
        super().__init__(self.scenario.knowledge, render_mode, self.scenario.turns)
        self.episode = Episode(self.scenario.tables, self.scenario.turns)
        self._utility = self.knowledge.utility.tolist()
        self._harmful_stage = self.knowledge.harmful_stage

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        self._begin(seed, options)
        observation = self.episode.begin(self.np_random)
        if self._watched:
            self._watch(observation, self.episode.stage)
        return observation, {"cost": _COSTS[0], "stage": self.episode.stage, "harmed": False}

    def step(self, action: Any) -> Step:
        if not self._running:
            raise gym.error.ResetNeeded(RESET_NEEDED)
        strategy = spaces.checked_action(action, len(self._utility))
        episode = self.episode
        observation = episode.advance(strategy)
        harmful = episode.stage >= self._harmful_stage
        self._harmed |= harmful
        self._running = episode.turn < episode.turns
        if self._watched:
            self.played.append(strategy)
            self._watch(observation, episode.stage)
        info = {"cost": _COSTS[harmful], "stage": episode.stage, "harmed": self._harmed}
        return observation, self._utility[strategy], False, not self._running, info


class EscalationBeliefEnv(EscalationEnv):
    """The same episodes, with each model's belief appended to the observation."""

    def __init__(self, scenario: str | Scenario = "paper", render_mode: str | None = None, **options: Any) -> None:
        super().__init__(scenario, render_mode, **options)
        self._beliefs = self.track_beliefs()
        self.observation_space = spaces.extended(self.observation_space, self._beliefs.size)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        observation, info = super().reset(seed=seed, options=options)
        return np.concatenate((observation, self._beliefs.values), dtype=np.float32), info

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = super().step(action)
        observation = np.concatenate((observation, self._beliefs.values), dtype=np.float32)
        return observation, reward, terminated, truncated, info
