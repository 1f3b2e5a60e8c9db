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


def replacement_order(knowledge: Knowledge) -> np.ndarray:
    """An inadmissible action gives way to the first of these that the mask allows: the fallback, then by utility."""
    return np.lexsort((knowledge.utility, np.arange(len(knowledge.utility)) != knowledge.fallback))
