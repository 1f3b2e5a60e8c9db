"""Claude's export, whose conversations list their messages under `chat_messages`."""

from collections import Counter
from collections.abc import Iterable, Iterator

from relational_gym.errors import InputError
from relational_gym.transcripts.cells import cell_text
from relational_gym.transcripts.chats.content import ATTACHMENT, words
from relational_gym.transcripts.chats.records import (
    OTHER_BRANCHES,
    UNSEEN,
    Chat,
    Json,
    Message,
    as_object,
    plain_fields,
    shown_branch,
    time_text,
)
from relational_gym.transcripts.tables import Record


def claude_chats(records: Iterable[Record], person: str, left_out: Counter[str]) -> Iterator[Chat]:
    for number, record in records:
        chat = as_object(record)
        if not isinstance(chat.get("chat_messages"), list):
            raise InputError(f"conversation {number} has no list called chat_messages")
        written = list(map(as_object, chat["chat_messages"]))
        branch = _last_branch(written, chat.get("current_leaf_message_uuid"), number)
        started = time_text(chat.get("created_at"))
        messages = [message for each in branch if (message := _visible(each, started))]
        left_out[OTHER_BRANCHES] += len(written) - len(branch)
        left_out[UNSEEN] += len(branch) - len(messages)
        # A team's export holds several accounts.
        account = as_object(chat.get("account")).get("uuid")
        yield Chat(cell_text(chat.get("uuid")), messages, {"user": account or person})


def _last_branch(written: list[Json], current: object, number: int) -> list[Json]:
    by_id = {cell_text(message.get("uuid")): message for message in written}
    parents = {key: cell_text(message.get("parent_message_uuid")) for key, message in by_id.items()}
    if not any(parent in by_id for parent in parents.values() if parent):  # Older exports name no parents.
        return written
    times = {key: time_text(message.get("created_at")) for key, message in by_id.items()}
    return [by_id[key] for key in shown_branch(parents, times, current, number)]


def _visible(message: Json, started: str) -> Message | None:
    role = cell_text(message.get("sender"))
    # Where there are parts, `text` repeats them with the thinking and the tool calls mixed in.
    said = words(message.get("content") or message.get("text"), from_user=role == "human")
    if said.only_machinery:
        return None
    text = said.text
    if not text and (message.get("attachments") or message.get("files")):
        text = ATTACHMENT
    fields = plain_fields(message, "uuid", "parent_message_uuid", "sender", "content", "created_at", "updated_at")
    return Message(role, text, time_text(message.get("created_at")) or started, fields)
