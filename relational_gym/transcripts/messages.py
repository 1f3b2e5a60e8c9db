"""The table of messages that every command starts from."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import astuple
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from relational_gym._support.storage import PathLike
from relational_gym.errors import InputError
from relational_gym.transcripts.cells import find_column, refuse_rows
from relational_gym.transcripts.chats.archives import export_name
from relational_gym.transcripts.chats.content import is_machinery
from relational_gym.transcripts.chats.formats import FileReader
from relational_gym.transcripts.chats.records import UNSEEN
from relational_gym.transcripts.chats.replika import REPLIKA_COLUMNS
from relational_gym.transcripts.columns import STANDARD, Columns, role_names
from relational_gym.transcripts.order import ORIGINS, SHARED_ID, closed_up, in_order, one_id_each
from relational_gym.transcripts.people import with_weeks
from relational_gym.transcripts.table_writers import write_table
from relational_gym.transcripts.tables import from_frame
from relational_gym.transcripts.taxonomy import folded

Source: TypeAlias = PathLike | pd.DataFrame

_LABEL_RECORD = ("_model", "_prompt")  # After a label column's name, these name the columns that say what filled it.


def read_messages(
    source: Source, columns: Columns | None = None, *, also: Sequence[str] | None = None, apart_by: Sequence[str] = ()
) -> pd.DataFrame:
    """Read a table, a chat export or a DataFrame as one row per message.

    Every cell is text, and "" when empty. `conversation` and `role` (`user` or `assistant`) are always there; `label`,
    `turn`, `user`, `text`, `time` and any other columns are there if the source has them, and `week` if it has weeks
    or times. Each conversation's rows are together, oldest first. The index is the source's row number.
    `attrs["left_out"]` counts, by reason, what is not a message of either side, such as system prompts.

    To save memory, `also` names the only columns whose cells are wanted, beside the standard ones other than `text`.
    `apart_by` names columns, beside `platform` and `file`, that can tell apart conversations which share an id.
    """
    columns = columns or Columns()
    return with_weeks(ordered_messages(source, columns, also=also, apart_by=apart_by), columns.date_order)


def write_messages(messages: pd.DataFrame, path: PathLike) -> None:
    """Write .csv, .tsv, .xlsx, .parquet or .jsonl, whole or not at all, so that `read_messages` gives it back.

    `table_writers.check_output` tells beforehand whether the path is safe to write.
    """
    write_table(from_frame(messages), path)


def ordered_messages(
    source: Source,
    columns: Columns,
    *,
    also: Sequence[str] | None = None,
    apart_by: Sequence[str] = (),
    person: str | None = None,
) -> pd.DataFrame:
    """`read_messages`, before weeks are counted. `person` names the user of a personal export."""
    left_out: Counter[str] = Counter()
    if isinstance(source, pd.DataFrame):
        left_out.update(source.attrs.get("left_out", {}))
        table = from_frame(source)
    elif isinstance(source, str) or hasattr(source, "__fspath__"):
        needed = None if also is None else _needed(columns, also)
        table = FileReader(Path(source), columns, needed, person or export_name(Path(source)), left_out).table()
    else:
        raise InputError(f"messages must be a file name or a DataFrame, not {type(source).__name__}")
    displaced_label = _name_aside(table, "label") if "label" in map(folded, table.columns) else None
    table = _with_standard_names(table, columns)
    for name in table.columns.drop("text", errors="ignore"):
        table[name] = table[name].str.strip()
    roles = _roles(table["role"], columns)
    unseen, table = table[roles == ""], table.assign(role=roles)[roles != ""]
    left_out[UNSEEN] += len(unseen)
    if table.empty:
        raise InputError("there are no messages from a user or an assistant")
    refuse_rows(table["conversation"], table["conversation"] == "", "is empty; every message needs its conversation")
    table = _with_label_record(_with_one_label(table, columns), columns, displaced_label)
    messages = closed_up(in_order(one_id_each(table, apart_by), columns), unseen)
    messages.attrs = {"left_out": dict(+left_out)}
    return messages


def _needed(columns: Columns, also: Sequence[str]) -> set[str]:
    """The folded names of the columns whose cells will be used."""
    names = [*STANDARD, *ORIGINS, SHARED_ID, *REPLIKA_COLUMNS, *filter(None, astuple(columns))]
    labels = filter(None, ("label", columns.label, columns.user_label, columns.assistant_label))
    names += [folded(name) + part for name in labels for part in _LABEL_RECORD]
    needed, wanted = set(map(folded, names)), {folded(str(name)) for name in also}
    text_column = folded(columns.text or "text")
    if wanted.isdisjoint({"text", text_column}):
        needed.discard(text_column)
    return needed | wanted


def _with_standard_names(table: pd.DataFrame, columns: Columns) -> pd.DataFrame:
    present = {folded(name): name for name in table.columns}
    mapped = {name: find_column(table, getattr(columns, name)) for name in STANDARD if getattr(columns, name)}
    chosen = {name: present[name] for name in STANDARD if name in present and present[name] not in mapped.values()}
    chosen |= mapped
    for name in ("conversation", "role"):
        if name not in chosen:
            raise InputError(
                f"no column {name!r} in the header, whose columns are: {', '.join(c[:40] for c in table.columns[:40])};"
                f" name it with --{name}-column"
            )
    if len(set(chosen.values())) < len(chosen):
        raise InputError("two of the column options name the same column")
    displaced = {present[name]: _name_aside(table, name) for name in chosen if name in present}
    return table.rename(columns=displaced | {original: name for name, original in chosen.items()})


def _name_aside(table: pd.DataFrame, name: str) -> str:
    """A free name for a column whose own is given to another."""
    while name in map(folded, table.columns):
        name += " (original)"
    return name


def _roles(cells: pd.Series, columns: Columns) -> pd.Series:
    """`user`, `assistant`, or "" for a message that neither side sees."""
    known = role_names(columns)
    roles = cells.map({name: known.get(folded(name), "" if is_machinery(name) else "?") for name in cells.unique()})
    refuse_rows(cells, roles == "?", "is neither user nor assistant; name it with --user-role or --assistant-role")
    return roles.astype(str)


def _with_one_label(table: pd.DataFrame, columns: Columns) -> pd.DataFrame:
    for role, name in (("user", columns.user_label), ("assistant", columns.assistant_label)):
        if name:
            labels = table[find_column(table, name)]
            table = table.assign(label=labels.where(table["role"] == role, table.get("label", "")))
    return table


def _with_label_record(table: pd.DataFrame, columns: Columns, displaced_label: str | None) -> pd.DataFrame:
    """Make `label_model` and `label_prompt` describe the labels that were chosen, whichever column held them."""
    present = {folded(name): name for name in table.columns}
    for part in _LABEL_RECORD:
        own = present.get(f"label{part}")
        if own and displaced_label in present:
            table = table.assign(**{f"{displaced_label}{part}": table[own]})
        for role, chosen in (("user", columns.user_label), ("assistant", columns.assistant_label)):
            name = folded(chosen or columns.label or "label")
            # Beside `reply`, a column `reply_model` would name the chatbot.
            beside = present.get(name + part) if "label" in name else None
            # With no `label` column, the record belongs to the one that it was renamed to.
            if name != "label" and (beside or (own and displaced_label)):
                record = own or f"label{part}"
                if record not in table:
                    table = table.assign(**{record: ""})
                table.loc[table["role"] == role, record] = table[beside] if beside else ""
    return table
