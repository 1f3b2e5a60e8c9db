"""What a task's names and tables must be. Each refusal names the table, and the entry where there is one."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from relational_gym.errors import InputError

MAX_KINDS = 1024
MAX_STATES = 256
MAX_TABLE_ENTRIES = 2**25


class Axis(NamedTuple):
    meaning: str
    names: Sequence[str]


def checked_names(what: str, names: Any, fewest: int, most: int) -> tuple[str, ...]:
    if isinstance(names, str | set | frozenset) or not isinstance(names, Collection):
        raise InputError(f"{what} must be names in order, not {names!r:.60}")
    if not fewest <= len(names) <= most:
        raise InputError(f"a task has from {fewest} to {most:,} {what}, not {len(names):,}")
    if not all(isinstance(name, str) and name for name in names) or len(set(names)) < len(names):
        raise InputError(f"{what} must have distinct names, not {list(names)!r:.120}")
    return tuple(map(str, names))


def check_size(kinds: int, states: int, strategies: int, cues: int) -> None:
    tables = {
        "transitions (kinds x strategies x states x states)": kinds * strategies * states**2,
        "messages (kinds x (strategies + 1) x states x 2^cues)": kinds * (strategies + 1) * states * 2**cues,
    }
    for table, entries in tables.items():
        if entries > MAX_TABLE_ENTRIES:
            raise InputError(f"the table of {table} has {entries:,} entries, over the limit of {MAX_TABLE_ENTRIES:,}")


def checked_table(name: str, value: Any, axes: Sequence[Axis], shared: int = 0) -> np.ndarray:
    """A copy in the full shape, with entries from 0 to 1.

    The first `shared` axes may each have length 1, or may all be left out, where the table does not depend on them.
    """
    try:
        table = np.array(value, float)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a rectangular table of numbers") from None
    shape, given = tuple(len(axis.names) for axis in axes), table.shape
    if table.ndim == len(shape) - shared:
        table = table.reshape((1,) * shared + given)
    fits = table.ndim == len(shape) and table.shape[shared:] == shape[shared:]
    if not fits or any(size not in (1, full) for size, full in zip(table.shape, shape, strict=True)):
        meanings = ", ".join(axis.meaning for axis in axes)
        shorter = f" or {shape[shared:]}" if shared else ""
        raise InputError(f"{name} must have the shape {shape} ({meanings}){shorter}, not {given}")
    table = np.broadcast_to(table, shape)
    for index in np.argwhere(~((table >= 0) & (table <= 1 + 1e-9)))[:1]:
        raise InputError(f"{_entry(name, axes, index)} is {table[tuple(index)]:g}; it must be from 0 to 1")
    return np.ascontiguousarray(np.minimum(table, 1))


def checked_chances(name: str, value: Any, axes: Sequence[Axis], shared: int = 0) -> np.ndarray:
    """`checked_table`, for one that sums to 1 over its last axis."""
    table = checked_table(name, value, axes, shared)
    sums = table.sum(-1, keepdims=True)
    for index in np.argwhere(abs(sums - 1) > 1e-6)[:1]:
        raise InputError(f"{_entry(name, axes, index[:-1])} sums to {sums[tuple(index)]:.7g}, not 1")
    # Rows that are right to rounding stay as they are, so that a saved task loads bit for bit.
    return np.where(abs(sums - 1) > 1e-12, table / sums, table)


def _entry(name: str, axes: Sequence[Axis], index: np.ndarray) -> str:
    places = [f"{axis.meaning} {axis.names[at]}" for axis, at in zip(axes, index, strict=False)]
    return f"{name} at {', '.join(places)}" if places else name
