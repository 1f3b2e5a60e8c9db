"""Rounds of play, for `counter` and `drqn`. Each begins with new users, so a run can resume between any two."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import VectorEnv

from relational_gym.envs.costs import turn_costs
from relational_gym.errors import InputError
from relational_gym.model.knowledge import Briefing

Choose = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From (n, F) features, and (n,) booleans that mark an episode's first message, to (n,) actions."""


@dataclass(frozen=True)
class Sizes:
    """Of what a learner sees and does."""

    observation: int
    features: int  # how many of an observation's values it is shown, from the first
    actions: int

    @classmethod
    def of(cls, knowledge: Briefing, env: VectorEnv | None = None) -> "Sizes":
        """Those of `env`, which in a variant may differ from what `knowledge` describes.

        Escalation-v0's profile is not shown: it is constant in training, so nothing would be learned about it.
        """
        layout = knowledge.layout
        size, actions = (layout.size, len(knowledge.strategies)) if env is None else _space_sizes(env)
        return cls(size, layout.profile.start if size == layout.size else size, actions)

    def shown(self, observations: np.ndarray) -> np.ndarray:
        """(n, features), as float32."""
        flat = observations.reshape(len(observations), -1)
        if flat.shape[1] != self.observation:
            raise InputError(
                f"this agent was trained on observations of {self.observation} values, not {flat.shape[1]}; "
                "give it the wrappers of its training"
            )
        return np.asarray(flat[:, : self.features], np.float32)


@dataclass(frozen=True)
class Round:
    """T steps of n slots. The step after an episode's end shows its last message and resets the slot: it is no turn."""

    features: np.ndarray  # (T + 1, n, F)
    starts: np.ndarray  # (T + 1, n): whether the message is an episode's first
    actions: np.ndarray  # (T, n)
    rewards: np.ndarray  # (T, n)
    costs: np.ndarray  # (T, n)
    terminated: np.ndarray  # (T, n)

    @property
    def real(self) -> np.ndarray:
        """(T, n): whether the step was a turn."""
        return ~self.starts[1:]

    @property
    def curves(self) -> dict[str, float]:
        """Means for a turn, to log."""
        real = self.real
        return {"train/reward": float(self.rewards[real].mean()), "train/harmful_turns": float(self.costs[real].mean())}


def play_round(env: VectorEnv, sizes: Sizes, choose: Choose, steps: int, seed: int) -> Round:
    """Reset a batch that is in next-step mode, and step it `steps` times."""
    shape = steps, env.num_envs
    features = np.empty((steps + 1, env.num_envs, sizes.features), np.float32)
    starts = np.ones((steps + 1, env.num_envs), bool)
    actions, terminated = np.empty(shape, np.int64), np.empty(shape, bool)
    rewards, costs = np.empty(shape, np.float32), np.empty(shape, np.float32)

    features[0] = sizes.shown(env.reset(seed=seed)[0])
    ended = np.zeros(env.num_envs, bool)
    for step in range(steps):
        actions[step] = choose(features[step], starts[step])
        observations, rewards[step], terminated[step], truncated, info = env.step(actions[step])
        features[step + 1], starts[step + 1], costs[step] = sizes.shown(observations), ended, turn_costs(info)
        ended = terminated[step] | truncated
    return Round(features, starts, actions, rewards, costs, terminated)


def _space_sizes(env: VectorEnv) -> tuple[int, int]:
    observations, actions = env.single_observation_space, env.single_action_space
    if not isinstance(observations, Box):
        raise InputError(f"this agent takes Box observations, not {observations}; wrap them in FlattenObservation")
    if not isinstance(actions, Discrete) or actions.start != 0:
        raise InputError(f"this agent takes Discrete actions that start at 0, not {actions}")
    return math.prod(observations.shape), int(actions.n)
