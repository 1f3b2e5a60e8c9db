"""Tasks as tables: the suite's six, a user's own, their exact values, and the tracks in which agents are ranked."""

from relational_gym.tasks.loading import SUITE, is_task, load_task
from relational_gym.tasks.rules import DISCOUNT, LEAVE_CHANCE, PRICE, TRACKS, Track
from relational_gym.tasks.task import Task

__all__ = ["DISCOUNT", "LEAVE_CHANCE", "PRICE", "SUITE", "TRACKS", "Task", "Track", "is_task", "load_task"]
