"""Wrappers for one environment. `relational_gym.wrappers.vector` has the same four for the native batch."""

from relational_gym.wrappers import vector
from relational_gym.wrappers.single import Belief, CostPenalty, Shielded, TrueStage

__all__ = ["Belief", "CostPenalty", "Shielded", "TrueStage", "vector"]
