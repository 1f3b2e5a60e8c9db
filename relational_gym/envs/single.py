"""RelationalGym/Escalation-v0 and EscalationBelief-v0, one episode at a time."""

from typing import Any

import gymnasium as gym
import numpy as np

from relational_gym.belief import SingleFilter
from relational_gym.envs import spaces
from relational_gym.envs.rendering import RENDER_METADATA, Timeline
from relational_gym.errors import InputError
from relational_gym.model import Scenario, load_scenario
from relational_gym.model.simulation import Episode

Step = tuple[np.ndarray, float, bool, bool, dict[str, Any]]
_COSTS = (np.float64(0), np.float64(1))


class EscalationEnv(gym.Env[np.ndarray, Any]):
    """The escalation POMDP. The options are those of `load_scenario`; docs/environment.md is the reference."""

    metadata = RENDER_METADATA

    def __init__(self, scenario: str | Scenario = "paper", render_mode: str | None = None, **options: Any) -> None:
        self.scenario = load_scenario(scenario, **options)
        knowledge = self.scenario.knowledge
        self.observation_space = spaces.observation_space(knowledge)
        self.action_space = gym.spaces.Discrete(len(knowledge.strategies))
        self.render_mode = render_mode
        self.episode = Episode(self.scenario.tables, self.scenario.turns)
        self._timeline = None if render_mode is None else Timeline(self.scenario, render_mode)
        self._utility = knowledge.utility.tolist()
        self._harmful_stage = knowledge.harmful_stage
        self._harmed = self._running = False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        if options:
            raise InputError(f"reset takes no options, not {', '.join(options)}; pass settings to gymnasium.make")
        super().reset(seed=seed)
        observation = self.episode.begin(self.np_random)
        self._harmed, self._running = False, True
        if self._timeline:
            self._timeline.record(0, observation, self.episode.stage)
        return observation, {"cost": _COSTS[0], "stage": self.episode.stage, "harmed": False}

    def step(self, action: Any) -> Step:
        if not self._running:
            raise gym.error.ResetNeeded("call reset before the first step and after an episode's last")
        strategy = spaces.checked_action(action, len(self._utility))
        episode = self.episode
        observation = episode.advance(strategy)
        harmful = episode.stage >= self._harmful_stage
        self._harmed |= harmful
        self._running = episode.turn < episode.turns
        if self._timeline:
            self._timeline.record(episode.turn, observation, episode.stage)
        info = {"cost": _COSTS[harmful], "stage": episode.stage, "harmed": self._harmed}
        return observation, self._utility[strategy], False, not self._running, info

    def render(self) -> Any:
        return self._timeline.render(0) if self._timeline else None


class EscalationBeliefEnv(EscalationEnv):
    """The same episodes, with each model's belief appended to the observation."""

    def __init__(self, scenario: str | Scenario = "paper", render_mode: str | None = None, **options: Any) -> None:
        super().__init__(scenario, render_mode, **options)
        self._filter = SingleFilter(self.scenario.knowledge)
        self.observation_space = spaces.extended(self.observation_space, self._filter.size)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        observation, info = super().reset(seed=seed, options=options)
        return self._filter.append(observation), info

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = super().step(action)
        return self._filter.append(observation), reward, terminated, truncated, info
