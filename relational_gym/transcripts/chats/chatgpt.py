"""ChatGPT's export, in which each conversation is a tree of messages."""

from collections import Counter
from collections.abc import Iterable, Iterator

from relational_gym.errors import InputError
from relational_gym.transcripts.cells import cell_text
from relational_gym.transcripts.chats.content import is_machinery, words
from relational_gym.transcripts.chats.records import (
    OTHER_BRANCHES,
    UNSEEN,
    Chat,
    Json,
    Message,
    as_object,
    first_of,
    shown_branch,
    time_text,
)
from relational_gym.transcripts.tables import Record
from relational_gym.transcripts.taxonomy import folded


def chatgpt_chats(records: Iterable[Record], person: str, left_out: Counter[str]) -> Iterator[Chat]:
    for number, record in records:
        chat = as_object(record)
        if not isinstance(chat.get("mapping"), dict):
            raise InputError(f"conversation {number} has no mapping of messages")
        nodes = {key: as_object(node) for key, node in chat["mapping"].items()}
        written = {key: as_object(node.get("message")) for key, node in nodes.items()}
        times = {key: time_text(message.get("create_time")) for key, message in written.items()}
        parents = {key: node.get("parent") for key, node in nodes.items()}
        branch = [key for key in shown_branch(parents, times, chat.get("current_node"), number) if written[key]]
        started = time_text(chat.get("create_time"))
        messages = [message for key in branch if (message := _visible(written[key], times[key] or started))]
        left_out[OTHER_BRANCHES] += sum(map(bool, written.values())) - len(branch)
        left_out[UNSEEN] += len(branch) - len(messages)
        yield Chat(cell_text(first_of(chat, "id", "conversation_id")), messages, {"user": person})


def _visible(message: Json, time: str) -> Message | None:
    role = folded(cell_text(as_object(message.get("author")).get("role")))
    content, metadata = as_object(message.get("content")), as_object(message.get("metadata"))
    is_shown = (
        not is_machinery(role)
        and message.get("recipient") in (None, "all")
        and message.get("channel") not in ("commentary", "analysis")
        and not metadata.get("is_visually_hidden_from_conversation")
        and not metadata.get("is_thinking_preamble_message")
        and content.get("content_type", "text") in ("text", "multimodal_text")
    )
    text = words(content.get("parts"), from_user=role == "user").text if is_shown else ""
    if not is_shown or (role == "assistant" and not text):
        return None
    return Message(role, text, time, {"model": metadata.get("model_slug")})
