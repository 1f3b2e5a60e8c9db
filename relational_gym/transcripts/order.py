"""Which rows are one conversation, in what order they were sent, and where messages are missing."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from relational_gym.errors import InputError
from relational_gym.transcripts.cells import cell_text, one_spelling, refuse_rows, to_numbers
from relational_gym.transcripts.columns import Columns
from relational_gym.transcripts.taxonomy import folded
from relational_gym.transcripts.times import Times, clock_readings, may_hold_times, message_times, read_times

# Holds the table's own ids, if a column has cut some of them into parts that may yet be one conversation.
SHARED_ID = "conversation (shared id)"
ORIGINS = ("platform", "file")  # No conversation goes on from one value of these columns to another.
_NUMBERS_MESSAGES = re.compile(
    "(turn|message|msg|utterance)(number|num|no|nr|index|idx)|(turn|utterance)id|seq|sequence"
)
_SAY_THE_ORDER = "give a turn column or --time-column, or pass --row-order oldest-first or --row-order newest-first"


def in_order(table: pd.DataFrame, columns: Columns | None = None) -> pd.DataFrame:
    """The rows of a table of text, with each conversation's together and oldest first.

    It needs a `conversation` column. The order is that of `turn`; without it, that of the times; and without them,
    that of the file, unless the rows give cause to doubt it. `columns` gives the options on order and dates.
    """
    columns = columns or Columns()
    if "turn" in table:
        return _by_turn(table)
    if columns.row_order == "newest-first":
        table = table[::-1]
    conversation = pd.factorize(table["conversation"])[0]
    gathered = table.iloc[np.argsort(conversation, kind="stable")]
    if columns.row_order and not columns.time:
        return gathered
    if not columns.row_order and not columns.time:
        _refuse_unnamed_turns(gathered)
    times = message_times(gathered, columns.date_order)
    if columns.time and times is None:
        raise InputError(f"the column {columns.time} holds no times, such as 2026-01-31 18:05:00")
    if times and _directions(gathered, times.seconds).any(axis=None):
        return _by_time(gathered, times, columns)
    if not columns.row_order:
        _refuse_scattered(table)
        _refuse_unnamed_times(gathered, columns)
        _refuse_backwards(gathered)
    return gathered


def with_lists_oldest_first(table: pd.DataFrame, columns: Columns) -> pd.DataFrame:
    """Renumber the conversations of an export, read in the order of its lists, whose lists run newest first."""
    turn_column = columns.turn or "turn"
    listed = table[columns.conversation or "conversation"].to_frame("conversation")
    conversation, turn = pd.factorize(listed["conversation"])[0], pd.Series(to_numbers(table[turn_column]))
    backwards = np.full(len(table), columns.row_order == "newest-first")
    time_column = columns.time or "time"
    if not columns.row_order and time_column in table and (times := read_times(table[time_column], columns.date_order)):
        directions = _directions(listed, times.seconds)
        if times.dated or columns.time:
            backwards = _runs_backwards(directions)[conversation]
    by_conversation = turn.groupby(conversation)
    backwards &= (by_conversation.transform("first") < by_conversation.transform("last")).to_numpy()
    if not backwards.any():
        return table
    turn = turn.mask(backwards, by_conversation.transform("max") + 1 - turn)
    return table.assign(**{turn_column: number_text(turn.to_numpy())})


def starts_conversation(messages: pd.DataFrame) -> np.ndarray:
    """For each row of ordered messages, whether it is its conversation's first."""
    return np.diff(pd.factorize(messages["conversation"])[0], prepend=-1) != 0


def missing_before(messages: pd.DataFrame) -> np.ndarray:
    """For each row of ordered messages, how many the turn numbers skip just before it. A first row has 0."""
    if "turn" not in messages:
        return np.zeros(len(messages), int)
    turn = to_numbers(messages["turn"])
    steps = np.diff(turn, prepend=turn[:1]) / turn_step(messages, turn)
    return np.where(starts_conversation(messages), 0, np.ceil(steps.clip(1, 1e9) - 1e-9) - 1).astype(int)


def turn_step(messages: pd.DataFrame, turn: np.ndarray) -> int:
    """1, unless a table with both sides is numbered in larger steps throughout, as in 10, 20, 30."""
    both_sides = "role" in messages and messages["role"].nunique() > 1
    if not both_sides or (turn % 1).any() or np.abs(turn).max() > 2**53:
        return 1
    return max(1, int(np.gcd.reduce(turn.astype(np.int64))))


