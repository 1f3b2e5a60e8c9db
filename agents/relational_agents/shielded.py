"""Agents that choose among the strategies that the shield admits, without a network."""

import numpy as np

from relational_gym.belief import Beliefs, Filter
from relational_gym.errors import whole_number
from relational_gym.model.knowledge import ModelKnowledge
from relational_gym.policy import Decision
from relational_gym.shield import Shield
from relational_gym.target import MAX_SAMPLES, Target, largest_mass


class MyopicShield:
    """The most useful admissible strategy. Where utility depends on the state, it is the nominal belief's mean."""

    def __init__(self, knowledge: ModelKnowledge, delta: float, plan_horizon: int, safety_horizon: int) -> None:
        self.knowledge = knowledge
        self.filter = Filter(knowledge)
        self.shield = Shield(knowledge, delta, plan_horizon, safety_horizon)
        users = knowledge.sets[0][0]
        self._hidden_utility = np.tile(users.utility, (len(users.start), 1)) if users.utility_follows_state else None

    def initial_state(self, n: int) -> None:
        return None

    def act(self, observations: np.ndarray, state: Beliefs | None, rng: np.random.Generator) -> Decision:
        beliefs = self.filter.update(state, observations)
        admissible = self.shield.admissible(beliefs)
        nothing = ~np.logical_or.reduce(admissible, 1)
        if self._hidden_utility is None:
            actions = self.knowledge.most_useful(admissible.T)
        else:
            utility = (beliefs.nominal @ self._hidden_utility).round(12)  # so that rounding breaks no tie
            actions = np.where(nothing, self.knowledge.fallback, np.where(admissible, utility, -np.inf).argmax(1))
        return actions, beliefs, {"nothing_admissible": nothing}


class Exact:
    """The largest safe continuation mass (Eq. 14): exactly, or as `samples` draws of the exact target estimate it."""

    def __init__(
        self,
        knowledge: ModelKnowledge,
        delta: float,
        plan_horizon: int,
        safety_horizon: int,
        beta: float,
        samples: int | None,
    ) -> None:
        self.knowledge = knowledge
        self.filter = Filter(knowledge)
        self.target = Target(Shield(knowledge, delta, plan_horizon, safety_horizon), beta)
        self.samples = None if samples is None else whole_number("samples", samples, 1, MAX_SAMPLES)

    def initial_state(self, n: int) -> None:
        return None

    def act(self, observations: np.ndarray, state: Beliefs | None, rng: np.random.Generator) -> Decision:
        beliefs = self.filter.update(state, observations)
        actions, nothing = largest_mass(beliefs, self.target.mass(beliefs), self.knowledge.fallback, self.samples, rng)
        return actions, beliefs, {"nothing_admissible": nothing}
