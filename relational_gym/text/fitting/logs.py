"""Logs of strategies and cues: one row for each user message, with the strategy of the reply to it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from relational_gym._support.storage import PathLike
from relational_gym.errors import one_of
from relational_gym.model import Model
from relational_gym.text.coding import BLANK, coded, has_column, naming_errors, present, source_table
from relational_gym.transcripts.cells import find_column, refuse_rows, to_numbers
from relational_gym.transcripts.taxonomy import folded


@dataclass(frozen=True, eq=False)
class Logs:
    """One profile's N messages, turn by turn. Within a turn, longer conversations come first.

    So the rows of a turn continue the first rows of the turn before, and nothing is padded. -1 means unknown.
    """

    cues: np.ndarray  # (N, C)
    stages: np.ndarray  # (N,)
    strategies: np.ndarray  # (N,): of the reply before this message
    units: np.ndarray  # (N,): the user, or else the conversation, numbered from 0
    widths: np.ndarray  # (T,): the conversations that reach each turn
    gaps: int = 0  # places where the table's turn numbers skip

    @cached_property
    def earlier(self) -> np.ndarray:
        """The row of the message before, for each row after the first turn's."""
        return np.arange(self.widths[0], len(self.stages)) - np.repeat(self.widths[:-1], self.widths[1:])


def read_logs(source: PathLike | pd.DataFrame, model: Model, profile: str | None = None) -> dict[str, Logs]:
    """Each profile's logs. `profile` is everyone's in a table with no such column."""
    data = model.data
    profiles, strategies = list(data["profiles"]), [strategy["name"] for strategy in data["strategies"]]
    table = source_table(source, ["conversation", "turn", "strategy", "stage", "profile", "user", *data["cues"]])
    with naming_errors(source):
        find_column(table, "strategy")
        if has_column(table, "role"):
            roles = table[find_column(table, "role")]
            problem = "is a second role; logs have one row for each user message, with the strategy of its reply"
            refuse_rows(roles, pd.factorize(roles.map(folded))[0] > 0, problem)
        columns = {
            "conversation": _numbered(table, "conversation"),
            "unit": _numbered(table, "user" if has_column(table, "user") else "conversation"),
            "strategy": coded(table, "strategy", strategies),
            "stage": coded(table, "stage", data["stages"]),
            "turn": 0,
        }
        cues = np.column_stack([present(table, cue) for cue in data["cues"]])
        if has_column(table, "profile"):
            columns["profile"] = coded(table, "profile", profiles, required=True, numbered=False)
            if profile is not None:
                own = columns["profile"] == profiles.index(one_of("profile", profile, profiles))
                refuse_rows(table[find_column(table, "profile")], ~own, f"is not {profile}; leave out that option")
        else:
            name = profiles[len(profiles) // 2] if profile is None else one_of("profile", profile, profiles)
            columns["profile"] = np.full(len(table), profiles.index(name))
        rows = pd.DataFrame(columns)
        # Conversations are often numbered within each user.
        rows["conversation"] = rows.groupby(["unit", "conversation"]).ngroup()
        if has_column(table, "profile"):
            changed = rows["profile"] != rows.groupby("conversation")["profile"].transform("first")
            refuse_rows(table[find_column(table, "profile")], changed.to_numpy(), "differs within its conversation")
        if has_column(table, "turn"):
            turns = table[find_column(table, "turn")].str.strip()
            rows["turn"] = to_numbers(turns)
            refuse_rows(turns, rows["turn"].isna().to_numpy(), "is empty; number every row, or remove the column")
            refuse_rows(turns, rows.duplicated(["conversation", "turn"]).to_numpy(), "repeats in its conversation")
    return {profiles[index]: _packed(own, cues) for index, own in rows.groupby("profile")}


def _numbered(table: pd.DataFrame, column: str) -> np.ndarray:
    cells = table[find_column(table, column)].str.strip()
    refuse_rows(cells, cells.str.lower().isin(BLANK), "is missing; every row needs one")
    return pd.factorize(cells, sort=True)[0]


def _packed(rows: pd.DataFrame, cues: np.ndarray) -> Logs:
    rows = rows.sort_values(["conversation", "turn"], kind="stable")
    chats = rows.groupby("conversation")
    steps = chats["turn"].diff()
    gaps = int((steps > 1.5 * steps.min()).sum())  # Numbers that count the replies too rise by two throughout.
    rows = rows.assign(
        turn=chats.cumcount(), shortness=-chats["turn"].transform("size"), before=chats["strategy"].shift(fill_value=-1)
    ).sort_values(["turn", "shortness", "conversation"])
    units = pd.factorize(rows["unit"], sort=True)[0]
    stages, before = rows["stage"].to_numpy(), rows["before"].to_numpy()
    return Logs(cues[rows.index], stages, before, units, np.bincount(rows["turn"]), gaps)
