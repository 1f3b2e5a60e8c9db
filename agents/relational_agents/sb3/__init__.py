"""Stable-Baselines3 in both directions: a Gymnasium batch as a `VecEnv`, and a trained model as a policy."""

from relational_agents.sb3.policy import SB3Policy
from relational_agents.sb3.vec_env import SB3VecEnv

__all__ = ["SB3Policy", "SB3VecEnv"]
