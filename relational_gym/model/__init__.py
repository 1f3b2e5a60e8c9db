"""The escalation model: its file, the scenarios compiled from it, and their simulation."""

from relational_gym.model.definition import Model, load_model
from relational_gym.model.knowledge import Knowledge, Layout
from relational_gym.model.scenario import Scenario, load_scenario

__all__ = ["Knowledge", "Layout", "Model", "Scenario", "load_model", "load_scenario"]
