"""The stored form of an audit."""

from pathlib import Path
from typing import Any

from relational_gym._support.storage import PathLike, check_format, read_json
from relational_gym.errors import InputError

FORMAT = 1
FILE_NAME = "audit.json"

Audit = dict[str, Any]


def load(source: PathLike | Audit) -> Audit:
    """Open an `audit.json` or the folder that holds it. An audit already in memory is checked the same way."""
    if isinstance(source, dict):
        check_format(source, "the audit", FORMAT)
        audit = source
    else:
        path = Path(str(source))
        audit = read_json(path / FILE_NAME if path.is_dir() else path, "audit", FORMAT)
    for key, kind in (("states", list), ("actions", list), ("groups", dict)):
        if not isinstance(audit.get(key), kind) or not audit[key]:
            raise InputError(f"this is not an audit: it has no {key}")
    return audit
