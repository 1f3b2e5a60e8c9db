"""Logs of strategies and cues: one row for each user message, with the strategy of the reply to it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from relational_gym._support.storage import PathLike
from relational_gym.errors import InputError, one_of
from relational_gym.model import Model
from relational_gym.text.coding import BLANK, coded, has_column, naming_errors, present, source_table
from relational_gym.transcripts.cells import find_column, refuse_rows, to_numbers
from relational_gym.transcripts.columns import Columns
from relational_gym.transcripts.order import in_order
from relational_gym.transcripts.taxonomy import folded

UNKNOWN = -1
_MOST_MISSING = 0.75  # of all messages; beyond it, turn numbers are unlikely to count messages


@dataclass(frozen=True, eq=False)
class Logs:
    """One profile's N messages, one conversation after another. A missing message has a row, all UNKNOWN."""

    cues: np.ndarray  # (N, C)
    stages: np.ndarray  # (N,)
    replies: np.ndarray  # (N,): the strategy of the reply to each message
    lengths: np.ndarray  # of each conversation
    units: np.ndarray  # each conversation's user, or else itself, numbered from 0
    missing: int = 0  # messages that the turn numbers skip
    numbered: bool = True  # whether turn numbers gave the order

    @cached_property
    def is_first(self) -> np.ndarray:
        """(N,): whether a message opens its conversation."""
        return np.isin(np.arange(len(self.stages)), self.lengths.cumsum() - self.lengths)

    @cached_property
    def strategies(self) -> np.ndarray:
        """The strategy of each reply that a message follows."""
        return np.roll(self.replies, 1)[~self.is_first]

    @property
    def n_units(self) -> int:
        return int(self.units.max()) + 1

    @property
    def stages_are_known(self) -> bool:
        """Whether every message that has a cue has its stage too."""
        return bool((self.stages[(self.cues != UNKNOWN).any(1)] != UNKNOWN).all())

    @cached_property
    def has_jumps(self) -> bool:
        """Whether the known stages need a move of more than one stage in a turn."""
        rows = np.flatnonzero(self.stages != UNKNOWN)
        same_conversation = np.diff(self.is_first.cumsum()[rows]) == 0
        return bool((same_conversation & (abs(np.diff(self.stages[rows])) > np.diff(rows))).any())

    def first_conversations(self, messages: int) -> "Logs":
        """The fewest that hold so many messages, or all."""
        count = int(np.searchsorted(self.lengths.cumsum(), messages)) + 1
        rows = slice(self.lengths[:count].sum())
        return Logs(self.cues[rows], self.stages[rows], self.replies[rows], self.lengths[:count], self.units[:count])

    def backwards(self) -> "Logs":
        """The same rows, with each conversation's in the opposite order."""
        return replace(
            self,
            cues=self.cues[::-1],
            stages=self.stages[::-1],
            replies=self.replies[::-1],
            lengths=self.lengths[::-1],
            units=self.units[::-1],
        )


def read_logs(
    source: PathLike | pd.DataFrame, model: Model, profile: str | None = None, columns: Columns | None = None
) -> dict[str, Logs]:
    """Each profile's logs. `profile` is everyone's in a table with no such column; `columns` says how rows run."""
    data = model.data
    profiles, strategies = list(data["profiles"]), [strategy["name"] for strategy in data["strategies"]]
    table = source_table(source, ["conversation", "turn", "strategy", "stage", "profile", "user", *data["cues"]])
    with naming_errors(source):
        find_column(table, "strategy")
        table = _ordered(table, columns or Columns())
        rows = pd.DataFrame(
            {
                "conversation": pd.factorize(table["conversation"], sort=True)[0],
                "unit": _ids(table, "user" if has_column(table, "user") else "conversation").to_numpy(),
                "reply": coded(table, "strategy", strategies),
                "stage": coded(table, "stage", data["stages"]),
                "profile": _profiles(table, profiles, profile),
                "position": _positions(table),
            }
        )
        cues = np.column_stack([present(table, cue) for cue in data["cues"]])
    return {profiles[index]: _laid_out(own, cues, "turn" in table) for index, own in rows.groupby("profile")}


