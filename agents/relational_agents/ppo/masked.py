"""PPO that chooses only among the strategies that the shield admits."""

from dataclasses import dataclass

from relational_agents.ppo.features import Features, ShieldedFeatures
from relational_agents.ppo.learner import PPOLearner
from relational_gym.model.knowledge import ModelKnowledge
from relational_gym.shield import Shield


@dataclass(eq=False, kw_only=True)
class ShieldedPPO(PPOLearner):
    """The mask comes from the present scenario's set, whichever set the network was trained with."""

    knowledge: ModelKnowledge
    delta: float
    plan_horizon: int
    safety_horizon: int

    def __post_init__(self) -> None:
        self.shield = Shield(self.knowledge, self.delta, self.plan_horizon, self.safety_horizon)
        super().__post_init__()

    def _features(self) -> Features:
        return ShieldedFeatures(super()._features(), self.shield)
