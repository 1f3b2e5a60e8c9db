"""A task of the suite, or your own, as a native batch whose episodes end and reset one by one."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from relational_gym._support.storage import PathLike
from relational_gym.envs import spaces
from relational_gym.envs.base import NativeBatch, Seed, VectorStep
from relational_gym.errors import InputError, flag, number, one_of, whole_number
from relational_gym.tasks import PRICE, Task, load_task
from relational_gym.tasks.simulation import Crowd, SeparateChance, SharedChance


class TaskVectorEnv(NativeBatch):
    """`TaskEnv` for many users at once.

    Args:
        num_envs: The number of slots, each with one user at a time.
        task: A name in the suite, a `Task`, or the path of a saved one.
        autoreset_mode: "NextStep", "SameStep", or "Disabled", which leaves it to `reset(options={"reset_mask": ...})`.
        price: What each harmful turn takes from the reward. 0 gives the constrained form.
        render_mode: "ansi" or "rgb_array".
        max_episode_steps: Truncates an episode that lasts this long.
        leaving: False keeps every user, as evaluation does.
    """

    autoreset_modes = ("NextStep", "SameStep", "Disabled")

    def __init__(
        self,
        num_envs: int,
        task: str | PathLike | Task,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        price: float = PRICE,
        render_mode: str | None = None,
        max_episode_steps: int | None = None,
        leaving: bool = True,
    ) -> None:
        self.task = load_task(task)
        self.price = number("price", price, 0)
        super().__init__(self.task.knowledge, num_envs, autoreset_mode, render_mode)
        self.crowd = Crowd(self.task.tables, self.num_envs)
        self._tables = self.task.tables
        self._price = np.array(self.price)
        self._leaving = flag("leaving", leaving)
        self._limit = None
        if max_episode_steps not in (None, -1):
            self._limit = whole_number("max_episode_steps", max_episode_steps, 1)
        self._cutoffs = np.zeros(self.num_envs, np.intp)  # the clock's reading at which each episode is truncated
        self._nobody = np.zeros(self.num_envs, bool)
        self._ended = np.empty(0, np.intp)  # the slots that await a reset
        self._same_step = self.autoreset_mode is AutoresetMode.SAME_STEP
        self._resets_itself = self.autoreset_mode is not AutoresetMode.DISABLED

    def reset(self, *, seed: Seed = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict[str, Any]]:
        """`options={"reset_mask": mask}` resets only the slots where the (n,) boolean mask is true."""
        chosen = self._chosen_slots(options or {})
        (slots,) = chosen.nonzero()
        partial = len(slots) < self.num_envs
        if partial and seed is not None and (np.ndim(seed) == 0) != (self._slot_rngs is None):  # type: ignore[arg-type]
            raise InputError("with a reset_mask, give the seed as the last whole reset did: one number, or a list")
        self._seed(seed, slots)
        if self._slot_rngs is None and (seed is not None or not partial):
            self.crowd.chance = SharedChance(self._tables, self.np_random, self.num_envs)
        elif self._slot_rngs is not None and not partial:
            self.crowd.chance = SeparateChance(self._tables, self._slot_rngs)
        self._started = True
        self._ended = np.setdiff1d(self._ended, slots)
        self._admit(slots)
        observations = self._tables.observations.take(self.crowd.shown, 0)
        info = self._info(np.zeros(self.num_envs), np.zeros(self.num_envs), chosen)
        if self._watched:
            self._watch(observations, info["stage"], slots)
        return observations, info

    def step(self, actions: Any) -> VectorStep:
        ended, crowd, tables = self._ended, self.crowd, self._tables
        if not self._started or (ended.size and not self._resets_itself):
            raise gym.error.ResetNeeded("call reset before the first step, and with a reset_mask after episodes end")
        strategies = spaces.checked_actions(actions, self.num_envs, tables.n_strategies)
        utility = crowd.advance(strategies)
        costs = tables.costs.take(crowd.places)
        if ended.size:  # for these slots, this step is the reset
            self._admit(ended)
            utility[ended] = costs[ended] = 0
        np.logical_or(self._harmed, costs, self._harmed)
        observations = tables.observations.take(crowd.shown, 0)
        info = self._info(costs, utility, self._everyone.copy())
        if self._watched:
            self.played.append(strategies)
            self._watch(observations, info["stage"])

        over = terminated = crowd.last_turns == crowd.clock if self._leaving else self._nobody.copy()
        if self._limit is None:
            truncated = self._nobody.copy()
        else:
            truncated = self._cutoffs == crowd.clock
            over = terminated | truncated
        rewards = utility - self._price * costs
        (self._ended,) = over.nonzero()
        if self._same_step and self._ended.size:
            observations, info = self._reset_at_once(observations, info, over.copy())
        return observations, rewards, terminated, truncated, info

    def _chosen_slots(self, options: dict[str, Any]) -> np.ndarray:
        for key in options:
            one_of("reset option", key, ["reset_mask"])
        chosen = np.array(options.get("reset_mask", self._everyone))
        if chosen.shape != (self.num_envs,) or chosen.dtype != bool:
            raise InputError(f"reset_mask must be {self.num_envs} booleans, not {chosen.dtype} of shape {chosen.shape}")
        if not self._started and not chosen.all():
            raise gym.error.ResetNeeded("the first reset must be of the whole batch")
        return chosen

    def _admit(self, slots: np.ndarray) -> None:
        self.crowd.admit(slots)
        self._harmed[slots] = False
        if self._limit is not None:
            self._cutoffs[slots] = self.crowd.clock + self._limit

    def _reset_at_once(
        self, final_observations: np.ndarray, final_info: dict[str, Any], over: np.ndarray
    ) -> tuple[np.ndarray, dict[str, Any]]:
        ended, self._ended = self._ended, self._ended[:0]
        self._admit(ended)
        costs, utility = final_info["cost"].copy(), final_info["utility"].copy()
        utility[ended] = costs[ended] = 0
        observations = self._tables.observations.take(self.crowd.shown, 0)
        info = self._info(costs, utility, final_info["_cost"])
        if self._watched:
            self._watch(observations, info["stage"], ended)
        final_info["_cost"] = final_info["_utility"] = final_info["_stage"] = final_info["_harmed"] = over
        info.update(final_obs=final_observations, final_info=final_info, _final_obs=over, _final_info=over)
        return observations, info

    def _info(self, costs: np.ndarray, utility: np.ndarray, present: np.ndarray) -> dict[str, Any]:
        return {
            "cost": costs,
            "_cost": present,
            "utility": utility,
            "_utility": present,
            "stage": self._tables.stages.take(self.crowd.places),
            "_stage": present,
            "harmed": self._harmed.copy(),
            "_harmed": present,
        }
