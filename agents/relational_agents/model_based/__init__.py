"""A learner that fits a model of hidden states to what it has seen, and plans on it."""

from relational_agents.model_based.agent import ModelBased

__all__ = ["ModelBased"]
