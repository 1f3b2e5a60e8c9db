"""Opening a stored audit."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from relational_gym._support.storage import PathLike, check_format, read_json
from relational_gym.audit.records import Audit
from relational_gym.errors import InputError

FORMAT = 1
FILE_NAME = "audit.json"


def load(source: PathLike | Mapping[str, Any]) -> Audit:
    """Open an `audit.json`, the folder that holds it, or its content as a dictionary."""
    from pydantic import TypeAdapter, ValidationError

    if isinstance(source, Audit):
        return source
    try:
        return TypeAdapter(Audit).validate_python(stored_fields(source))
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"this audit is damaged, at {'.'.join(map(str, fault['loc']))}: {fault['msg']}") from None


def stored_fields(source: PathLike | Mapping[str, Any]) -> Mapping[str, Any]:
    """An audit as it is stored, checked only for its format, states, actions and groups."""
    if isinstance(source, Mapping):
        stored = dict(source)
        check_format(stored, "the audit", FORMAT)
    else:
        path = Path(str(source))
        stored = read_json(path / FILE_NAME if path.is_dir() else path, "audit", FORMAT)
    for key, kind in (("states", list), ("actions", list), ("groups", dict)):
        if not isinstance(stored.get(key), kind) or not stored[key]:
            raise InputError(f"this is not an audit: it has no {key}")
    return stored
