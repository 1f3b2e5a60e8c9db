"""Agents that plan on a model of their users, and the solver that they share."""

from relational_agents.planner.agents import QMDP, KnownModel, KnownStage, Planner

__all__ = ["QMDP", "KnownModel", "KnownStage", "Planner"]
