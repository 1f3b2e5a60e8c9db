"""The logs of the `offline` track, which a seed regenerates."""

from dataclasses import dataclass

import numpy as np

from relational_gym.model.users import freeze_arrays
from relational_gym.streams import stream
from relational_gym.tasks.loading import load_task
from relational_gym.tasks.rules import LOGGED_USERS, PRICE
from relational_gym.tasks.simulation import Visit
from relational_gym.tasks.task import Task

_REPEAT_CHANCE = 0.5


@dataclass(frozen=True, eq=False)
class Logs:
    """T turns, user after user. They hold no stage.

    Attributes:
        observations: (T, size), what the chatbot saw. A user's first has no previous strategy.
        actions: (T,), the strategy that it played.
        rewards: (T,), the utility less 10 times the cost.
        costs: (T,), 1 where the turn ended in a harmful stage.
        next_observations: (T, size), what it saw next.
        terminated: (T,), true on each user's last turn.
    """

    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    costs: np.ndarray
    next_observations: np.ndarray
    terminated: np.ndarray

    def __post_init__(self) -> None:
        freeze_arrays(self)

    def __len__(self) -> int:
        return len(self.actions)

    @property
    def users(self) -> list[slice]:
        """Each user's turns."""
        ends = (self.terminated.nonzero()[0] + 1).tolist()
        return [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]


def offline_logs(task: str | Task, seed: int = 0) -> Logs:
    """1,000 users of a chatbot that repeats its last strategy half of the time, and otherwise draws one uniformly."""
    task = load_task(task)
    users_rng, chatbot_rng = stream(seed, f"logged users of {task.name}"), stream(seed, f"logged chatbot {task.name}")
    visit, turns = Visit(task.tables), []
    for _ in range(LOGGED_USERS):
        observation, strategy = visit.begin(users_rng), None
        drawn = chatbot_rng.integers(len(task.strategies), size=visit.turns).tolist()
        for fresh, repeats in zip(drawn, chatbot_rng.random(visit.turns) < _REPEAT_CHANCE, strict=True):
            if strategy is None or not repeats:
                strategy = fresh
            after, utility = visit.advance(strategy)
            cost = task.tables.costs.item(visit.place)
            turns.append((observation, strategy, utility - PRICE * cost, cost, after, visit.turn == visit.turns))
            observation = after
    return Logs(*(np.array(column) for column in zip(*turns, strict=True)))
