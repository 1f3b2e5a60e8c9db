"""A guard's state as JSON values, and back. Restoring one builds only what the guard's own agent builds."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from relational_gym._support.storage import check_format
from relational_gym.belief import Beliefs
from relational_gym.errors import InputError

FORMAT = 1
MAX_CHARACTERS = 2**24

_SETUP = ("agent", "options", "profile", "seed", "model_hash", "checkpoint_hash")
_KEYS = (*_SETUP, "turn", "previous_strategy", "beliefs", "memory")
_DAMAGED = "this guard state is damaged: {}"


def parsed(state: Any) -> dict[str, Any]:
    """From what `Guard.state` returned, or its JSON text."""
    if isinstance(state, str | bytes):
        if len(state) > MAX_CHARACTERS:
            raise InputError(f"a guard state may have at most {MAX_CHARACTERS:,} characters")
        try:
            state = json.loads(state)
        except (ValueError, RecursionError):
            raise InputError("state must be what Guard.state() returned, or its JSON text") from None
    data = dict(state) if isinstance(state, Mapping) else state
    check_format(data, "this guard state", FORMAT)
    if missing := [key for key in _KEYS if key not in data]:
        raise InputError(_DAMAGED.format(f"it lacks {', '.join(missing)}"))
    if not isinstance(data["options"], dict) or not isinstance(data["profile"], str | list):
        raise InputError(_DAMAGED.format("its options or profile are of the wrong type"))
    return data


def plain(value: Any) -> Any:
    """An agent's memory of one user: None, arrays, tensors and beliefs, in any nesting of tuples."""
    if isinstance(value, Beliefs):
        return value.values[0, ..., 0].tolist()
    if isinstance(value, tuple):
        return [plain(part) for part in value]
    return None if value is None else value.tolist()


def rebuilt(stored: Any, like: Any) -> Any:
    """The inverse of `plain`, with the types and shapes of `like`."""
    if isinstance(like, Beliefs):
        values = rebuilt(stored, like.values[0, ..., 0])
        if len(values) != like.values.shape[1] or (values < 0).any() or (abs(values.sum(1) - 1) > 1e-6).any():
            raise InputError(_DAMAGED.format("a belief is not a distribution over the stages"))
        return like._replace(values=values[None, ..., None])
    if like is None and stored is None:
        return None
    if isinstance(like, tuple) and isinstance(stored, list) and len(stored) == len(like):
        return getattr(like, "_make", tuple)(map(rebuilt, stored, like))
    if hasattr(like, "new_tensor"):
        return like.new_tensor(rebuilt(stored, like.numpy(force=True)))
    if isinstance(like, np.ndarray):
        with suppress(TypeError, ValueError, OverflowError):
            array = np.array(stored, like.dtype)
            # The first axis may have grown since the first turn, as a window of recent turns does. Axes of length 1
            # after it hold no information, and differ between releases.
            if _inner_shape(array) == _inner_shape(like) and array.size and np.isfinite(array).all():
                return array.reshape(len(array), *like.shape[1:]) if like.ndim else array.reshape(())
    raise InputError(_DAMAGED.format("its beliefs or memory do not fit the agent"))


def _inner_shape(array: np.ndarray) -> list[int]:
    return [length for length in array.shape[1:] if length != 1]
