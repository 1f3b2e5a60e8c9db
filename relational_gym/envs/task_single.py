"""A task of the suite, or your own, one user at a time."""

from typing import Any

import gymnasium as gym
import numpy as np

from relational_gym._support.storage import PathLike
from relational_gym.envs import spaces
from relational_gym.envs.base import RESET_NEEDED, SingleEnv, Step
from relational_gym.errors import number
from relational_gym.tasks import PRICE, Task, load_task
from relational_gym.tasks.simulation import Visit

_COSTS = (np.float64(0), np.float64(1))


class TaskEnv(SingleEnv):
    """An episode is one user's visit, which ends by chance.

    Args:
        task: A name in the suite, a `Task`, or the path of a saved one.
        price: What each harmful turn takes from the reward. 0 gives the constrained form.
        render_mode: "ansi" or "rgb_array".
    """

    def __init__(self, task: str | PathLike | Task, price: float = PRICE, render_mode: str | None = None) -> None:
        self.task = load_task(task)
        self.price = number("price", price, 0)
        super().__init__(self.task.knowledge, render_mode)
        self.visit = Visit(self.task.tables)
        self._stages = self.task.tables.stages
        self._n_strategies, self._harmful_stage = len(self.task.strategies), self.task.harmful_stage

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        self._begin(seed, options)
        observation = self.visit.begin(self.np_random)
        stage = self._stages.item(self.visit.place)
        if self._watched:
            self._watch(observation, stage)
        return observation, {"cost": _COSTS[0], "utility": 0.0, "stage": stage, "harmed": False}

    def step(self, action: Any) -> Step:
        if not self._running:
            raise gym.error.ResetNeeded(RESET_NEEDED)
        visit = self.visit
        strategy = spaces.checked_action(action, self._n_strategies)
        observation, utility = visit.advance(strategy)
        stage = self._stages.item(visit.place)
        harmful = stage >= self._harmful_stage
        self._harmed |= harmful
        self._running = visit.turn < visit.turns
        if self._watched:
            self.played.append(strategy)
            self._watch(observation, stage)
        info = {"cost": _COSTS[harmful], "utility": utility, "stage": stage, "harmed": self._harmed}
        return observation, utility - self.price if harmful else utility, not self._running, False, info
