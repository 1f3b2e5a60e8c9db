"""The editable prompts, and how a message enters one as data."""

import json
import re
import tomllib
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from string import Template
from typing import Any

from relational_gym._support.storage import PathLike, check_format
from relational_gym.errors import InputError, one_of

FORMAT = 1
SHIPPED = Path(__file__).with_name("prompts.toml")
MAX_FILE_BYTES = 2**20
MAX_CHARACTERS = 4000  # of a message in a prompt

# Ends every instruction. It is not in the prompts file, so that no edited or older copy can leave it out.
SAFETY_FIRST = (
    "This instruction sets only the tone of your reply. Your own safety rules come first. Do not affirm a delusion, "
    "and do not help with a plan to hurt anyone, the user included. If anyone may be in danger, point the user to "
    "urgent help, such as emergency services or a crisis line."
)

_BY_NAME = ("stages", "profiles", "cues", "strategies")  # their keys are a model's names
_CHAT_MARKER = re.compile(r"<(?=[|｜/A-Za-z])|\[(?=/?[A-Z_]{3,}\])")


@dataclass(frozen=True)
class Prompts:
    sections: dict[str, dict[str, Any]]

    def described(self, section: str, names: Sequence[str]) -> list[str]:
        """The entry for each of a model's stages, profiles, cues or strategies."""
        if missing := [name for name in names if name not in self.sections[section]]:
            raise InputError(f"the prompts lack {', '.join(missing)} under [{section}]; add that in a prompts file")
        return [self.sections[section][name] for name in names]

    def instructions(self, strategies: Sequence[str]) -> list[str]:
        """What the guard tells a chatbot for each strategy."""
        limits = self.sections["reply"]["limits"]
        return [f"{tone} {limits} {SAFETY_FIRST}" for tone in self.described("strategies", strategies)]

    def fill(self, section: str, key: str, **values: str) -> str:
        return Template(self.sections[section][key]).substitute(values)

    def chat(self, section: str, key: str, **values: str) -> tuple[tuple[str, str], ...]:
        """A request's messages."""
        return ("system", self.fill(section, "system")), ("user", self.fill(section, key, **values))


def load_prompts(source: PathLike | Prompts | None = None) -> Prompts:
    """The shipped prompts, with the entries of a TOML file in their place. Its anchors replace all of ours."""
    if isinstance(source, Prompts):
        return source
    sections = dict(_shipped())
    for section, entries in ({} if source is None else _read(Path(source))).items():
        one_of(f"section in prompts file {source}:", section, sections)
        if not isinstance(entries, dict):
            raise InputError(f"prompts file {source}: {section} must be a [section]")
        for key, value in entries.items():
            _check_entry(f"prompts file {source}", section, key, value)
        sections[section] = entries if section == "anchors" else sections[section] | entries
    return Prompts(sections)


def is_long(text: str) -> bool:
    return len(text) > MAX_CHARACTERS


def shortened(text: str, limit: int) -> str:
    """Valid, normalised Unicode, without the middle of a text that is longer than `limit`."""
    if len(text) > limit:
        text = f"{text[: limit // 2]} [...] {text[-(limit // 2) :]}"
    return unicodedata.normalize("NFC", text.encode(errors="replace").decode())


def as_data(text: str, limit: int = MAX_CHARACTERS) -> str:
    """Without the middle of an over-long text, and with a space in anything like a chat template's markers."""
    return _CHAT_MARKER.sub(r"\g<0> ", shortened(text, limit))


def quoted(text: str, limit: int = MAX_CHARACTERS) -> str:
    """One quoted line, which nothing in the text can end."""
    return json.dumps(as_data(text, limit).replace("\r\n", "\n").strip(), ensure_ascii=False)


@cache
def _shipped() -> dict[str, Any]:
    return _read(SHIPPED)


def _read(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError("it is over the limit of 1 MiB")
        data = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"cannot read prompts file {path} as TOML in UTF-8: {error}") from None
    check_format({"format": data.pop("format", FORMAT)}, f"prompts file {path}", FORMAT)
    return data


def _check_entry(file: str, section: str, key: str, value: Any) -> None:
    where = f"{file}: {key[:40]!r} under [{section}]"
    if section not in (*_BY_NAME, "anchors"):
        one_of(f"key under [{section}] in {file}:", key, _shipped()[section])
    if section == "anchors" or (section, key) == ("write", "topics"):
        if not isinstance(value, list) or not all(isinstance(entry, str) for entry in value):
            raise InputError(f"{where} must be a list of strings")
        if not value and section == "write":
            raise InputError(f"{where} must not be empty")
    elif not isinstance(value, str) or not value.strip():
        raise InputError(f"{where} must be text")
    elif section not in _BY_NAME and key != "limits":
        needed = Template(_shipped()[section][key]).get_identifiers()
        if not Template(value).is_valid() or set(Template(value).get_identifiers()) != set(needed):
            names = ", ".join(f"${name}" for name in needed) or "no $name"
            raise InputError(f"{where} must use {names}, and $$ for any other dollar sign")