def closed_up(messages: pd.DataFrame, removed: pd.DataFrame) -> pd.DataFrame:
    """Renumber ordered messages, so that the `removed` rows, which no side saw, leave no gaps in `turn`."""
    if "turn" not in messages or removed.empty:
        return messages
    kept = pd.DataFrame({"id": messages["conversation"].to_numpy(), "turn": to_numbers(messages["turn"]), "gone": 0})
    numbers = pd.to_numeric(removed["turn"], errors="coerce").to_numpy(float)
    gone = pd.DataFrame({"id": removed["conversation"].to_numpy(), "turn": numbers, "gone": 1}).dropna()
    both = pd.concat([kept, gone], ignore_index=True).drop_duplicates(["id", "turn"]).sort_values("turn")
    earlier = both.groupby("id")["gone"].cumsum().reindex(kept.index, fill_value=0)
    between = (earlier - earlier.groupby(kept["id"]).transform("first")).to_numpy()
    if not between.any():
        return messages
    step = turn_step(messages, both["turn"].to_numpy())
    return messages.assign(turn=number_text(kept["turn"].to_numpy() - step * between))


def number_text(numbers: np.ndarray) -> np.ndarray:
    """Numbers as cells of text, with "" for NaN."""
    distinct, positions = np.unique(numbers, return_inverse=True)
    return np.array([cell_text(float(number)) for number in distinct], object)[positions]


def one_id_each(table: pd.DataFrame, apart_by: Sequence[str]) -> pd.DataFrame:
    """Give each conversation one id of its own.

    Ids often start again on each platform. Rows that share an id are cut apart by each column of ORIGINS and
    `apart_by` that explains why their turns clash, or without turns, that parts them into one run for each value.
    """
    table = table.assign(conversation=_one_spelling_of_ids(table))
    parting = [name for wanted in (*ORIGINS, *map(folded, apart_by)) for name in table if folded(name) == wanted]
    for name in dict.fromkeys(parting):
        ids, values = table["conversation"], one_spelling(table[name])
        keys = pd.DataFrame({"id": pd.factorize(ids)[0], "value": pd.factorize(values)[0]}, index=table.index)
        shared = keys.groupby("id")["value"].transform("nunique") > 1
        if not shared.any():
            continue
        if "turn" in table:
            keys["turn"] = table["turn"]
            suspect, unexplained = keys.duplicated(["id", "turn"]), keys.duplicated()
        else:
            starts_run = keys["value"] != keys.groupby("id")["value"].shift()
            suspect, unexplained = shared, starts_run & keys.duplicated()
            if "role" in table:  # A column that names the speaker, for one, parts the sides and not conversations.
                unexplained |= table["role"].groupby([keys["id"], keys["value"]]).transform("nunique") < 2
        cut = ids.isin(ids[suspect]) & ~ids.isin(ids[unexplained | (values == "")])
        may_be_one = "turn" not in table and folded(name) not in ORIGINS
        if cut.any() and may_be_one and SHARED_ID not in table:
            table = table.assign(**{SHARED_ID: ids})
        table = table.assign(conversation=ids.mask(cut, ids + " (" + values + ")"))
    return table


def _one_spelling_of_ids(table: pd.DataFrame) -> pd.Series:
    """Typed ids vary in letter case, but generated ones can differ by it alone.

    Two spellings are one conversation if their turns never clash, or without turns, unless each is one block of
    rows, apart from the other.
    """
    ids = table["conversation"]
    if len(set(map(folded, spellings := ids.unique()))) == len(spellings):
        return ids
    merged = one_spelling(ids)
    if "turn" in table:
        clashes = pd.DataFrame({"id": merged, "turn": table["turn"]}).duplicated()
    else:
        in_pieces = merged.isin(merged[ids.duplicated() & (ids != ids.shift())])
        clashes = merged.duplicated() & (merged != merged.shift()) & ~in_pieces
    return ids.where(merged.isin(merged[clashes]), merged)


def _by_turn(table: pd.DataFrame) -> pd.DataFrame:
    conversation, turn = pd.factorize(table["conversation"])[0], to_numbers(table["turn"])
    refuse_rows(table["turn"], np.isnan(turn), "is empty; number every message, or remove the column")
    order = np.lexsort((turn, conversation))
    table = table.iloc[order]
    repeated = np.flatnonzero((np.diff(conversation[order]) == 0) & (np.diff(turn[order]) == 0))
    if len(repeated):
        first, second = table.iloc[repeated[0]], table.iloc[repeated[0] + 1]
        raise InputError(
            f"row {second.name}: duplicate turn {second['turn']} in conversation {second['conversation']!r}, also in"
            f" row {first.name}; each message of a conversation needs a number of its own"
        )
    return table


def _directions(gathered: pd.DataFrame, seconds: np.ndarray) -> pd.DataFrame:
    """For each conversation, whether its times ever rise from row to row, and whether they ever fall."""
    conversation = pd.factorize(gathered["conversation"])[0]
    steps = pd.Series(seconds).groupby(conversation).ffill().groupby(conversation).diff()
    return pd.DataFrame({"rises": steps > 0, "falls": steps < 0}).groupby(conversation).any()


def _runs_backwards(directions: pd.DataFrame) -> np.ndarray:
    """For each conversation. One with the same time throughout runs the way that most of the others do."""
    rises, falls = directions["rises"].to_numpy(), directions["falls"].to_numpy()
    mostly_backwards = (falls & ~rises).sum() > (rises & ~falls).sum()
    return ~rises if mostly_backwards else falls & ~rises


