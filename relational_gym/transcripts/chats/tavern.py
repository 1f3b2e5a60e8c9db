"""SillyTavern's chats, and Character.AI's as its exporters write them in the same form: a header, then messages."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from relational_gym.errors import InputError
from relational_gym.transcripts.cells import cell_text
from relational_gym.transcripts.chats.content import words
from relational_gym.transcripts.chats.records import UNSEEN, Chat, Json, Message, as_object, plain_fields, time_text
from relational_gym.transcripts.tables import Record
from relational_gym.transcripts.taxonomy import folded
from relational_gym.transcripts.times import iso_text, read_times

HEADER_KEYS = {"user_name", "character_name", "chat_metadata"}
_PLACEHOLDERS = ("", "unused", "you", "user", "me", "anon", "anonymous", "guest", "{{user}}", "{{char}}")
_OLD_CLOCK = re.compile(r"\s*@(\d+)h\s*(\d+)m\s*(\d+)s.*")
# Messages stamped faster than this were stamped by an exporter's loop, not as they were sent.
_LEAST_SECONDS_EACH = 0.5


def tavern_chats(records: Iterable[Record], name: str, person: str, left_out: Counter[str]) -> Iterator[Chat]:
    """Each header line starts a conversation. `person` stands for a user who has no name but a placeholder."""
    chats: list[tuple[Json, list[Json]]] = []
    for number, record in records:
        line = as_object(record)
        if "mes" not in line and line.keys() & HEADER_KEYS:
            chats.append((line, []))
        elif "mes" not in line or line.get("is_user") not in (True, False):
            raise InputError(f"line {number} needs mes, and is_user as true or false")
        elif _is_notice(line):
            left_out[UNSEEN] += 1
        elif chats:
            chats[-1][1].append(line)
        else:
            chats.append(({}, [line]))
    for header, lines in chats:
        user = _real_name(header.get("user_name"), *(line.get("name") for line in lines if line["is_user"]))
        character = _real_name(
            header.get("character_name"), *(line.get("name") for line in lines if not line["is_user"])
        )
        messages = [_message(line, time) for line, time in zip(lines, _true_times(lines, left_out), strict=True)]
        yield Chat(name, messages, {"user": user or person, "character": character})


def _is_notice(line: Json) -> bool:
    """`is_system` alone does not say so: it is also set on real messages that are hidden from the prompt."""
    extra = as_object(line.get("extra"))
    from_the_program = line.get("is_system") and folded(cell_text(line.get("name"))) in ("system", "sillytavern system")
    return bool(from_the_program or extra.get("tool_invocations") or extra.get("type") in ("narrator", "comment"))


def _message(line: Json, time: str) -> Message:
    text = words(line["mes"], from_user=line["is_user"]).text
    labels = {key: value for key, value in plain_fields(line).items() if key == "label"}
    return Message("user" if line["is_user"] else "assistant", text, time, labels)


def _real_name(*names: object) -> str:
    return next((name for name in map(cell_text, names) if folded(name) not in _PLACEHOLDERS), "")


def _true_times(lines: list[Json], left_out: Counter[str]) -> list[str]:
    stamps = [_OLD_CLOCK.sub(r" \1:\2:\3", time_text(line.get("send_date"))) for line in lines]
    try:
        times = read_times(pd.Series(stamps, name="send_date", dtype=str))
    except InputError:
        times = None
    if times is None or not times.dated:
        left_out["times that could not be read (their messages are kept)"] += sum(map(bool, stamps))
        return [""] * len(lines)
    span = np.nanmax(times.seconds) - np.nanmin(times.seconds)
    if span <= _LEAST_SECONDS_EACH * len(lines):
        left_out["times that are the export's own (their messages are kept)"] += len(lines)
        return [""] * len(lines)
    return iso_text(times.seconds).tolist()
