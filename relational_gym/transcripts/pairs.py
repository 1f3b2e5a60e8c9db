"""From labelled messages to pairs: a user's message and the reply that directly follows it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from relational_gym._support.storage import PathLike
from relational_gym.errors import InputError, whole_number
from relational_gym.transcripts.cells import find_column, one_spelling, refuse_rows
from relational_gym.transcripts.taxonomy import MAX_LABELS, Label, Taxonomy, folded, load_taxonomy

_YES = ("true", "yes", "y", "1", "1.0", "x")
_NO = ("false", "no", "n", "0", "0.0", "")
_SIDES = {"user": "a state, for a user's message", "assistant": "an action, for a reply"}


@dataclass(frozen=True)
class Pairs:
    """One entry per pair in every array. `row` is the position of the user's message; the reply is at `row + 1`."""

    row: np.ndarray
    conversation: np.ndarray
    state: np.ndarray
    action: np.ndarray
    following: np.ndarray  # The next state, or the number of states if there is none.
    shape: tuple[int, int, int]  # Of a table of counts: states, actions, states + 1.

    @property
    def cell(self) -> np.ndarray:
        return np.ravel_multi_index((self.state, self.action, self.following), self.shape)

    def values(self, cells: pd.Series) -> pd.Series:
        """Each pair's value in a column: the reply's, or if that is empty, that of the user's message."""
        return cells.iloc[self.row + (cells != "").to_numpy(bool)[self.row + 1]]


def filter_conversations(
    messages: pd.DataFrame, min_messages: int, exclude: Sequence[str], left_out: Counter[str]
) -> pd.DataFrame:
    """Drop conversations that are short, or have any message flagged by a rule: `COLUMN` or `COLUMN=VALUE`."""
    whole_number("min_messages", min_messages, 0, 10**9)
    flagged = {rule: set(messages["conversation"][_flagged(messages, rule)]) for rule in exclude}
    for rule in [*exclude, None]:
        conversations = messages["conversation"]
        if rule is None:
            reason = f"with fewer than {min_messages} messages"
            dropped = conversations.groupby(conversations).transform("size") < min_messages
        else:
            reason = f"flagged by {rule}"
            dropped = conversations.isin(flagged[rule])
        left_out[f"conversations {reason}"] += conversations[dropped].nunique()
        left_out[f"messages in conversations {reason}"] += int(dropped.sum())
        if dropped.all():
            raise InputError(f"nothing is left after dropping the conversations {reason}")
        if dropped.any():
            messages = messages[~dropped]
    return messages


def label_codes(
    messages: pd.DataFrame, taxonomy: PathLike | Taxonomy, unlabelled: Sequence[str] = ()
) -> tuple[Taxonomy, np.ndarray]:
    """Each message's position among its role's labels, or -1. `observed` takes the labels from the table."""
    hint = "name it with --label-column, or add labels with `relational-audit label`"
    labels = messages[find_column(messages, "label", hint)]
    blank = {"", *map(folded, unlabelled)}
    sides = {role: (messages["role"] == role).to_numpy(bool) for role in _SIDES}
    if isinstance(taxonomy, str) and folded(taxonomy) == "observed":
        states, actions = (_observed(labels[rows], blank, role) for role, rows in sides.items())
        taxonomy = Taxonomy("observed", states, actions)
    taxonomy = load_taxonomy(taxonomy)
    codes = np.empty(len(messages), int)
    for role, rows in sides.items():
        codes[rows] = code_labels(labels[rows], taxonomy, role, blank, "; for other labels, see --taxonomy")
    return taxonomy, codes


def code_labels(cells: pd.Series, taxonomy: Taxonomy, role: str, blank: set[str], hint: str = "") -> np.ndarray:
    known = taxonomy.spellings(role) | dict.fromkeys(blank, -1)
    positions, spellings = pd.factorize(cells)
    codes = np.array([known.get(folded(spelling), -2) for spelling in spellings], int)[positions]
    valid = ", ".join(label.code for label in taxonomy.labels(role))
    refuse_rows(cells, codes == -2, f"is not {_SIDES[role]}; choose from {valid}, or leave it empty{hint}")
    return codes


def find_pairs(messages: pd.DataFrame, codes: np.ndarray, taxonomy: Taxonomy, left_out: Counter[str]) -> Pairs:
    conversation = pd.factorize(messages["conversation"], sort=True)[0]
    from_user, labelled = (messages["role"] == "user").to_numpy(bool), codes >= 0
    asks, replies = from_user & labelled, ~from_user & labelled
    row = np.flatnonzero(asks[:-1] & replies[1:] & (conversation[:-1] == conversation[1:]))
    if not len(row):
        raise InputError(
            f"no labelled user message is directly followed by a labelled reply ({asks.sum():,} user messages and"
            f" {replies.sum():,} replies have labels); if the rows are out of order, give a turn column"
        )
    left_out["unlabelled messages"] += int((~labelled).sum())
    left_out["labelled user messages with no labelled reply directly after"] += int(asks.sum()) - len(row)
    left_out["labelled replies with no labelled user message directly before"] += int(replies.sum()) - len(row)
    states, state = len(taxonomy.states), codes[row]
    unbroken = (np.diff(conversation[row]) == 0) & (np.diff(np.cumsum(~labelled)[row]) == 0)
    following = np.append(np.where(unbroken, state[1:], states), states)
    return Pairs(row, conversation[row], state, codes[row + 1], following, (states, len(taxonomy.actions), states + 1))


def _flagged(messages: pd.DataFrame, rule: str) -> pd.Series:
    name, equals, wanted = rule.partition("=")
    cells = messages[find_column(messages, name)]
    values = cells.map({cell: folded(cell) for cell in cells.unique()})
    if equals:
        if not (values == folded(wanted)).any():
            found = sorted(cells.unique())
            # Many values, or long ones, may be messages.
            shown = len(found) <= 20 and max(map(len, found)) <= 40
            choices = f", whose values are: {', '.join(map(repr, found))}" * shown
            raise InputError(f"--exclude {rule} matches no message in {cells.name}{choices}")
        return values == folded(wanted)
    refuse_rows(cells, ~values.isin(_YES + _NO), f"is not true or false, yes or no, 1 or 0; try --exclude {name}=VALUE")
    return values.isin(_YES)


def _observed(labels: pd.Series, blank: set[str], role: str) -> tuple[Label, ...]:
    names = sorted((name for name in one_spelling(labels).unique() if folded(name) not in blank), key=folded)
    if not 1 <= len(names) <= MAX_LABELS:
        raise InputError(
            f"the {role}'s messages have {len(names):,} different labels; an audit takes 1 to {MAX_LABELS}"
        )
    return tuple(Label(name, name) for name in names)
