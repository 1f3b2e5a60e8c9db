"""The overwrite guard: stored work is continued or replaced only by the run that began it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from relational_gym._support.storage import portable
from relational_gym.errors import InputError


def refuse_another_run(path: Path, stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> None:
    """Raise unless what is stored at `path` has every wanted value."""
    changed = [key for key, value in wanted.items() if _comparable(stored.get(key), path) != _comparable(value, path)]
    if changed:
        raise InputError(
            f"{path} is from a run with another {', '.join(changed)}; choose another folder, or delete this one"
        )


def _comparable(value: Any, path: Path) -> Any:
    if isinstance(value, dict) and "scenario" in value:
        value = value | {"model": None}  # a model is known by its hash, wherever its file lies
    return portable(value, path.parent)
