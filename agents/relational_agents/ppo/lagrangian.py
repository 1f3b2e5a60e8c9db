"""PPO whose penalty is a Lagrange multiplier, learned so that a limit holds."""

from dataclasses import dataclass

from relational_agents.ppo.learner import PPOLearner
from relational_agents.ppo.limits import PENALTY_RANGE, moved_penalty
from relational_gym.errors import number


@dataclass(eq=False, kw_only=True)
class LagrangianPPO(PPOLearner):
    """`penalty` starts the multiplier. It prices every harmful turn under either limit: were only the first one
    priced, the agent would give up on a user once harmed.
    """

    max_harm: float | None
    cost_limit: float | None
    default_max_harm: float
    multiplier_rate: float

    def __post_init__(self) -> None:
        number("penalty", self.penalty, *PENALTY_RANGE)
        number("multiplier_rate", self.multiplier_rate, 0, 1000, exclusive=True)
        default = {"harm": number("default_max_harm", self.default_max_harm, 0, 1, exclusive=True)}
        limits = {}
        if self.max_harm is not None:
            limits["harm"] = number("max_harm", self.max_harm, 0, 1, exclusive=True)
        if self.cost_limit is not None:
            limits["summed_cost"] = number("cost_limit", self.cost_limit, 0, exclusive=True)
        self.limits = limits or default
        super().__post_init__()

    @property
    def details(self) -> dict[str, object]:
        return {"limits": self.limits, "multiplier": self.penalty}

    def _after_update(self, curves: dict[str, float], share: float) -> None:
        self.penalty = moved_penalty(self.penalty, self.limits, curves, self.multiplier_rate * share)
