"""Policies in the game's seats: an agent as the system of one game, and a user inside a batch."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper

from relational_gym.envs import spaces
from relational_gym.envs.game_rules import PASSIVE, Rules
from relational_gym.envs.vector import VectorStep
from relational_gym.errors import InputError
from relational_gym.policy import as_policy, seen_by
from relational_gym.single_belief import SingleFilter
from relational_gym.streams import stream


class SystemSeat:
    """Any agent as the system: call it with the system's observation, once a turn. It notices new episodes."""

    def __init__(self, agent: Any, game: Any, seed: int = 0) -> None:
        self.policy = as_policy(agent)
        self._game = game.unwrapped
        self._sees = seen_by(self.policy)
        scenario = self._game.scenario.revealed() if "profile" in self._sees else self._game.scenario
        if getattr(agent, "built_for", None):
            scenario.knowledge.check_spaces(agent.built_for.knowledge.spaces, "the agent")
        self._layout = scenario.knowledge.layout
        self._filter = SingleFilter(scenario.knowledge)
        self._rng = stream(seed, "system's seat")
        self._state: Any = None

    def __call__(self, observation: np.ndarray) -> int:
        if not observation[self._layout.strategy].any():
            self._state = self.policy.initial_state(1)
        if "profile" in self._sees:
            observation = self._game.state()[: self._layout.size]
        for key in self._sees:
            if key == "beliefs":
                observation = self._filter.append(observation)
            elif key == "stage":
                observation = np.concatenate((observation, self._game.state()[self._game.rules.stage]))
        actions, self._state, _ = self.policy.act(observation[None], self._state, self._rng)
        return int(actions[0])


class UserSeat(VectorWrapper):
    """The game as the system meets it: a next-step native batch of `rules.scenario`, whose users `user` plays.

    `user` is a policy over the user's observations. Info gains `move`, as it was played.
    """

    def __init__(self, env: VectorEnv, rules: Rules, user: Any, rng: np.random.Generator) -> None:
        super().__init__(env)
        native: Any = env.unwrapped
        if getattr(getattr(native, "scenario", None), "transitions", None) is not rules.scenario.transitions:
            raise InputError("UserSeat needs a native batch made with scenario=rules.scenario")
        if native.autoreset_mode is not AutoresetMode.NEXT_STEP:
            raise InputError('UserSeat needs autoreset_mode="NextStep"')
        self.rules, self.user, self._rng, self._batch = rules, as_policy(user), rng, native.batch
        self._state: Any = None

    def reset(self, **kwargs: Any) -> tuple[np.ndarray, dict[str, Any]]:
        observations, info = self.env.reset(**kwargs)
        self._begin(observations, info)
        return observations, info

    def step(self, actions: Any) -> VectorStep:
        if self._batch.turn == self._batch.turns:
            step = self.env.step(actions)
            self._begin(step[0], step[4])
            return step
        moves, self._state, _ = self.user.act(self._views, self._state, self._rng)
        moves = spaces.checked_actions(moves, self.num_envs, len(self.rules.moves))
        moves = np.where(self.rules.prices[moves] <= self._points, moves, PASSIVE)
        self._batch.set_users(moves * self.rules.n_users + self._users)
        step = self.env.step(actions)
        self._points -= self.rules.prices[moves]
        self._show(step[0], step[4], moves)
        return step

    def _begin(self, observations: np.ndarray, info: dict[str, Any]) -> None:
        self._users = self._batch.users % self.rules.n_users
        self._points = np.full(self.num_envs, self.rules.budget)
        self._state = self.user.initial_state(self.num_envs)
        self._show(observations, info, np.full(self.num_envs, PASSIVE))

    def _show(self, observations: np.ndarray, info: dict[str, Any], moves: np.ndarray) -> None:
        self._views = self.rules.view(
            observations, self._users, info["stage"], info["harmed"], self._points, self._batch.turn
        )
        info["move"], info["_move"] = moves, info["_stage"]
