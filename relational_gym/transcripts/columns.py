"""What a user's file calls our columns and roles, how it is laid out, and the command-line options that say so."""

import argparse
from dataclasses import dataclass, field, fields
from typing import Any

from relational_gym.errors import one_of
from relational_gym.transcripts.taxonomy import folded

STANDARD = ("conversation", "role", "label", "turn", "user", "text", "week", "time")
TURN_LABELS = ("first", "last", "nearest", "drop")  # The rules for a turn whose messages hold differing labels.
_ROLE_NAMES = {"user": "user,human", "assistant": "assistant,gpt,chatgpt,bot,chatbot,ai,model,bard,bing"}


def _option(meaning: str, metavar: str = "COLUMN", choices: tuple[str, ...] | None = None) -> Any:
    return field(default=None, metadata={"help": meaning, "metavar": None if choices else metavar, "choices": choices})


@dataclass(frozen=True)
class Columns:
    """Each field left at None has its standard name. Letter case and stray spaces never matter."""

    conversation: str | None = _option("column that says which conversation a message is in")
    role: str | None = _option("column that says who wrote the message")
    label: str | None = _option("column of labels")
    user_label: str | None = _option("column of labels for users' messages alone")
    assistant_label: str | None = _option("column of labels for replies alone")
    turn: str | None = _option("column that numbers a conversation's messages")
    user: str | None = _option("column that says which person a conversation is with")
    text: str | None = _option("column of message text")
    week: str | None = _option("column of week numbers or dates")
    user_role: str | None = _option("what the role column calls the user; commas part several names", "NAME")
    assistant_role: str | None = _option("what the role column calls the chatbot; commas part several names", "NAME")
    time: str | None = _option("column that says when each message was sent")
    message_list: str | None = _option("in nested JSON or Parquet, the path to the messages, as in chats.log", "PATH")
    row_order: str | None = _option("how rows with no turn numbers run", choices=("oldest-first", "newest-first"))
    date_order: str | None = _option("how to read dates such as 01/02/2026", choices=("day-first", "month-first"))

    def __post_init__(self) -> None:
        for option in fields(self):
            if option.metadata["choices"] and getattr(self, option.name) is not None:
                one_of(option.name, getattr(self, option.name), option.metadata["choices"])


def role_names(columns: Columns) -> dict[str, str]:
    """From each folded name for a side to `user` or `assistant`. The names that the options give win."""
    given = {"user": columns.user_role or "", "assistant": columns.assistant_role or ""}
    known = {folded(name): role for names in (_ROLE_NAMES, given) for role in names for name in names[role].split(",")}
    known.pop("", None)
    return known


def add_column_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("if your file uses other names, or another layout")
    for option in fields(Columns):
        suffix = "-column" if option.metadata["metavar"] == "COLUMN" else ""
        group.add_argument(f"--{option.name.replace('_', '-')}{suffix}", dest=option.name, **option.metadata)


def columns_from(args: argparse.Namespace) -> Columns:
    return Columns(**{option.name: getattr(args, option.name) for option in fields(Columns)})
