"""Acting on solved models."""

from collections.abc import Sequence

import numpy as np

from relational_agents.planner.solution import Solution
from relational_gym.belief import Beliefs, Filter
from relational_gym.model.knowledge import ModelKnowledge
from relational_gym.policy import Decision


class SolvedPolicy:
    """Plays each profile's solution on the belief of that profile's nominal model."""

    def __init__(self, knowledge: ModelKnowledge, solutions: Sequence[Solution]) -> None:
        self.filter = Filter(knowledge.nominal())
        self.solutions = solutions

    def initial_state(self, n: int) -> None:
        return None

    def act(self, observations: np.ndarray, state: Beliefs | None, rng: np.random.Generator) -> Decision:
        beliefs = self.filter.update(state, observations)
        groups = zip(beliefs.profiles, beliefs.values[:, 0], strict=True)
        chosen = np.array([self.solutions[profile].choose(values.T) for profile, values in groups])
        return beliefs.by_episode(chosen), beliefs, {}
