"""Conversations that hold a list of messages: OpenAI's, Anthropic's and Gemini's, ShareGPT, WildChat, and any other.

A list of plain texts is a script of prompts, whose replies are missing.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from relational_gym.errors import InputError
from relational_gym.transcripts.cells import cell_text
from relational_gym.transcripts.chats.content import Words, is_machinery, is_preamble, words
from relational_gym.transcripts.chats.records import (
    UNSEEN,
    Chat,
    Json,
    Message,
    as_object,
    first_of,
    plain_fields,
    time_text,
)
from relational_gym.transcripts.columns import Columns, role_names
from relational_gym.transcripts.tables import Record
from relational_gym.transcripts.taxonomy import folded
from relational_gym.transcripts.times import is_time_name

MESSAGE_LISTS = ("messages", "conversations", "conversation", "contents")
PROMPT_LISTS = ("prompts", "user_messages", "turns")
_IDS = ("id", "conversation_id", "conversation_hash", "question_id", "uuid")
_ROLES = ("role", "from", "sender", "speaker", "author")
_TEXTS = ("content", "value", "text", "parts", "message", "refusal", "audio")
_THINKING = ("thinking", "reasoning", "reasoning_content")
_REPLIES = ("response", "completion", "reply")


def message_list(chat: Any) -> list[Any] | None:
    """The messages or prompts of a conversation, if they are under a name that we know."""
    if isinstance(chat, list):
        return chat
    chat = as_object(chat)
    for key in (*MESSAGE_LISTS, *PROMPT_LISTS):
        # Plain texts under `messages` may be those of both sides by turns, so they are not taken for prompts.
        if isinstance(chat.get(key), list) and (key in PROMPT_LISTS or not _is_script(chat[key])):
            return chat[key]
    if isinstance(chat.get("prompt"), str):
        exchange = {"user": chat["prompt"], "assistant": first_of(chat, *_REPLIES)}
        return [{"role": role, "content": text} for role, text in exchange.items() if text is not None]
    return None


def has_role(message: Any) -> bool:
    return first_of(as_object(message), *_ROLES) is not None


def listed_chats(records: Iterable[Record], columns: Columns, left_out: Counter[str]) -> Iterator[Chat]:
    """The options in `columns` name fields of a message or of its conversation, with dots for nested ones."""
    reader = _MessageReader(columns)
    for number, record in records:
        if columns.message_list:
            found = list(_lists_at(record, columns.message_list.split("."), {}))
        else:
            found = [(as_object(record), listed) for listed in [message_list(record)] if listed is not None]
        if not found:
            name = columns.message_list or " or ".join(MESSAGE_LISTS)
            fields = ", ".join(list(as_object(record))[:40]) or "none"
            raise InputError(f"record {number} has no list called {name}; its fields are: {fields}")
        for chat, listed in found:
            messages = reader.messages(listed, number)
            left_out[UNSEEN] += len(listed) - len(messages)
            messages += _reply_beside(chat, messages, columns)
            if not any(message.time for message in messages) and (time := reader.time(chat)):
                messages = [replace(message, time=time) for message in messages]
            name = _field(chat, columns.conversation) if columns.conversation else first_of(chat, *_IDS)
            if name is None and columns.conversation:
                raise InputError(f"record {number} has no field {columns.conversation!r}")
            shared = plain_fields(chat, "id", "conversation_id", "label", "time", "prompt", *_REPLIES)
            yield Chat(cell_text(name), messages, shared | reader.named_fields(chat))


class _MessageReader:
    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self._roles = role_names(columns)
        further = (columns.user, columns.week, columns.label, columns.user_label, columns.assistant_label)
        self._named = [name for name in further if name]

    def messages(self, listed: list[Any], number: int) -> list[Message]:
        """Those that the two sides saw."""
        if _is_script(listed):
            return [Message("user", cell_text(text), turn=2 * place + 1) for place, text in enumerate(listed)]
        turns = [_field(as_object(item), self._columns.turn or "turn") for item in listed]
        numbered = all(isinstance(turn, int | float) for turn in turns) and len(set(turns)) == len(turns)
        kept: list[Message] = []
        notice = False  # Whether the last message kept only announces a tool call.
        for place, item in enumerate(map(as_object, listed)):
            role = self._role(item, place + 1, number)
            from_user = self._roles.get(folded(role)) == "user"
            said = self._words(item, from_user)
            if is_machinery(role) or said.only_machinery or _is_aside(item):
                continue
            if notice and not from_user:
                kept.pop()
            notice = said.leads_to_tool and not from_user and is_preamble(said.text)
            fields = plain_fields(item, *_TEXTS, *_THINKING, "from", "turn") | self.named_fields(item)
            # The numbers of the messages that were dropped are not gaps.
            turn = turns[place] - (place - len(kept)) if numbered else None
            kept.append(Message(role, said.text, self.time(item), fields, turn))
        return kept

    def time(self, source: Json) -> str:
        if self._columns.time:
            return time_text(_field(source, self._columns.time))
        return time_text(first_of(source, *filter(is_time_name, source)))

    def named_fields(self, source: Json) -> Json:
        return {name: value for name in self._named if (value := _field(source, name)) is not None}

    def _role(self, item: Json, place: int, number: int) -> str:
        role = _field(item, self._columns.role) if self._columns.role else first_of(item, *_ROLES)
        if isinstance(role, dict):
            role = role.get("role")
        if role is None and words([item], from_user=False).only_machinery:  # Tool calls can be items of their own.
            return "tool"
        if role is None:
            raise InputError(
                f"message {place} of conversation {number} has no {self._columns.role or 'role'}; name the field that"
                f" says who wrote it with --role-column (it has: {', '.join(list(item)[:40]) or 'none'})"
            )
        return cell_text(role)

    def _words(self, item: Json, from_user: bool) -> Words:
        if self._columns.text:
            content = _field(item, self._columns.text)
        else:
            content = next((item[key] for key in _TEXTS if item.get(key) not in (None, "", [])), None)
        said = words(content, from_user=from_user)
        if item.get("tool_calls") or item.get("function_call"):
            return replace(said, unseen_parts=True, leads_to_tool=True)
        return replace(said, unseen_parts=True) if first_of(item, *_THINKING) else said


def _reply_beside(chat: Json, messages: list[Message], columns: Columns) -> list[Message]:
    """A log of calls to a model lists what was sent, and keeps the reply in a field of its own."""
    reply = first_of(chat, *_REPLIES)
    if not isinstance(reply, str) or not messages or role_names(columns).get(folded(messages[-1].role)) != "user":
        return []
    text, last_turn = words(reply, from_user=False).text, messages[-1].turn
    return [Message("assistant", text, turn=None if last_turn is None else last_turn + 1)] if text.strip() else []


def _is_script(listed: list[Any]) -> bool:
    return bool(listed) and all(isinstance(item, str) for item in listed)


def _is_aside(item: Json) -> bool:
    return first_of(item, "channel", "phase") in ("analysis", "commentary")


def _field(source: Json, path: str) -> Any:
    """A field by its name, in any letter case, or by a path such as `author.name`. None if it is not there."""
    if path in source:
        return source[path]
    value: Any = source
    for name in path.split("."):
        value = next((inner for key, inner in as_object(value).items() if key.lower() == name.lower()), None)
    return value


def _lists_at(value: Any, path: list[str], outer: Json) -> Iterator[tuple[Json, list[Any]]]:
    """Each list at the end of the path, with the fields of the objects around it. The innermost of a name wins."""
    if not path:
        if isinstance(value, list):
            yield outer, value
    elif isinstance(value, list):
        for item in value:
            yield from _lists_at(item, path, outer)
    elif isinstance(value, dict):
        yield from _lists_at(_field(value, path[0]), path[1:], outer | value)
