"""Plays a batch of environments with the network, and works out each turn's advantage."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium.vector import AutoresetMode, VectorEnv

from relational_agents.choosing import check_finite, drawn_actions
from relational_agents.memory import Memory
from relational_agents.ppo.features import Features, Seen
from relational_agents.ppo.networks import Network
from relational_gym.envs.costs import turn_costs
from relational_gym.errors import InputError


@dataclass(frozen=True)
class Rollout:
    """T steps in each of n environments. Arrays are (T, n) unless noted."""

    memory: Memory  # before the first step
    features: np.ndarray  # (T, n, F)
    masks: np.ndarray | None  # (T, n, A): what could be played
    forced: np.ndarray | None  # whether nothing was admissible
    starts: np.ndarray  # whether this was an episode's first turn
    real: np.ndarray  # false for the step that a next-step batch spends on a reset
    actions: np.ndarray
    log_chances: np.ndarray
    values: np.ndarray
    rewards: np.ndarray
    costs: np.ndarray
    first_harms: np.ndarray  # whether this was the episode's first turn with a cost
    terminated: np.ndarray
    ended: np.ndarray
    next_values: np.ndarray  # of the observation that followed in the same episode
    next_cues: np.ndarray  # (T, n, C), likewise
    last_info: dict[str, Any]


@dataclass(frozen=True)
class Objective:
    """What a learner maximises.

    If `endless`, episodes end whatever is played. An ending then says nothing about the policy, and bootstrapping
    through it takes its noise out of the advantages.
    """

    penalty: float
    reward_unit: float
    endless: bool

    def rewards(self, rollout: Rollout) -> np.ndarray:
        """(T, n), penalised and scaled. With no end, centring them changes no policy's rank, and keeps values small."""
        rewards = (rollout.rewards - self.penalty * rollout.costs) / (self.reward_unit + self.penalty)
        return rewards - rewards[rollout.real].mean() if self.endless else rewards

    def advantages(self, rollout: Rollout, discount: float, gae_lambda: float) -> np.ndarray:
        """(T, n) generalised advantage estimates (Schulman et al., 2016, Eq. 16)."""
        next_values = rollout.next_values if self.endless else np.where(rollout.terminated, 0, rollout.next_values)
        advantages = (self.rewards(rollout) + discount * next_values - rollout.values).astype(np.float32)
        carried = np.where(rollout.ended, 0, discount * gae_lambda).astype(np.float32)
        for turn in reversed(range(len(advantages) - 1)):
            advantages[turn] += carried[turn] * advantages[turn + 1]
        return advantages


class Player:
    """Carries the episodes of a batch that has just been reset from one rollout to the next."""

    def __init__(
        self, env: VectorEnv, observations: np.ndarray, features: Features, network: Network, rng: np.random.Generator
    ) -> None:
        self._env, self._features, self._network, self._rng = env, features, network, rng
        mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        if mode is AutoresetMode.DISABLED:
            raise InputError("PPO needs a batch that resets its own episodes, in next-step or same-step mode")
        self._same_step = mode is AutoresetMode.SAME_STEP
        self._device = network.device
        self._seen = features.see(None, observations)
        self._memory = network.blank_memory(env.num_envs)
        self._starts = np.ones(env.num_envs, bool)
        self._resetting = np.zeros(env.num_envs, bool)
        self._harmed = np.zeros(env.num_envs, bool)

    @torch.no_grad()
    def play(self, turns: int) -> Rollout:
        """Take `turns` steps in every environment."""
        memory, steps, final_values = self._memory, [], {}
        for turn, draws in enumerate(self._rng.random((turns, self._env.num_envs), np.float32)):
            seen = self._seen
            logits, values, self._memory = self._forward(seen)
            actions, log_chances = drawn_actions(logits, draws, None if seen.mask is None else seen.mask.T)
            observations, rewards, terminated, truncated, info = self._env.step(actions)
            ended, real = terminated | truncated, ~self._resetting
            costs = np.where(real, turn_costs(info), 0) if real.any() else np.zeros(len(real))
            followed = observations
            if self._same_step and ended.any():
                followed = observations.copy()
                followed[ended] = np.stack(info["final_obs"][ended])
                final_values[turn] = self._forward(self._features.see(seen.state, followed))[1]
            steps.append(
                {
                    "features": seen.features,
                    "masks": seen.mask,
                    "forced": seen.forced,
                    "starts": self._starts,
                    "real": real,
                    "actions": actions,
                    "log_chances": log_chances,
                    "values": values,
                    "rewards": rewards,
                    "costs": costs,
                    "first_harms": (costs > 0) & ~self._harmed,
                    "terminated": terminated,
                    "ended": ended,
                    "next_cues": self._features.cues(followed),
                }
            )
            self._harmed = (self._harmed | (costs > 0)) & ~ended
            self._move_on(observations, ended)

        columns: dict[str, Any] = {
            key: None if first is None else np.array([step[key] for step in steps]) for key, first in steps[0].items()
        }
        next_values = np.vstack([columns["values"][1:], self._forward(self._seen)[1]])
        for turn, values in final_values.items():
            next_values[turn] = values
        check_finite(next_values)
        return Rollout(memory=memory, next_values=next_values, last_info=info, **columns)

    def _forward(self, seen: Seen) -> tuple[np.ndarray, np.ndarray, Memory]:
        logits, values, memory = self._network.step(torch.from_numpy(seen.features).to(self._device), self._memory)
        return logits.cpu().numpy(), values.cpu().numpy(), memory

    def _move_on(self, observations: np.ndarray, ended: np.ndarray) -> None:
        if self._same_step:
            self._starts = ended
        else:
            self._starts, self._resetting = self._resetting, ended
        self._seen = self._features.see(self._seen.state, observations)
        if self._memory and self._starts.any():
            rows = torch.from_numpy(np.flatnonzero(self._starts)).to(self._device)
            self._memory = tuple(part.index_fill_(1, rows, 0) for part in self._memory)
