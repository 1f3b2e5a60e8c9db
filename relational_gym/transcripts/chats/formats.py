"""Which kind of export a file is, told by its content, and its messages as a table of text."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from relational_gym.errors import InputError
from relational_gym.transcripts.chats import archives
from relational_gym.transcripts.chats.chatgpt import chatgpt_chats
from relational_gym.transcripts.chats.claude import claude_chats
from relational_gym.transcripts.chats.inspect_logs import inspect_chats, is_inspect_log
from relational_gym.transcripts.chats.message_lists import has_role, listed_chats, message_list
from relational_gym.transcripts.chats.records import Chat, Json, as_object, table_rows
from relational_gym.transcripts.chats.replika import REPLIKA_COLUMNS, is_replika, replika_table
from relational_gym.transcripts.chats.tavern import HEADER_KEYS, tavern_chats
from relational_gym.transcripts.columns import STANDARD, Columns
from relational_gym.transcripts.order import with_lists_oldest_first
from relational_gym.transcripts.tables import (
    Needed,
    Record,
    from_records,
    is_json,
    json_records,
    nested_parquet_records,
    read_table,
    reading,
)
from relational_gym.transcripts.taxonomy import folded
from relational_gym.transcripts.times import is_time_name

_KNOWN = "ChatGPT's, Claude's, Replika's and Tavern's exports, Inspect's logs, and lists of messages or prompts"
_OPENING_CHARACTERS = 100_000
# A file that lists messages with no fields but these is one conversation.
_LONE_MESSAGE_FIELDS = {"role", "content", "parts", "name", "label", "refusal", "tool_calls", "tool_call_id"}


@dataclass(frozen=True)
class FileReader:
    """Reads one file. `person` names the user of a personal export, and `left_out` is added to."""

    path: Path
    columns: Columns
    needed: Needed
    person: str
    left_out: Counter[str]

    def table(self) -> pd.DataFrame:
        """One row for each message, not yet in order, and with the file's own names for columns and roles."""
        suffix = self.path.suffix.lower()
        with reading(self.path):
            if suffix == ".txt" and not self._mentions_roles():
                raise InputError(f"its format is unknown. We read tables of messages, {_KNOWN}")
            if suffix in (".zip", ".eval"):
                return self._from_archive()
            if is_json(self.path):
                return self._from_records(json_records(self.path))
            if suffix == ".parquet" and (records := nested_parquet_records(self.path, self.columns.role or "role")):
                return self._from_records(records)
        # `user` would not tell the header from the rows, where it is also a role.
        expected = [getattr(self.columns, name) or name for name in STANDARD if name != "user"]
        table = read_table(self.path, [*expected, *REPLIKA_COLUMNS], self.needed)
        self.left_out.update(table.attrs.pop("left_out", {}))
        if len(table) and not self.columns.conversation and is_replika(table):
            return replika_table(table, self.person, self.columns.date_order)
        return table

    def _mentions_roles(self) -> bool:
        """A .txt file may be a table, but is more often a chat that was saved as prose."""
        with self.path.open(encoding="utf-8-sig") as file:
            opening = folded(file.read(_OPENING_CHARACTERS))
        return folded(self.columns.role or "role") in opening or "timestamp" in opening

    def _from_archive(self) -> pd.DataFrame:
        with archives.opened(self.path) as archive:
            if self.path.suffix.lower() == ".eval":
                header, samples = archives.inspect_log(archive)
                return self._from_chats(inspect_chats(as_object(header), samples, self.left_out))
            return self._from_records(enumerate(archives.zipped_conversations(archive), 1))

    def _from_records(self, records: Iterator[Record]) -> pd.DataFrame:
        first = next(records, None)
        if first is None:
            raise InputError("it is empty")
        sample, records = first[1], chain([first], records)
        fields = as_object(sample)
        is_row = folded(self.columns.role or "role") in map(folded, fields)
        if self.columns.message_list:
            return self._from_lists(records)
        if "mapping" in fields:
            return self._from_chats(chatgpt_chats(records, self.person, self.left_out))
        if "chat_messages" in fields:
            return self._from_chats(claude_chats(records, self.person, self.left_out))
        if is_inspect_log(fields):
            return self._from_chats(inspect_chats(fields, fields.get("samples") or [], self.left_out))
        if (fields.keys() & HEADER_KEYS or "mes" in fields) and not is_row and message_list(sample) is None:
            return self._from_chats(tavern_chats(records, self.path.stem, self.person, self.left_out))
        if isinstance(sample, str) or _is_lone_message(fields):
            return self._from_lists([(1, [item for _, item in records])])
        if is_row and not any(isinstance(fields.get(key), list) for key in ("messages", "conversations")):
            return from_records(records, self.needed)
        if wrapper := _wrapper_of_conversations(fields):
            inner = chain.from_iterable(as_object(record).get(wrapper) or [] for _, record in records)
            return self._from_records(enumerate(inner, 1))
        if message_list(sample) is not None:
            return self._from_lists(records)
        if self.columns.role or (self._names_conversation(fields) and not _has_nesting(fields)):
            return from_records(records, self.needed)
        raise InputError(
            f"its format is unknown (its fields are: {', '.join(key[:40] for key in list(fields)[:20]) or 'none'})."
            f" We read tables of messages, {_KNOWN}. For other JSON, --message-list and the other options in"
            " --help name the messages and their fields"
        )

    def _names_conversation(self, fields: Json) -> bool:
        return folded(self.columns.conversation or "conversation") in map(folded, fields)

    def _from_chats(self, chats: Iterable[Chat], names: Columns | None = None) -> pd.DataFrame:
        return from_records(enumerate(table_rows(chats, self.left_out, names), 1), self.needed)

    def _from_lists(self, records: Iterable[Record]) -> pd.DataFrame:
        table = self._from_chats(listed_chats(records, self.columns, self.left_out), self.columns)
        return with_lists_oldest_first(table, self.columns)


def _is_lone_message(fields: Json) -> bool:
    others = fields.keys() - _LONE_MESSAGE_FIELDS
    return "role" in fields and bool(fields.keys() & {"content", "parts"}) and all(map(is_time_name, others))


def _has_nesting(fields: Json) -> bool:
    return any(isinstance(value, list | dict) for value in fields.values())


def _wrapper_of_conversations(fields: Json) -> str | None:
    """The one field, such as `cases` or `data`, that lists conversations of a known kind."""

    def is_conversation(item: Any) -> bool:
        known = message_list(item) is not None or as_object(item).keys() & {"mapping", "chat_messages"}
        return isinstance(item, dict) and bool(known) and not has_role(item)

    found = [key for key, value in fields.items() if isinstance(value, list) and value and is_conversation(value[0])]
    return found[0] if len(found) == 1 else None
