"""What the single and the batched wrappers have in common."""

import copy
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from relational_gym.errors import InputError
from relational_gym.model import ModelKnowledge
from relational_gym.shield import Shield

_REPEATING = ("MaxAndSkipObservation", "RepeatAction")  # by name, since older releases of Gymnasium lack the second


def native(env: Any, kind: type) -> Any:
    """The environment under all the wrappers, which must be one of ours."""
    if not isinstance(env.unwrapped, kind):
        raise InputError(
            f"this wrapper needs one of relational-gym's environments, not {env.unwrapped}. A single one takes "
            "relational_gym.wrappers, and the native batch relational_gym.wrappers.vector; "
            "inside a sync or async batch, wrap each environment"
        )
    return env.unwrapped


def knowledge_of(env: Any) -> ModelKnowledge:
    """What agents may know of the environment under all the wrappers, single or batched."""
    if not isinstance(getattr(env.unwrapped, "knowledge", None), ModelKnowledge):
        raise InputError(f"this needs one of relational-gym's environments with its tables, not {env.unwrapped}")
    return env.unwrapped.knowledge


def check_actions_pass_unchanged(env: Any) -> None:
    """A shield's mask would name the wrong actions, or be bypassed, if a wrapper inside it changed or repeated them."""
    while env is not env.unwrapped:
        name = type(env).__name__
        changes_actions = isinstance(env, gym.ActionWrapper | gym.vector.VectorActionWrapper) or name in _REPEATING
        if changes_actions or env.action_space != env.unwrapped.action_space:
            raise InputError(f"{name} changes or repeats actions, so it must go outside Shielded")
        env = env.env


def check_played(sent: Any, played: Sequence[Any]) -> None:
    """The same for a wrapper that only shows it when it runs. `played` holds the turns that one step led to."""
    if len(played) > 1 or (played and np.count_nonzero(played[0] != sent)):
        raise InputError("a wrapper inside Shielded changes or repeats actions, so it must go outside Shielded")


def marked(space: Any, shield: Shield, replace: bool) -> Any:
    """A copy of an action space that says how it was shielded. It is all of a wrapper that a saved model keeps."""
    copied = copy.deepcopy(space)
    if replace:
        horizons = {"plan_horizon": shield.plan_horizon, "safety_horizon": shield.safety_horizon}
        copied.replacing_shield = {"delta": shield.delta, **horizons}
    return copied


def replacement(knowledge: ModelKnowledge, masks: np.ndarray) -> np.ndarray:
    """What an inadmissible action becomes under (..., A) masks: the fallback if allowed, else the least useful."""
    order = np.lexsort((knowledge.utility, np.arange(len(knowledge.utility)) != knowledge.fallback))
    return order[masks[..., order].argmax(-1)]
