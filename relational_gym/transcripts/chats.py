"""Chat exports as tables: OpenAI-style messages, ShareGPT, ChatGPT, Replika and Character.AI (Tavern)."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from relational_gym.errors import InputError
from relational_gym.transcripts.cells import cell_text, find_column, refuse_rows
from relational_gym.transcripts.tables import Needed, Record, from_records
from relational_gym.transcripts.taxonomy import folded

REPLIKA_COLUMNS = ("timestamp", "from", "text")
# Replika keeps one endless chat. A silence this long starts a new conversation.
REPLIKA_SILENCE = pd.Timedelta(hours=6)
_WEEK_SECONDS = 7 * 24 * 3600
_MESSAGE_LISTS = ("messages", "conversations", "conversation")
_TOOL_TRAFFIC = "system, tool and hidden messages"

Message = dict[str, Any]


def from_json(
    records: Iterator[Record], path: Path, role_column: str, needed: Needed, left_out: Counter[str]
) -> pd.DataFrame:
    """A JSON export of any supported kind, told by its first record. Anything else is a table of records."""
    first = next(records, None)
    if first is None:
        raise InputError("it is empty")
    sample, records = first[1], chain([first], records)
    keys = sample if isinstance(sample, dict) else {}
    if "mapping" in keys:
        messages = _chatgpt(records, path.stem, left_out)
    elif keys.keys() & {"user_name", "character_name", "mes"} and folded(role_column) not in map(folded, keys):
        messages = _tavern(records, path.stem, left_out)
    elif isinstance(sample, list) or any(isinstance(keys.get(key), list) for key in _MESSAGE_LISTS):
        messages = _message_lists(records, left_out)
    elif {"role", "content"} <= keys.keys() <= {"role", "content", "name", "label"}:
        messages = _message_lists([(1, [message for _, message in records])], left_out)
    else:
        return from_records(records, needed)
    return from_records(enumerate(messages, 1), needed)


def is_replika(table: pd.DataFrame) -> bool:
    names = set(map(folded, table.columns))
    return {"timestamp", "from"} <= names and "conversation" not in names


def from_replika(table: pd.DataFrame, person: str) -> pd.DataFrame:
    stamps, senders, texts = (table[find_column(table, name)] for name in REPLIKA_COLUMNS)
    times = pd.to_datetime(stamps.str.strip(), format="ISO8601", utc=True, errors="coerce")
    refuse_rows(stamps, times.isna(), "is not a time like 2024-01-31 18:05:00; use the file as it was exported")
    roles = senders.map(folded).map({"me": "user", "rep": "assistant"})
    refuse_rows(senders, roles.isna(), "is neither Me nor Rep")
    # Messages of the same second keep their order, which is backwards in a file that starts with the newest.
    times = (times[::-1] if times.iloc[0] > times.iloc[-1] else times).sort_values(kind="stable")
    conversation = (times.diff() >= REPLIKA_SILENCE).cumsum() + 1
    columns = {
        "conversation": conversation,
        "turn": conversation.groupby(conversation).cumcount() + 1,
        "role": roles,
        "text": texts.str.replace("\\n", "\n", regex=False),
        "user": person,
        "week": (times - times.iloc[0]).dt.days // 7 + 1,
        "time": stamps,
    }
    others = {name: table[name] for name in table.columns if folded(name) not in (*REPLIKA_COLUMNS, *columns)}
    return pd.DataFrame(columns | others, index=times.index).astype(str)


def _message_lists(records: Iterable[Record], left_out: Counter[str]) -> Iterator[Message]:
    """OpenAI-style and ShareGPT conversations. Their other plain fields, such as `label`, become columns."""
    names: set[str] = set()
    for number, record in records:
        chat = record if isinstance(record, dict) else {"messages": record}
        messages = next((chat[key] for key in _MESSAGE_LISTS if isinstance(chat.get(key), list)), None)
        if messages is None:
            raise InputError(f"conversation {number} has no list called {' or '.join(_MESSAGE_LISTS)}")
        name = _unused(cell_text(chat.get("id", chat.get("conversation_id"))), number, names)
        shared = _plain_fields(chat, "id", "conversation_id", "label")
        turn = 0
        for position, message in enumerate(messages, 1):
            if not isinstance(message, dict) or not message.keys() & {"role", "from"}:
                raise InputError(f"message {position} of conversation {number} has no role")
            role = cell_text(message.get("role", message.get("from")))
            text = _text(message.get("content", message.get("value", message.get("text"))))
            calls_tool = not text and (message.get("tool_calls") or message.get("function_call"))
            if calls_tool or is_machinery(role) or _only_tool_parts(message.get("content")):
                left_out[_TOOL_TRAFFIC] += 1
                continue
            turn += 1
            row = {"conversation": name, "turn": turn, "role": role, "text": text}
            yield row | shared | _plain_fields(message, "content", "from", "value") | row
        left_out["conversations with no messages"] += not turn


def is_machinery(role: str) -> bool:
    """Whether the role is one of a chat API's own, whose messages neither side of the conversation sees."""
    return folded(role) in ("system", "developer", "tool", "function", "function_call", "observation")


