"""Dropping the conversations that are too short, or flagged in a column."""

from collections import Counter
from collections.abc import Sequence

import pandas as pd

from relational_gym.errors import InputError, whole_number
from relational_gym.transcripts.cells import find_column, refuse_rows
from relational_gym.transcripts.order import SHARED_ID
from relational_gym.transcripts.taxonomy import folded

_YES = ("true", "yes", "y", "1", "1.0", "x")
_NO = ("false", "no", "n", "0", "0.0", "")


def filter_conversations(
    messages: pd.DataFrame, min_messages: int, exclude: Sequence[str], left_out: Counter[str]
) -> pd.DataFrame:
    """Drop conversations that are short, or have any message flagged by a rule: `COLUMN` or `COLUMN=VALUE`."""
    whole_number("min_messages", min_messages, 0, 10**9)
    ids = messages["conversation"]
    whole_ids = messages.get(SHARED_ID, ids)
    reasons = {f"flagged by {rule}": whole_ids.isin(whole_ids[_flagged(messages, rule)]) for rule in exclude}
    if min_messages:
        reasons[f"with fewer than {min_messages} messages"] = ids.groupby(ids).transform("size") < min_messages
    kept = pd.Series(True, messages.index)
    for reason, matches in reasons.items():
        dropped = kept & matches
        left_out[f"conversations {reason}"] += ids[dropped].nunique()
        left_out[f"messages in conversations {reason}"] += int(dropped.sum())
        kept &= ~matches
        if not kept.any():
            raise InputError(f"nothing is left after dropping the conversations {reason}")
    return messages if kept.all() else messages[kept]


def _flagged(messages: pd.DataFrame, rule: str) -> pd.Series:
    name, equals, wanted = rule.partition("=")
    cells = messages[find_column(messages, name)]
    values = cells.map({cell: folded(cell) for cell in cells.unique()})
    if not equals:
        problem = f"is not true or false, yes or no, 1 or 0; try --exclude {name}=VALUE"
        refuse_rows(cells, ~values.isin(_YES + _NO), problem)
        return values.isin(_YES)
    if not (values == folded(wanted)).any():
        found = sorted(cells.unique())
        may_be_messages = len(found) > 20 or max(map(len, found)) > 40
        choices = "" if may_be_messages else f", whose values are: {', '.join(map(repr, found))}"
        raise InputError(f"--exclude {rule} matches no message in {cells.name}{choices}")
    return values == folded(wanted)
