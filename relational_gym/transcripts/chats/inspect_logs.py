"""The logs of Inspect, the evaluation framework: each sample's messages are a conversation."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from relational_gym.transcripts.chats.message_lists import listed_chats
from relational_gym.transcripts.chats.records import Chat, Json, as_object, plain_fields
from relational_gym.transcripts.columns import Columns

_ATTACHMENT_LINK = "attachment://"


def is_inspect_log(record: Json) -> bool:
    return "task" in as_object(record.get("eval"))


def inspect_chats(header: Json, samples: Iterable[Any], left_out: Counter[str]) -> Iterator[Chat]:
    """The epochs of a sample follow one script, so they count as one user, who is resampled whole."""
    run = as_object(header.get("eval"))

    def conversation(sample: Json) -> Json:
        name, epoch = sample.get("id"), sample.get("epoch", 1)
        written = _with_attachments(sample.get("messages") or [], as_object(sample.get("attachments")))
        messages = map(as_object, written)
        ours = {
            "id": f"{name} (epoch {epoch})",
            "user": f"{run.get('task')}: {name}",
            "task": run.get("task"),
            "model": run.get("model"),
            "epoch": epoch,
            "messages": [{key: message.get(key) for key in ("role", "content", "tool_calls")} for message in messages],
        }
        return plain_fields(as_object(sample.get("metadata"))) | ours

    return listed_chats(enumerate(map(conversation, map(as_object, samples)), 1), Columns(), left_out)


def _with_attachments(value: Any, attachments: Json) -> Any:
    """A log stores a long text once, and links to it."""
    if isinstance(value, list):
        return [_with_attachments(item, attachments) for item in value]
    if isinstance(value, dict):
        return {key: _with_attachments(item, attachments) for key, item in value.items()}
    if isinstance(value, str) and value.startswith(_ATTACHMENT_LINK):
        return attachments.get(value.removeprefix(_ATTACHMENT_LINK), "")
    return value
