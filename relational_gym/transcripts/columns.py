"""What a user's table calls our columns and roles, and the command-line options that say so."""

import argparse
from dataclasses import dataclass, field, fields
from typing import Any


def _option(meaning: str) -> Any:
    return field(default=None, metadata={"help": meaning})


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
    week: str | None = _option("column of week numbers")
    user_role: str | None = _option("what the role column calls the user; commas part several names")
    assistant_role: str | None = _option("what the role column calls the chatbot; commas part several names")


def add_column_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("if your table uses other names")
    for option in fields(Columns):
        name = option.name.replace("_", "-")
        if name.endswith("-role"):
            group.add_argument(f"--{name}", metavar="NAME", help=option.metadata["help"])
        else:
            group.add_argument(f"--{name}-column", dest=option.name, metavar="COLUMN", help=option.metadata["help"])


def columns_from(args: argparse.Namespace) -> Columns:
    return Columns(**{option.name: getattr(args, option.name) for option in fields(Columns)})
