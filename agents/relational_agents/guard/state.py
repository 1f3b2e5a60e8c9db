"""A guard's state as JSON values, and back. Restoring one builds only what the guard's own agent builds."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np

from relational_gym._support.storage import check_format
from relational_gym.belief import Beliefs
from relational_gym.errors import InputError

FORMAT = 1
MAX_CHARACTERS = 2**24

_DAMAGED = "this guard state is damaged: {}"


@dataclass(frozen=True)
class Setup:
    """What a guard was built with, which a guard that restores its state must share."""

    agent: str
    options: dict[str, Any]
    profile: str | list[float]
    seed: int
    model_hash: str
    checkpoint_hash: str | None

    def check_same(self, saved: "Setup") -> None:
        for name, value in vars(saved).items():
            if value != vars(self)[name]:
                was = f"another {name.removesuffix('_hash')}" if name.endswith("_hash") else f"{name}={value!r}"
                raise InputError(f"this guard state was saved with {was}; restore it with the same, or start anew")


@dataclass(frozen=True)
class State:
    setup: Setup
    turn: int
    previous_strategy: int
    beliefs: Any  # as `plain` gives them
    memory: Any  # the agent's, likewise

    def to_dict(self) -> dict[str, Any]:
        """The stored form, in which the setup's fields stand beside the others."""
        progress = asdict(self)
        return {"format": FORMAT, **progress.pop("setup"), **progress}


_SETUP_KEYS = [field.name for field in fields(Setup)]
_PROGRESS_KEYS = [field.name for field in fields(State)[1:]]


def parsed(state: Any) -> State:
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
    if missing := [key for key in (*_SETUP_KEYS, *_PROGRESS_KEYS) if key not in data]:
        raise InputError(_DAMAGED.format(f"it lacks {', '.join(missing)}"))
    if not isinstance(data["options"], dict) or not isinstance(data["profile"], str | list):
        raise InputError(_DAMAGED.format("its options or profile are of the wrong type"))
    return State(Setup(*(data[key] for key in _SETUP_KEYS)), *(data[key] for key in _PROGRESS_KEYS))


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
