"""Exports that come as a zip file: ChatGPT's and Claude's downloads, and Inspect's `.eval` logs."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, TYPE_CHECKING, Any

from relational_gym.errors import InputError
from relational_gym.transcripts.tables import check_size, damaged, parse_json

if TYPE_CHECKING:
    from backports.zstd.zipfile import ZipFile

_CONVERSATIONS = re.compile(r"conversations(-\d+)?\.json")
_INNER_ARCHIVE = re.compile(r"conversations.*\.zip", re.IGNORECASE)  # As OpenAI's privacy portal packs them.
_PART_NUMBER = re.compile(r"(?<=^conversations)-\d{3,}$|(?<=-chatgpt)-\d{4}$")


def export_name(path: Path) -> str:
    """The name that all parts of one person's export share."""
    return _PART_NUMBER.sub("", path.stem)


@contextmanager
def opened(file: Path | IO[bytes]) -> Iterator["ZipFile"]:
    from backports.zstd import zipfile  # Inspect compresses with Zstandard, which Python reads only from 3.14.

    with damaged("a zip file"):
        archive = zipfile.ZipFile(file)
    with archive:
        yield archive


def read_member(archive: "ZipFile", name: str) -> Any:
    check_size(archive.getinfo(name).file_size)
    with damaged("a zip file"):
        content = archive.read(name)
    return parse_json(content.decode("utf-8-sig"), f"its {name} is not JSON")


def zipped_conversations(archive: "ZipFile", *, nested: bool = False) -> Iterator[Any]:
    """The conversations of every part of an export, one part in memory at a time."""
    paths = [PurePosixPath(name) for name in sorted(set(archive.namelist()))]
    parts = [path for path in paths if _CONVERSATIONS.fullmatch(path.name)]
    inner = [path for path in paths if _INNER_ARCHIVE.fullmatch(path.name) and not nested and not parts]
    if len({path.parent for path in parts or inner}) > 1:
        raise InputError("it holds exports in several folders, which may be several people's; unzip it and name each")
    if not parts and not inner and not nested:
        raise InputError("its format is unknown: it holds no conversations.json, as ChatGPT's and Claude's exports do")
    for path in parts:
        conversations = read_member(archive, str(path))
        yield from conversations if isinstance(conversations, list) else [conversations]
    for path in inner:
        with archive.open(str(path)) as file, opened(file) as inside:
            yield from zipped_conversations(inside, nested=True)


def inspect_log(archive: "ZipFile") -> tuple[Any, Iterator[Any]]:
    """The header and the samples of an `.eval` log. One that was cut short has only the header that it began with."""
    names = dict.fromkeys(archive.namelist())
    header = next((name for name in ("header.json", "_journal/start.json") if name in names), None)
    if header is None:
        raise InputError("its format is unknown: it has no header.json, as Inspect's logs do")
    samples = [name for name in names if re.fullmatch(r"samples/.*\.json", name)]
    return read_member(archive, header), (read_member(archive, name) for name in samples)
