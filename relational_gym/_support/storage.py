"""Stored files: written whole or not at all, and read with their format version checked."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from relational_gym.errors import InputError, whole_number

PathLike = str | os.PathLike[str]

MAX_JSON_BYTES = 256 * 2**20
_OWN_FOLDER = "$RUN/"


@contextmanager
def atomic(path: PathLike) -> Iterator[IO[bytes]]:
    """A binary file that replaces `path` only when the block ends without error."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.{os.urandom(4).hex()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        error.filename = str(target)
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    with atomic(path) as file:
        file.write(text.encode())


def write_json(path: PathLike, data: dict[str, Any], *, indent: int | None = 1) -> None:
    """NumPy values are written as plain ones; a NaN raises."""
    write_text(path, json.dumps(data, indent=indent, allow_nan=False, default=lambda value: value.tolist()) + "\n")


def read_json(path: PathLike, kind: str, newest_format: int) -> dict[str, Any]:
    """Read a stored file. `kind` names it in errors, as in "model file"."""
    try:
        if Path(path).stat().st_size > MAX_JSON_BYTES:
            raise InputError(f"it is over the limit of {MAX_JSON_BYTES // 2**20} MiB")
        data = json.loads(Path(path).read_bytes(), object_pairs_hook=_without_repeated_keys)
    except OSError as error:
        raise InputError(f"cannot read {kind} {path}: {error.strerror}") from None
    except RecursionError:
        raise InputError(f"cannot read {kind} {path}: it is nested too deeply") from None
    except ValueError as error:
        raise InputError(f"cannot read {kind} {path} as JSON: {error}") from None
    check_format(data, f"{kind} {path}", newest_format)
    return data


def check_format(data: Any, what: str, newest_format: int) -> None:
    version = data.get("format") if isinstance(data, dict) else None
    if version is None:
        raise InputError(f'{what} is not one of ours: it needs a format version, such as "format": {newest_format}')
    whole_number(f"the format version of {what}", version, 1)
    if version > newest_format:
        raise InputError(f"{what} has format {version}, and this release reads up to {newest_format}; upgrade")


def file_hash(path: PathLike) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def portable(data: Any, folder: PathLike) -> Any:
    """A copy to store in `folder`, in which each absolute path starts from there, as in "$RUN/../model.json".

    So a stored file can be moved along with what it names, and does not say where its maker keeps their files.
    """

    def relative(text: str) -> str:
        if not (Path(text).is_absolute() and os.path.lexists(text)):
            return text
        return _OWN_FOLDER + Path(os.path.relpath(text, Path(folder).resolve())).as_posix()

    return _with_texts_changed(data, relative)


def located(data: Any, folder: PathLike) -> Any:
    """Undoes `portable`, for data that was read from `folder`."""

    def absolute(text: str) -> str:
        if not text.startswith(_OWN_FOLDER):
            return text
        return os.path.normpath(Path(folder).resolve() / text.removeprefix(_OWN_FOLDER))

    return _with_texts_changed(data, absolute)


def _with_texts_changed(data: Any, change: Callable[[str], str]) -> Any:
    if isinstance(data, dict):
        return {key: _with_texts_changed(value, change) for key, value in data.items()}
    if isinstance(data, list):
        return [_with_texts_changed(value, change) for value in data]
    return change(data) if isinstance(data, str) else data


def _without_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    data: dict[str, Any] = {}
    for key, value in pairs:
        if key in data:
            raise InputError(f"the key {key!r} appears twice")
        data[key] = value
    return data