def _chatgpt(records: Iterable[Record], person: str, left_out: Counter[str]) -> Iterator[Message]:
    rows: list[Message] = []
    names: set[str] = set()
    for number, record in records:
        chat = _object(record)
        if not isinstance(chat.get("mapping"), dict):
            raise InputError(f"conversation {number} has no mapping of messages")
        nodes = {key: _object(node) for key, node in chat["mapping"].items()}
        branch = [_object(nodes[key].get("message")) for key in _shown_branch(nodes, chat.get("current_node"), number)]
        written = sum(bool(_object(node.get("message"))) for node in nodes.values())
        left_out["messages on edited or regenerated branches"] += written - sum(map(bool, branch))
        visible = list(filter(_is_visible, branch))
        left_out[_TOOL_TRAFFIC] += sum(map(bool, branch)) - len(visible)
        left_out["conversations with no messages"] += not visible
        name = _unused(cell_text(chat.get("id", chat.get("conversation_id"))), number, names)
        rows += (
            {
                "conversation": name,
                "turn": turn,
                "role": message["author"]["role"],
                "text": _text(_object(message.get("content")).get("parts")),
                "user": person,
                "model": _object(message.get("metadata")).get("model_slug"),
                "week": _seconds(message) or _seconds(chat),
            }
            for turn, message in enumerate(visible, 1)
        )
    start = min((row["week"] for row in rows if row["week"]), default=0)
    return (row | {"week": (row["week"] - start) // _WEEK_SECONDS + 1 if row["week"] else None} for row in rows)


def _shown_branch(nodes: dict[str, Message], current: Any, number: int) -> list[str]:
    """The path to `current_node`, or without one, to the newest leaf: the branch that the user last saw."""
    if not isinstance(current, str) or current not in nodes:
        parents = {cell_text(node.get("parent")) for node in nodes.values()}
        leaves = [key for key in reversed(nodes) if key not in parents] or nodes
        current = max(leaves, key=lambda key: _seconds(_object(nodes[key].get("message"))), default=None)
    path: list[str] = []
    while isinstance(current, str) and current in nodes:
        if len(path) == len(nodes):
            raise InputError(f"the messages of conversation {number} form a loop")
        path.append(current)
        current = nodes[current].get("parent")
    return path[::-1]


def _is_visible(message: Message) -> bool:
    role, content = _object(message.get("author")).get("role"), _object(message.get("content"))
    return (
        role in ("user", "assistant")
        and message.get("recipient") in (None, "all")
        and not _object(message.get("metadata")).get("is_visually_hidden_from_conversation")
        and content.get("content_type", "text") in ("text", "multimodal_text")
        and (role == "user" or bool(_text(content.get("parts"))))
    )


def _tavern(records: Iterable[Record], name: str, left_out: Counter[str]) -> Iterator[Message]:
    """`send_date` is the time of the export, so there are no weeks. Each header line starts a conversation."""
    header: Message = {}
    chats = turn = 0
    for number, record in records:
        line = _object(record)
        if "mes" not in line and line.keys() & {"user_name", "character_name"}:
            header, chats, turn = line, chats + 1, 0
        elif "mes" not in line or line.get("is_user") not in (True, False):
            raise InputError(f"line {number} needs mes, and is_user as true or false")
        elif line.get("is_system"):
            left_out[_TOOL_TRAFFIC] += 1
        else:
            turn += 1
            yield {
                "conversation": name if chats < 2 else f"{name} ({chats})",
                "turn": turn,
                "role": "user" if line["is_user"] else "assistant",
                "text": line["mes"],
                "user": header.get("user_name"),
                "character": header.get("character_name"),
            }


def _text(content: Any) -> str:
    """The words of a message, with a placeholder for each picture or other attachment."""
    if not isinstance(content, list):
        return cell_text(content)
    parts = (part.get("text", "[attachment]") if isinstance(part, dict) else part for part in content)
    return "\n".join(filter(None, map(cell_text, parts)))


def _only_tool_parts(content: Any) -> bool:
    kinds = [_object(part).get("type") for part in content] if isinstance(content, list) else []
    return bool(kinds) and all(kind in ("tool_use", "tool_result") for kind in kinds)


def _plain_fields(source: Message, *skipped: str) -> Message:
    return {key: value for key, value in source.items() if key not in skipped and not isinstance(value, list | dict)}


def _unused(name: str, number: int, names: set[str]) -> str:
    """Two conversations that share an id stay apart."""
    name = name.strip() or str(number)
    while name in names:
        name = f"{name} ({number})"
    names.add(name)
    return name


def _object(value: Any) -> Message:
    return value if isinstance(value, dict) else {}


def _seconds(source: Message) -> float:
    time = source.get("create_time")
    if not isinstance(time, int | float) or not 0 < time < 1e14:
        return 0
    return time / 1000 if time > 1e11 else time  # Some exports give some times in milliseconds.
