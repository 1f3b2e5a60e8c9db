"""Several files as one table of messages, as `relational-audit import` writes it."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from relational_gym._support.storage import PathLike
from relational_gym.errors import InputError
from relational_gym.transcripts.chats.archives import export_name
from relational_gym.transcripts.columns import Columns
from relational_gym.transcripts.messages import ordered_messages
from relational_gym.transcripts.order import SHARED_ID
from relational_gym.transcripts.people import with_weeks
from relational_gym.transcripts.times import iso_text, message_times


def merge_exports(paths: Sequence[PathLike], columns: Columns | None = None, person: str | None = None) -> pd.DataFrame:
    """The files' messages, with `turn`, and with `time` and `week` where a file has times.

    Conversations of different files stay apart, and a `file` column says where each came from. Each personal export
    is one user, whose weeks run through all of its parts. `person` makes every file that one user's.
    """
    columns = columns or Columns()
    if len({Path(path).resolve() for path in paths}) < len(paths):
        raise InputError("a file is given twice")
    left_out: Counter[str] = Counter()
    tables = []
    for path in map(Path, paths):
        try:
            table = _one_file(path, columns, several=len(paths) > 1)
        except InputError as error:
            raise InputError(str(error) if str(path) in str(error) else f"{path}: {error}") from None
        left_out.update(table.attrs.pop("left_out"))
        tables.append(table.assign(user=person) if person else table)
    has_weeks = ["week" in table and (table["week"] != "").any() for table in tables]
    merged = pd.concat(tables, keys=range(len(tables))).fillna("")
    # Files that number their own weeks keep them. The others' weeks are counted together.
    own_weeks = merged.index.get_level_values(0).map(has_weeks.__getitem__).to_numpy(bool)
    merged = merged.reset_index(drop=True) if len(tables) > 1 else merged.droplevel(0)
    parts = [with_weeks(merged[rows], columns.date_order) for rows in (own_weeks, ~own_weeks) if rows.any()]
    merged = pd.concat(parts).loc[merged.index].fillna("")
    merged.attrs = {"left_out": dict(left_out)}
    return merged


def _one_file(path: Path, columns: Columns, *, several: bool) -> pd.DataFrame:
    # Every ChatGPT export has the same file name, so among several, the folder is part of the person's name.
    person = str(path.with_name(export_name(path))) if several else export_name(path)
    table = ordered_messages(path, columns, person=person).drop(columns=SHARED_ID, errors="ignore")
    times = message_times(table, columns.date_order)
    if times and times.dated and not _has_iso_times(table):
        table["time"] = iso_text(times.seconds)
    if "turn" not in table:
        table["turn"] = (table.groupby("conversation").cumcount() + 1).astype(str)
    if several:
        table["conversation"] = f"{path}: " + table["conversation"]
        if "file" not in table:
            table["file"] = str(path)
    return table


def _has_iso_times(table: pd.DataFrame) -> bool:
    return "time" in table and bool(table["time"].str.match(r"\d{4}-\d\d-\d\d|$").all() and table["time"].any())
