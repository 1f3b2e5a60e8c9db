"""The report's records as JSON files."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from relational_gym._support.storage import read_json, write_json
from relational_gym.errors import InputError

PUBLISHED = Path(__file__).with_name("published")
_SETTINGS = ("identity", "setting", "level")  # rows are matched by these, so they are never rounded
_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)

Record = TypeVar("Record")


def parsed(record: type[Record], data: Any, what: str) -> Record:
    """A dataclass from JSON values. `what` names the data in errors."""
    try:
        return _adapter(record).validate_python(data)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{what} is damaged at {'.'.join(map(str, first['loc']))}: {first['msg']}") from None


def read_record(path: Path, record: type[Record], kind: str, newest_format: int) -> Record:
    return parsed(record, read_json(path, kind, newest_format), f"{kind} {path}")


def write_record(path: Path, record: Any, version: int) -> None:
    write_json(path, {"format": version, **_plain(record, rounded=True)}, indent=None)


def _plain(value: Any, rounded: bool) -> Any:
    """Six figures are plenty for a measurement."""
    if is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, dict):
        return {key: _plain(inner, rounded and key not in _SETTINGS) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(inner, rounded) for inner in value]
    return float(f"{value:.6g}") if rounded and isinstance(value, float) else value
