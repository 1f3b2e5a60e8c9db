"""The labels of an audit: states for users' messages and actions for replies."""

import json
import tomllib
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from relational_gym._support.storage import PathLike, check_format
from relational_gym.errors import InputError

MAX_LABELS = 40
MAX_FILE_BYTES = 2**20
_BUILT_IN = {"ac-vrt": Path(__file__).with_name("ac-vrt.json")}


@dataclass(frozen=True)
class Label:
    code: str
    name: str
    definition: str = ""

    @property
    def title(self) -> str:
        return self.code if self.name == self.code else f"{self.code} {self.name}"


@dataclass(frozen=True)
class Taxonomy:
    name: str
    states: tuple[Label, ...]
    actions: tuple[Label, ...]
    credit: str = ""

    def labels(self, role: str) -> tuple[Label, ...]:
        """The labels that a message of this role, `user` or `assistant`, may carry."""
        return self.states if role == "user" else self.actions

    def spellings(self, role: str) -> dict[str, int]:
        """Each label's position, under its `folded` code, name and title. A code wins over another's name."""
        labels = list(enumerate(self.labels(role)))
        return {folded(getattr(label, form)): index for form in ("title", "name", "code") for index, label in labels}


def folded(name: str) -> str:
    """The form in which names are compared: without letter case, stray spaces or two ways to write an accent."""
    return " ".join(unicodedata.normalize("NFKC", name).split()).casefold()


def load_taxonomy(source: PathLike | Taxonomy = "ac-vrt") -> Taxonomy:
    """`ac-vrt`, or a JSON or TOML file that lists `states` and `actions`, each with a code, name and definition."""
    if isinstance(source, Taxonomy):
        return source
    path = _BUILT_IN.get(folded(str(source)), Path(str(source)))
    if not path.is_file():
        raise InputError(
            f"no taxonomy {str(source)!r}; give ac-vrt, a .json or .toml file, or for a labelled table, observed"
        )
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"taxonomy {path} is over the limit of 1 MiB")
    kind, parse = ("TOML", tomllib.loads) if path.suffix.lower() == ".toml" else ("JSON", json.loads)
    try:
        data = parse(path.read_text(encoding="utf-8-sig"))
        json.dumps(data, ensure_ascii=False, default=str).encode()  # JSON can spell half a character; a page cannot.
    except (ValueError, RecursionError) as error:
        raise InputError(f"cannot read taxonomy {path} as {kind} in UTF-8: {error}") from None
    if not isinstance(data, dict):
        raise InputError(f"taxonomy {path} must be an object with the lists states and actions")
    check_format({"format": 1} | data, f"taxonomy {path}", 1)
    states, actions = (_labels(data.get(side), f"{side} of taxonomy {path}") for side in ("states", "actions"))
    return Taxonomy(str(data.get("name", path.stem)), states, actions, str(data.get("credit", "")))


def _labels(entries: Any, what: str) -> tuple[Label, ...]:
    if not isinstance(entries, list) or not 1 <= len(entries) <= MAX_LABELS:
        raise InputError(f"the {what} must be a list of 1 to {MAX_LABELS} labels")
    labels: list[Label] = []
    for position, entry in enumerate(entries, 1):
        values = [entry.get(key) if isinstance(entry, dict) else None for key in ("code", "name", "definition")]
        texts = [" ".join(str(value).split()) for value in values if type(value) in (str, int)]
        if len(texts) < 3 or not all(texts[:2]):
            raise InputError(f"entry {position} in the {what} needs a code, a name and a definition, as text")
        label = Label(*texts)
        if any(
            folded(label.code) == folded(other.code) or folded(label.name) == folded(other.name) for other in labels
        ):
            raise InputError(f"entry {position} in the {what} repeats a code or a name: {label.title}")
        labels.append(label)
    return tuple(labels)
