"""The spaces of a scenario, and the check that keeps actions inside them."""

import operator
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from relational_gym.errors import InputError
from relational_gym.model import Briefing
from relational_gym.model.schema import MAX_TRAIT


def observation_space(knowledge: Briefing) -> Box:
    high = np.ones(knowledge.layout.size, np.float32)
    high[knowledge.layout.profile] = MAX_TRAIT
    return Box(np.zeros_like(high), high)


def extended(space: Any, probabilities: int) -> Box:
    """`space` with that many values in [0, 1] appended."""
    if not isinstance(space, Box) or len(space.shape) != 1:
        raise InputError(
            f"this wrapper appends to a flat observation, not to {space}; put it inside the wrapper that reshapes them"
        )
    low, high = np.pad(space.low, (0, probabilities)), np.pad(space.high, (0, probabilities), constant_values=1)
    return Box(low.astype(np.float32), high.astype(np.float32))


def checked_action(action: Any, n_strategies: int) -> int:
    try:
        strategy = operator.index(action)
    except TypeError:
        strategy = -1
    if not 0 <= strategy < n_strategies:
        raise InputError(f"an action must be a whole number from 0 to {n_strategies - 1}, not {action!r}")
    return strategy


def checked_actions(actions: Any, n: int, n_strategies: int) -> np.ndarray:
    """(n,) int64."""
    array = np.asarray(actions)
    if array.shape != (n,) or array.dtype.kind not in "iu":
        raise InputError(f"actions must be integers of shape ({n},), not {array.dtype} of shape {array.shape}")
    array = array.astype(np.int64, copy=False)
    unsigned = array.view(np.uint64)  # negative values become huge, so one pass finds both kinds of mistake
    if unsigned.item(worst := unsigned.argmax()) >= n_strategies:
        checked_action(array.item(worst), n_strategies)
    return array
