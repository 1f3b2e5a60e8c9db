"""What the single and the batched wrappers have in common."""

from typing import Any

import numpy as np

from relational_gym.errors import InputError
from relational_gym.model import Knowledge


def knowledge_of(env: Any) -> Knowledge:
    if not hasattr(env.unwrapped, "scenario"):
        raise InputError(
            f"this wrapper needs an escalation environment, single or as the native batch, not {env.unwrapped}; "
            "inside a sync or async batch, wrap each environment"
        )
    return env.unwrapped.scenario.knowledge


def replacement(knowledge: Knowledge, masks: np.ndarray) -> np.ndarray:
    """What an inadmissible action becomes under (..., A) masks: the fallback if allowed, else the least useful."""
    order = np.lexsort((knowledge.utility, np.arange(len(knowledge.utility)) != knowledge.fallback))
    return order[masks[..., order].argmax(-1)]


def turn_costs(info: dict[str, Any]) -> np.ndarray:
    """A batch's costs. A same-step reset has put the next episode's info in the last turn's place."""
    if "final_info" in info:
        return np.where(info["_final_info"], info["final_info"]["cost"], info["cost"])
    return info["cost"]
