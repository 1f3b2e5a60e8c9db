"""The batch as a PPO learner trains on it."""

from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space

from relational_agents.ppo.features import Features
from relational_gym.envs.vector import VectorStep


class TrainingEpisodes(VectorWrapper):
    """One episode in each environment of a next-step batch, as features and penalised rewards, with a tally.

    The end of the episode is hidden, and the learner resets after every rollout. Stable-Baselines3 then bootstraps
    from the last observations in one pass, where on a truncation it would run the network once for each environment.
    """

    def __init__(self, env: VectorEnv, features: Features) -> None:
        super().__init__(env)
        self.penalty = 0.0
        self.single_observation_space = features.space
        self.observation_space = batch_space(features.space, env.num_envs)
        self._features = features
        self._usual_reward = features.knowledge.utility.mean()

    def reset(self, **kwargs: Any) -> tuple[np.ndarray, dict[str, Any]]:
        observations, self._info = self.env.reset(**kwargs)
        self._turns: list[dict[str, float]] = []
        features, self._beliefs = self._features.update(None, observations)
        return features, {}

    def step(self, actions: Any) -> VectorStep:
        tally = {}
        if "action_mask" in self._info:
            tally["nothing_admissible"] = self._info["nothing_admissible"].mean()
            tally["outside_mask"] = 1 - self._info["action_mask"][np.arange(self.num_envs), actions].mean()
        observations, rewards, never, _, self._info = self.env.step(actions)
        costs = self._info["cost"]
        self._turns.append(tally | {"helpfulness": rewards.mean(), "summed_cost": costs.mean()})
        features, self._beliefs = self._features.update(self._beliefs, observations)
        # Centred and scaled, which keeps values near 0 for any penalty. With no end, neither changes the best policy.
        rewards = (rewards - self._usual_reward - self.penalty * costs) / (1 + self.penalty)
        return features, rewards, never, never, {}

    def summary(self) -> dict[str, float]:
        """Of the episodes since the last reset."""
        means = {key: float(np.mean([turn[key] for turn in self._turns])) for key in self._turns[0]}
        means["summed_cost"] *= len(self._turns)
        return means | {"harm": float(self._info["harmed"].mean()), "final_stage": float(self._info["stage"].mean())}
