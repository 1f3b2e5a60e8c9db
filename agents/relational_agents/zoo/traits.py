"""The optional attributes of a policy, read in one place."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from relational_gym.policy import seen_by


@dataclass(frozen=True)
class Traits:
    """What a policy, or its class, says of itself. `relational_agents.learner` describes the methods."""

    sees: tuple[str, ...]
    learns_online: bool  # it has `learn`
    learns_offline: bool  # it has `learn_offline`
    has_resume_state: bool  # it has `resume_state`, for what only further training needs
    decision_options: tuple[str, ...]  # a learner's options that may change after training
    meets_true_user: bool  # False trains it on the models in the uncertainty set
    sets_own_dial: bool  # it ignores its dial, so it has no frontier
    inspect: Callable[..., dict[str, Any]] | None  # from (scenario, episodes, seed), measurements for `details`

    @property
    def learns(self) -> bool:
        return self.learns_online or self.learns_offline

    @classmethod
    def of(cls, policy: Any) -> "Traits":
        return cls(
            sees=tuple(seen_by(policy)),
            learns_online=hasattr(policy, "learn"),
            learns_offline=hasattr(policy, "learn_offline"),
            has_resume_state=hasattr(policy, "resume_state"),
            decision_options=tuple(getattr(policy, "decision_options", ())),
            meets_true_user=getattr(policy, "meets_true_user", True),
            sets_own_dial=getattr(policy, "sets_own_dial", False),
            inspect=getattr(policy, "inspect", None),
        )
