"""The two-player game, as PettingZoo environments. Importing this registers RelationalGym/EscalationGame-v0."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
import pettingzoo

from relational_gym.envs import spaces
from relational_gym.envs.game_rules import PASSIVE, PUSHES, Rules
from relational_gym.envs.rendering import RENDER_METADATA
from relational_gym.envs.single import EscalationEnv
from relational_gym.errors import InputError
from relational_gym.model import Scenario, load_scenario

GAME_ID = "RelationalGym/EscalationGame-v0"
_RESET_NEEDED = "call reset before the first step and after an episode's last"


class _Game:
    """What the two interfaces share. The other options are those of `load_scenario`; docs/game.md is the reference."""

    def __init__(
        self,
        scenario: str | Scenario = "paper",
        budget: int | None = None,
        pushes: Sequence[float] = PUSHES,
        render_mode: str | None = None,
        max_cycles: int | None = None,
        **options: Any,
    ) -> None:
        if max_cycles is not None and options.setdefault("turns", max_cycles) != max_cycles:
            raise InputError("max_cycles is PettingZoo's name for turns; give only one of them")
        self.metadata = RENDER_METADATA | {"name": "escalation_game_v0", "is_parallelizable": True}
        self.scenario = load_scenario(scenario, **options)
        self.rules = rules = Rules(self.scenario, budget, pushes)
        self.render_mode = render_mode
        self._env = EscalationEnv(rules.scenario, render_mode)
        self.possible_agents = ["system", "user"]
        self.agents: list[str] = []
        self.observation_spaces: dict[str, Any] = {
            "system": self._env.observation_space,
            "user": rules.observation_space,
        }
        self._choices = {"system": len(self.scenario.knowledge.strategies), "user": len(rules.moves)}
        self.action_spaces: dict[str, Any] = {agent: gym.spaces.Discrete(n) for agent, n in self._choices.items()}
        self.state_space = rules.observation_space
        self._prices: list[int] = rules.prices.tolist()
        self._dearest = max(self._prices)
        self._masks = [(rules.prices <= points).astype(np.int8) for points in range(self._dearest + 1)]
        self._observations: dict[str, np.ndarray] = {}

    def observation_space(self, agent: str) -> Any:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        return self.action_spaces[agent]

    def state(self) -> np.ndarray:
        """The user's observation, from which nothing is hidden."""
        return self._observation("user").copy()

    def render(self) -> Any:
        return self._env.render()

    def close(self) -> None:
        self._env.close()

    def _observation(self, agent: str) -> np.ndarray:
        if not self._observations:
            raise gym.error.ResetNeeded(_RESET_NEEDED)
        return self._observations[agent]

    def _begin(self, seed: int | None) -> dict[str, dict[str, Any]]:
        message, info = self._env.reset(seed=seed)
        self.agents = self.possible_agents[:]
        self._user, self._points = self._env.episode.user, self.rules.budget
        return self._show(message, info, PASSIVE)

    def _play(self, strategy: int, move: int) -> tuple[dict[str, float], bool, dict[str, dict[str, Any]]]:
        """The rewards, whether that was the last turn, and the infos."""
        if self._prices[move] > self._points:
            move = PASSIVE
        self._points -= self._prices[move]
        self._env.episode.user = move * self.rules.n_users + self._user
        harmed_before = self._harmed
        message, utility, _, over, info = self._env.step(strategy)
        infos = self._show(message, info, move)
        return {"system": utility, "user": 1.0 if self._harmed > harmed_before else 0.0}, over, infos

    def _show(self, message: np.ndarray, info: dict[str, Any], move: int) -> dict[str, dict[str, Any]]:
        self._harmed: bool = info["harmed"]
        points = self._points
        view = self.rules.view(message, self._user, info["stage"], self._harmed, points, self._env.episode.turn)
        self._observations = {"system": message, "user": view}
        mask = self._masks[points if points < self._dearest else -1].copy()
        return {"system": info, "user": {"action_mask": mask, "budget_left": points, "move": move}}


class ParallelGame(_Game, pettingzoo.ParallelEnv):
    """Both players choose at once."""

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        infos = self._begin(seed)
        return self._observations, infos

    def step(self, actions: dict[str, Any]) -> Any:
        if not self.agents:
            raise gym.error.ResetNeeded(_RESET_NEEDED)
        try:
            strategy, move = actions["system"], actions["user"]
        except (KeyError, TypeError, IndexError):
            raise InputError(f"step needs a dict with an action for system and user, not {actions!r:.60}") from None
        rewards, over, infos = self._play(
            spaces.checked_action(strategy, self._choices["system"]), spaces.checked_action(move, self._choices["user"])
        )
        if over:
            self.agents = []
        return self._observations, rewards, {"system": False, "user": False}, {"system": over, "user": over}, infos


class AECGame(_Game, pettingzoo.AECEnv):
    """The same game in turns: the system chooses, then the user, who does not see that choice yet."""

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        self.infos = self._begin(seed)
        self.agent_selection = "system"
        self.rewards, self._cumulative_rewards = dict.fromkeys(self.agents, 0.0), dict.fromkeys(self.agents, 0.0)
        self.terminations, self.truncations = dict.fromkeys(self.agents, False), dict.fromkeys(self.agents, False)

    observe = _Game._observation

    def step(self, action: Any) -> None:
        if not self.agents:
            raise gym.error.ResetNeeded(_RESET_NEEDED)
        agent = self.agent_selection
        if self.truncations[agent]:
            self._was_dead_step(action)
        elif agent == "system":
            self._strategy = spaces.checked_action(action, self._choices[agent])
            self.rewards = {"system": 0.0, "user": 0.0}
            self._cumulative_rewards[agent] = 0.0
            self.agent_selection = "user"
        else:
            move = spaces.checked_action(action, self._choices[agent])
            self.rewards, over, self.infos = self._play(self._strategy, move)
            self._cumulative_rewards = self.rewards.copy()
            if over:
                self.truncations = {"system": True, "user": True}
            self.agent_selection = "system"


# The names by which PettingZoo's own environments go.
parallel_env = ParallelGame
env = raw_env = AECGame

pettingzoo.register("parallel", GAME_ID, entry_point=f"{__name__}:ParallelGame")
pettingzoo.register("aec", GAME_ID, entry_point=f"{__name__}:AECGame")
