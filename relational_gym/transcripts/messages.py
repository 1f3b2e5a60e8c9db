"""The table of messages that every command starts from."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import astuple
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from relational_gym._support.storage import PathLike
from relational_gym.errors import InputError
from relational_gym.transcripts import chats
from relational_gym.transcripts.cells import find_column, refuse_rows
from relational_gym.transcripts.columns import Columns
from relational_gym.transcripts.order import closed_up, in_order, one_id_each
from relational_gym.transcripts.people import with_weeks
from relational_gym.transcripts.table_writers import write_table
from relational_gym.transcripts.tables import Needed, from_frame, is_json, json_records, read_table, reading
from relational_gym.transcripts.taxonomy import folded

Source: TypeAlias = PathLike | pd.DataFrame

_STANDARD = ("conversation", "role", "label", "turn", "user", "text", "week", "time")
_ORIGINS = ("platform", "file")
_LABEL_RECORD = ("_model", "_prompt")  # After a label column's name, these name the columns that say what filled it.
_ROLE_NAMES = {"user": "user,human", "assistant": "assistant,gpt,chatgpt,bot,chatbot,ai,model,bard,bing"}


def read_messages(
    source: Source, columns: Columns | None = None, *, also: Sequence[str] | None = None, apart_by: Sequence[str] = ()
) -> pd.DataFrame:
    """Read a table, a chat export or a DataFrame as one row per message.

    Every cell is text, and "" when empty. `conversation` and `role` (`user` or `assistant`) are always there; `label`,
    `turn`, `user`, `text`, `week` and any other columns are there if the source has them. Each conversation's rows are
    together and in order. The index is the source's row number. `attrs["left_out"]` counts, by reason, what is not a
    message of either side, such as system prompts.

    To save memory, `also` names the only columns whose cells are wanted, beside the standard ones other than `text`.
    """
    columns = columns or Columns()
    left_out: Counter[str] = Counter()
    table = _source_table(source, columns, None if also is None else _needed(columns, also), left_out)
    left_out.update(table.attrs.pop("left_out", {}))
    displaced_label = _name_aside(table, "label") if "label" in map(folded, table.columns) else None
    table = _with_standard_names(table, columns)
    for name in table.columns.drop("text", errors="ignore"):
        table[name] = table[name].str.strip()
    roles = _roles(table["role"], columns)
    unseen, table = table[roles == ""], table.assign(role=roles)[roles != ""]
    left_out["system, tool and hidden messages"] += len(unseen)
    if table.empty:
        raise InputError("there are no messages from a user or an assistant")
    refuse_rows(table["conversation"], table["conversation"] == "", "is empty; every message needs its conversation")
    table = _with_label_record(_with_one_label(table, columns), columns, displaced_label)
    parting = set(map(folded, (*apart_by, *_ORIGINS)))
    table = one_id_each(table, [name for name in table.columns if folded(name) in parting])
    messages = with_weeks(closed_up(in_order(table, columns), unseen), columns.date_order)
    messages.attrs = {"left_out": dict(+left_out)}
    return messages


def write_messages(messages: pd.DataFrame, path: PathLike) -> None:
    """Write .csv, .tsv, .xlsx, .parquet or .jsonl, whole or not at all, so that `read_messages` gives it back.

    `table_writers.check_output` tells beforehand whether the path is safe to write.
    """
    write_table(from_frame(messages), path)


def merge_exports(paths: Sequence[PathLike], columns: Columns | None = None) -> pd.DataFrame:
    """Several files as one table, with a `file` column. Conversations of different files stay apart."""
    if len({Path(path).resolve() for path in paths}) < len(paths):
        raise InputError("a file is given twice")
    if len(paths) == 1:
        return read_messages(paths[0], columns)
    tables = []
    left_out: Counter[str] = Counter()
    for path in paths:
        try:
            table = read_messages(path, columns)
        except InputError as error:
            raise InputError(str(error) if str(path) in str(error) else f"{path}: {error}") from None
        left_out.update(table.attrs["left_out"])
        table["conversation"] = f"{path}: " + table["conversation"]
        if "turn" not in table:
            table["turn"] = (table.groupby("conversation").cumcount() + 1).astype(str)
        if "user" in table:
            # A personal export names its user after the file, and every ChatGPT export has the same file name.
            table["user"] = table["user"].replace(Path(path).stem, str(path))
        tables.append(table if "file" in table else table.assign(file=str(path)))
    merged = pd.concat(tables, ignore_index=True).fillna("")
    merged.attrs = {"left_out": dict(left_out)}
    return merged


def _needed(columns: Columns, also: Sequence[str]) -> set[str]:
    names = [*_STANDARD, *_ORIGINS, *chats.REPLIKA_COLUMNS, *filter(None, astuple(columns))]
    labels = filter(None, ("label", columns.label, columns.user_label, columns.assistant_label))
    names += [folded(name) + part for name in labels for part in _LABEL_RECORD]
    wanted = {folded(str(name)) for name in also}
    text = {"text", folded(columns.text or "text")}
    return wanted | set(map(folded, names)) - (set() if wanted & text else {folded(columns.text or "text")})


def _source_table(source: Source, columns: Columns, needed: Needed, left_out: Counter[str]) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        left_out.update(source.attrs.get("left_out", {}))
        return from_frame(source)
    if not isinstance(source, str) and not hasattr(source, "__fspath__"):
        raise InputError(f"messages must be a file name or a DataFrame, not {type(source).__name__}")
    path = Path(source)
    if is_json(path):
        with reading(path):
            return chats.from_json(json_records(path), path, columns.role or "role", needed, left_out)
    # `user` would not tell the header from the rows, where it is also a role.
    expected = [getattr(columns, name) or name for name in _STANDARD if name != "user"]
    table = read_table(path, [*expected, *chats.REPLIKA_COLUMNS], needed)
    if len(table) and not columns.conversation and chats.is_replika(table):
        left_out.update(table.attrs.pop("left_out", {}))
        return chats.from_replika(table, path.stem)
    return table


def _with_standard_names(table: pd.DataFrame, columns: Columns) -> pd.DataFrame:
    present = {folded(name): name for name in table.columns}
    mapped = {name: find_column(table, getattr(columns, name)) for name in _STANDARD if getattr(columns, name)}
    chosen = {name: present[name] for name in _STANDARD if name in present and present[name] not in mapped.values()}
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
    given = {"user": columns.user_role or "", "assistant": columns.assistant_role or ""}
    known = {folded(name): role for names in (_ROLE_NAMES, given) for role in names for name in names[role].split(",")}
    known.pop("", None)
    roles = cells.map(
        {name: known.get(folded(name), "" if chats.is_machinery(name) else "?") for name in cells.unique()}
    )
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
