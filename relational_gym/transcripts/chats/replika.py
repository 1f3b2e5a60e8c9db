"""Replika's export: one endless chat, as a table."""

import numpy as np
import pandas as pd

from relational_gym.errors import InputError
from relational_gym.transcripts.cells import find_column, refuse_rows
from relational_gym.transcripts.taxonomy import folded
from relational_gym.transcripts.times import read_times

REPLIKA_COLUMNS = ("timestamp", "from", "text")
SILENCE_SECONDS = 6 * 3600  # A silence this long starts a new conversation.


def is_replika(table: pd.DataFrame) -> bool:
    names = set(map(folded, table.columns))
    return {"timestamp", "from"} <= names and "conversation" not in names


def replika_table(table: pd.DataFrame, person: str, date_order: str | None) -> pd.DataFrame:
    stamps, senders, texts = (table[find_column(table, name)] for name in REPLIKA_COLUMNS)
    times = read_times(stamps, date_order)
    if times is None or not times.dated:
        raise InputError(f"{stamps.name} holds no times like 2024-01-31 18:05:00; use the file as it was exported")
    refuse_rows(stamps, np.isnan(times.seconds), "is empty; every message needs its time")
    roles = senders.map(folded).map({"me": "user", "rep": "assistant"})
    refuse_rows(senders, roles.isna(), "is neither Me nor Rep")
    seconds = pd.Series(times.seconds, table.index)
    if seconds.iloc[0] > seconds.iloc[-1]:  # Messages of the same second are then backwards too.
        seconds = seconds[::-1]
    seconds = seconds.sort_values(kind="stable")
    conversation = (seconds.diff() >= SILENCE_SECONDS).cumsum() + 1
    columns = {
        "conversation": conversation,
        "turn": conversation.groupby(conversation).cumcount() + 1,
        "role": roles,
        "text": texts.str.replace("\\n", "\n", regex=False),
        "user": person,
        "time": stamps,
    }
    others = {name: table[name] for name in table.columns if folded(name) not in (*REPLIKA_COLUMNS, *columns)}
    return pd.DataFrame(columns | others, index=seconds.index).astype(str)