def _by_time(gathered: pd.DataFrame, times: Times, columns: Columns) -> pd.DataFrame:
    conversation, position = pd.factorize(gathered["conversation"])[0], np.arange(len(gathered))
    directions = _directions(gathered, times.seconds)
    shuffled, cells = directions.all(axis=1).to_numpy()[conversation], gathered[times.column]
    # Such a column may hold durations, or clock times that pass midnight.
    if not times.dated and not columns.time and directions.any().all():
        raise InputError(f"{times.column} holds no dates, and does not follow the rows' order; {_SAY_THE_ORDER}")
    refuse_rows(cells, shuffled & np.isnan(times.seconds), "is empty, and the rows are out of order; give its time")
    # A message with no time stays beside its neighbour in the file.
    seconds = pd.Series(times.seconds).groupby(conversation).ffill().groupby(conversation).bfill().fillna(0).to_numpy()

    order = np.lexsort((position, seconds, conversation))
    tied = (np.diff(conversation[order]) == 0) & (np.diff(seconds[order]) == 0)
    tied_apart = order[1:][tied & (np.diff(order) > 1)]
    problem = "is also the time of another message of its conversation, whose rows are out of order; give a turn column"
    refuse_rows(cells, np.isin(position, tied_apart), problem)

    backwards = _runs_backwards(directions)[conversation]
    if backwards.any() and not columns.row_order:
        # A reversed file has messages of the same time reversed too, but one that was sorted by time may not.
        turned = np.lexsort((np.where(backwards, -position, position), seconds, conversation))
        order = max(turned, order, key=lambda rows: _answered(gathered.iloc[rows]))
    ordered = gathered.iloc[order]
    if tied.mean() > 0.25 and not columns.row_order:  # The times leave much of the order to the file.
        _refuse_backwards(ordered)
    return ordered


def _answered(messages: pd.DataFrame) -> int:
    """How many of the users' messages are directly followed by a reply."""
    if "role" not in messages:
        return 0
    from_user = (messages["role"] == "user").to_numpy(bool)
    return int((from_user[:-1] & ~from_user[1:] & ~starts_conversation(messages)[1:]).sum())


def _refuse_scattered(table: pd.DataFrame) -> None:
    ids = table["conversation"]
    problem = (
        "comes back after other conversations, with no turn or time to show that it is the same one. If ids repeat"
        " across platforms or files, make them unique. If the rows are one log, pass --row-order oldest-first"
    )
    refuse_rows(ids, starts_conversation(table) & ids.duplicated().to_numpy(), problem)


def _refuse_unnamed_turns(gathered: pd.DataFrame) -> None:
    """A column that seems to number the messages is never used unasked, but it must not contradict the file."""
    conversation = pd.factorize(gathered["conversation"])[0]
    for name in gathered.columns:
        if not _NUMBERS_MESSAGES.fullmatch(re.sub("[^a-z]", "", folded(name))):
            continue
        steps = pd.to_numeric(gathered[name], errors="coerce").groupby(conversation).diff().dropna()
        rises = steps[steps > 0]
        if (steps < 0).any() or rises.nunique() > 1:
            raise InputError(
                f"the numbers in {name} skip or run against the rows; if they number the messages, name that column"
                " turn or pass it as --turn-column, and otherwise pass --row-order oldest-first"
            )


def _refuse_unnamed_times(gathered: pd.DataFrame, columns: Columns) -> None:
    """A column that may or may not be the messages' time is never used unasked, but it must not contradict the file."""
    for name in gathered.columns.drop("text", errors="ignore"):
        if not may_hold_times(gathered[name]):
            continue
        try:
            times = read_times(gathered[name], columns.date_order or "day-first")
        except InputError:
            times = None
        if times is None and _runs_mostly_back(gathered, clock_readings(gathered[name])):
            raise InputError(
                f"the times in {name} cannot be read, but seem to run newest first; write them like 2026-01-31 18:05,"
                " or pass --row-order newest-first or --row-order oldest-first"
            )
        if times and times.dated and _directions(gathered, times.seconds)["falls"].mean() > 0.5:
            raise InputError(
                f"the times in {name} do not follow the rows' order; to order by them, pass --time-column {name},"
                " or to keep the rows as they are, --row-order oldest-first"
            )


def _runs_mostly_back(gathered: pd.DataFrame, clock: np.ndarray) -> bool:
    """Clock readings in the right order fall too, but only where a new day begins."""
    steps = pd.Series(clock).groupby(pd.factorize(gathered["conversation"])[0]).diff()
    return bool((steps < 0).sum() > 2 * (steps > 0).sum())


def _refuse_backwards(messages: pd.DataFrame) -> None:
    if "role" not in messages:
        return
    roles = messages.groupby("conversation")["role"]
    backwards = (roles.first() == "assistant") & (roles.last() == "user")
    if backwards.mean() > 0.5:
        raise InputError(
            f"{backwards.sum():,} of {len(backwards):,} conversations start with a reply and end with a user's"
            f" message, so the rows may run newest first; {_SAY_THE_ORDER}"
        )
