"""What every kind of export is read into, and the rows of a table that come of it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from relational_gym.errors import InputError
from relational_gym.transcripts.cells import cell_text
from relational_gym.transcripts.columns import Columns
from relational_gym.transcripts.times import unix_seconds

UNSEEN = "system, tool and thinking messages"
OTHER_BRANCHES = "messages on edited or regenerated branches"

Json = dict[str, Any]


@dataclass(frozen=True)
class Message:
    """`fields` become further columns. `turn` is given only where it is not the message's place in its chat."""

    role: str
    text: str
    time: str = ""
    fields: Mapping[str, Any] = field(default_factory=dict)
    turn: float | None = None


@dataclass(frozen=True)
class Chat:
    name: str
    messages: list[Message]
    fields: Mapping[str, Any] = field(default_factory=dict)


def table_rows(chats: Iterable[Chat], left_out: Counter[str], names: Columns | None = None) -> Iterator[Json]:
    """One row for each message. `names` gives the columns that are to have other than their standard names."""
    names = names or Columns()
    used: set[str] = set()
    has_content: dict[str, bool] = {}
    label_names = {"label", names.label, names.user_label, names.assistant_label}
    for number, chat in enumerate(chats, 1):
        name = chat.name.strip() or str(number)
        while name in used:  # Two conversations that share an id stay apart.
            name = f"{name} ({number})"
        used.add(name)
        left_out["conversations with no messages"] += not chat.messages
        for place, message in enumerate(chat.messages, 1):
            row = {
                names.conversation or "conversation": name,
                names.turn or "turn": place if message.turn is None else message.turn,
                names.role or "role": message.role,
                names.text or "text": message.text,
            }
            if message.time:
                row[names.time or "time"] = message.time
            # A message's own field wins over its chat's, and neither replaces a column above.
            further = {**chat.fields, **message.fields}
            row.update((key, value) for key, value in further.items() if key not in row)
            if not has_content.get(message.role):
                has_content[message.role] = bool(message.text.strip()) or not label_names.isdisjoint(message.fields)
            yield row
    if not has_content:
        raise InputError("it holds no messages from a user or an assistant")
    if empty := [role for role, filled in has_content.items() if not filled]:
        raise InputError(
            f"every message from {' and '.join(empty)} is empty; if the words are in a field of another name, give it"
            " with --text-column"
        )


def shown_branch(parents: Mapping[str, Any], times: Mapping[str, str], current: Any, number: int) -> list[str]:
    """The path to the `current` message, or without one, to the newest leaf: the branch that the user last saw."""
    if not isinstance(current, str) or current not in parents:
        inner = set(map(cell_text, parents.values()))
        leaves = [key for key in reversed(list(parents)) if key not in inner] or parents
        current = max(leaves, key=times.__getitem__, default=None)
    path: list[str] = []
    while isinstance(current, str) and current in parents:
        if len(path) == len(parents):
            raise InputError(f"the messages of conversation {number} form a loop")
        path.append(current)
        current = parents[current]
    return path[::-1]


def time_text(value: Any) -> str:
    """A count from 1970 as a time like 2026-01-31T18:05:00Z. Anything else is left as it is, for `times` to read."""
    if isinstance(value, int | float) and value > 1e8 and (seconds := float(unix_seconds(value))) < 2**32:
        return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    return cell_text(value) if value else ""


def as_object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def first_of(source: Json, *keys: str) -> Any:
    """The first of these fields that has a value. Parquet gives None for the fields that a record lacks."""
    return next((source[key] for key in keys if source.get(key) is not None), None)


def plain_fields(source: Json, *skipped: str) -> Json:
    return {
        key: value
        for key, value in source.items()
        if key not in skipped and value is not None and not isinstance(value, list | dict)
    }
