"""PPO that chooses only among the strategies that the shield admits."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from gymnasium.vector import VectorEnv
from sb3_contrib import MaskablePPO

from relational_agents.ppo.learner import PPOLearner
from relational_gym.belief import Filter
from relational_gym.policy import Decision
from relational_gym.shield import Shield
from relational_gym.wrappers.vector import Shielded


@dataclass(eq=False)
class ShieldedPPO(PPOLearner):
    """The mask comes from the present scenario's set, whichever set the network was trained with."""

    delta: float
    plan_horizon: int
    safety_horizon: int

    algorithm: ClassVar[Any] = MaskablePPO

    def __post_init__(self) -> None:
        self.shield = Shield(self.knowledge, self.delta, self.plan_horizon, self.safety_horizon)
        self._filter = Filter(self.knowledge)
        super().__post_init__()

    def initial_state(self, n: int) -> Any:
        return super().initial_state(n), None

    def act(self, observations: np.ndarray, state: Any, rng: np.random.Generator) -> Decision:
        scores, own_state = self._scores(observations, state[0])
        beliefs = self._filter.update(state[1], observations)
        mask, nothing = self.shield.mask(beliefs)
        return np.where(mask, scores, -np.inf).argmax(1), (own_state, beliefs), {"nothing_admissible": nothing}

    def _training_env(self, env: VectorEnv) -> VectorEnv:
        return Shielded(env, self.delta, self.plan_horizon, self.safety_horizon)
