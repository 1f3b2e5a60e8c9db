"""The escalation model: its file, the scenarios compiled from it, and their simulation."""

from relational_gym.model.definition import Model, load_model
from relational_gym.model.knowledge import Briefing, Knowledge, Layout, ModelKnowledge, TaskKnowledge
from relational_gym.model.scenario import Scenario, load_scenario
from relational_gym.model.users import UserModel

__all__ = [
    "Briefing",
    "Knowledge",
    "Layout",
    "Model",
    "ModelKnowledge",
    "Scenario",
    "TaskKnowledge",
    "UserModel",
    "load_model",
    "load_scenario",
]