def _ordered(table: pd.DataFrame, columns: Columns) -> pd.DataFrame:
    """Each conversation's rows together and oldest first, under an id of its own."""
    if has_column(table, "role"):
        roles = table.pop(find_column(table, "role"))
        problem = "is a second role; logs have one row for each user message, with the strategy of its reply"
        refuse_rows(roles, pd.factorize(roles.map(folded))[0] > 0, problem)
    ids = _ids(table, "conversation")
    if has_column(table, "user"):  # Conversations are often numbered within each user.
        ids = ids + " of " + _ids(table, "user")
    table = table.drop(columns=find_column(table, "conversation")).assign(conversation=ids)
    if has_column(table, "turn"):
        turns = table.pop(find_column(table, "turn"))
        table = table.assign(turn=turns.str.strip())
    if columns.time:
        table = table.assign(time=table[find_column(table, columns.time)])
    return in_order(table, columns)


def _ids(table: pd.DataFrame, column: str) -> pd.Series:
    cells = table[find_column(table, column)].str.strip()
    refuse_rows(cells, cells.str.lower().isin(BLANK), "is missing; every row needs one")
    return cells


def _profiles(table: pd.DataFrame, profiles: list[str], chosen: str | None) -> np.ndarray:
    index = len(profiles) // 2 if chosen is None else profiles.index(one_of("profile", chosen, profiles))
    if not has_column(table, "profile"):
        return np.full(len(table), index)
    cells = table[find_column(table, "profile")]
    codes = coded(table, "profile", profiles, required=True, numbered=False)
    if chosen is not None:
        refuse_rows(cells, codes != index, f"is not {chosen}; leave out that option")
    first = pd.Series(codes).groupby(table["conversation"].to_numpy()).transform("first").to_numpy()
    refuse_rows(cells, codes != first, "differs within its conversation")
    return codes


def _positions(table: pd.DataFrame) -> np.ndarray:
    """How many user messages, missing ones included, come before each row in its conversation."""
    conversation = table["conversation"].to_numpy()
    in_file = table.groupby(conversation).cumcount().to_numpy()
    if "turn" not in table or not in_file.any():
        return in_file
    turns = pd.Series(to_numbers(table["turn"]))
    rises = turns.groupby(conversation).diff().dropna()
    step = rises.min()  # Numbers that count the replies too rise by two throughout.
    if np.allclose(rises, step):
        return in_file
    steps = rises / step
    # Where messages are lost at random, a single step is still the commonest.
    if not np.allclose(steps, steps.round()) or steps.round().mode()[0] != 1 or steps.mean() > 1 / (1 - _MOST_MISSING):
        raise InputError(
            "the turn numbers rise unevenly, so they do not show which messages are missing; number each user message"
            " of a conversation 1, 2, 3 and so on, or if none is missing, rename the column to time"
        )
    # Messages may be missing before a conversation's first row too, unless its numbers just start elsewhere.
    first = turns.groupby(conversation).transform("first")
    lead = ((first - first.min()) // step).where(lambda lost: lost < steps.max(), 0)
    return np.rint(lead + (turns - first) / step).to_numpy(int)


def _laid_out(rows: pd.DataFrame, cues: np.ndarray, numbered: bool) -> Logs:
    conversations = rows.groupby("conversation")
    lengths = conversations["position"].max().to_numpy() + 1
    places = (lengths.cumsum() - lengths)[conversations.ngroup()] + rows["position"].to_numpy()

    def spread(values: np.ndarray) -> np.ndarray:
        laid_out = np.full((lengths.sum(), *values.shape[1:]), UNKNOWN)
        laid_out[places] = values
        return laid_out

    return Logs(
        cues=spread(cues[rows.index]),
        stages=spread(rows["stage"].to_numpy()),
        replies=spread(rows["reply"].to_numpy()),
        lengths=lengths,
        units=pd.factorize(conversations["unit"].first(), sort=True)[0],
        missing=int(lengths.sum()) - len(rows),
        numbered=numbered,
    )
