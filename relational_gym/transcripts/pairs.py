"""From labelled messages to pairs: a user's turn and the reply that directly follows it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from relational_gym.errors import InputError
from relational_gym.transcripts.cells import one_spelling
from relational_gym.transcripts.order import missing_before, starts_conversation
from relational_gym.transcripts.taxonomy import Taxonomy
from relational_gym.transcripts.turns import starts_turn

ACROSS_GAPS = "replies parted from the message before by a gap in the turn numbers"
ACROSS_GROUPS = "replies in another group than the message before"
THIRDS = ("early", "middle", "late")
_SCRIPTED_SHARE = 0.9  # If this many conversations have one length, a script ended them, and not their users.
_FEWEST_SCRIPTED_EXCHANGES = 3
_FEWEST_EXCHANGES = 5  # The fewest whose last third holds more than the closing exchange.


@dataclass(frozen=True)
class Pairs:
    """One entry per pair in every array.

    The user's turn is the messages at positions `first` to `row`, and the reply is those from `row + 1` to `last`.
    """

    first: np.ndarray
    row: np.ndarray
    last: np.ndarray
    conversation: np.ndarray
    state: np.ndarray
    action: np.ndarray
    following: np.ndarray  # The next state, or the number of states if there is none.
    third: np.ndarray  # A position in THIRDS, or -1 for a pair that is left out of them.
    differing: np.ndarray  # How many of the two turns hold differing labels.
    shape: tuple[int, int, int]  # Of a table of counts: states, actions, states + 1.

    @property
    def cell(self) -> np.ndarray:
        return np.ravel_multi_index((self.state, self.action, self.following), self.shape)

    def values(self, cells: pd.Series) -> pd.Series:
        """Each pair's value in a column: the reply's, or if that is empty, that of the user's turn."""
        return cells.iloc[_telling_rows((cells != "").to_numpy(bool), self.first, self.row, self.last)]

    def texts(self, text: pd.Series, pair: int) -> tuple[str, str]:
        """The whole of one pair's two turns."""
        reply_start = self.row[pair] + 1
        asked, replied = text.iloc[self.first[pair] : reply_start], text.iloc[reply_start : self.last[pair] + 1]
        return "\n".join(asked), "\n".join(replied)


def find_pairs(
    messages: pd.DataFrame,
    codes: np.ndarray,
    taxonomy: Taxonomy,
    left_out: Counter[str],
    grouped_by: Sequence[str] = (),
    turn_label: str = "nearest",
) -> Pairs:
    """`codes` holds each message's label, or -1. `turn_label` picks a turn's label where its messages differ.

    No pair or transition crosses a missing message or a change in a column of `grouped_by`, and no transition crosses
    an unlabelled message.
    """
    from_user = (messages["role"] == "user").to_numpy(bool)
    opens, missing = starts_conversation(messages), missing_before(messages)
    groups = [_group_numbers(messages[name]) for name in grouped_by]
    changes = np.zeros(len(messages), bool)
    for group in groups:
        changes |= _changes_group(group, from_user)
    follows = ~opens & (missing == 0) & ~changes

    # From here on, arrays have one entry for each turn.
    start = np.flatnonzero(starts_turn(messages, follows))
    end = np.append(start[1:], len(messages)) - 1
    label, differing = _turn_labels(codes, start, from_user[start], turn_label)
    asks, replies = from_user[start] & (label >= 0), ~from_user[start] & (label >= 0)
    answers = np.append(False, asks[:-1]) & replies & ~opens[start]
    reply = np.flatnonzero(answers & follows[start])
    ask = reply - 1

    parted = {
        ACROSS_GAPS: answers & (missing[start] > 0),
        ACROSS_GROUPS: answers & changes[start] & (missing[start] == 0),
    }
    if not len(reply):
        causes = "".join(f"; {what}: {turns.sum():,}" for what, turns in parted.items() if turns.any())
        if parted[ACROSS_GAPS].any():
            causes += "; if the turn column only orders the messages, name it with --time-column instead"
        raise InputError(
            f"no labelled user message is directly followed by a labelled reply ({asks.sum():,} turns of users and"
            f" {replies.sum():,} replies have labels{causes})"
        )
    left_out["unlabelled messages"] += int((end - start + 1)[label < 0].sum())
    left_out["labelled turns of users with no labelled reply directly after"] += int(asks.sum()) - len(reply)
    left_out["labelled replies with no labelled turn of a user before"] += int((replies & ~answers).sum())
    left_out.update({what: int(turns.sum()) for what, turns in parted.items()})

    first, row, last = start[ask], end[ask], end[reply]
    unbroken = (np.diff(ask) == 2) & follows[first[1:]] & (codes[last[:-1]] >= 0) & (codes[first[1:]] >= 0)
    for group in groups:
        unbroken &= np.diff(group[_telling_rows(group >= 0, first, row, last)]) == 0
    states = len(taxonomy.states)
    return Pairs(
        first=first,
        row=row,
        last=last,
        conversation=pd.factorize(messages["conversation"], sort=True)[0][row],
        state=label[ask],
        action=label[reply],
        following=np.append(np.where(unbroken, label[ask[1:]], states), states),
        third=_thirds(opens[start], missing[start], from_user[start], ask),
        differing=differing[ask].astype(int) + differing[reply],
        shape=(states, len(taxonomy.actions), states + 1),
    )


def _group_numbers(cells: pd.Series) -> np.ndarray:
    """A number for each message's value, and -1 for an empty cell."""
    return np.where(cells == "", -1, pd.factorize(one_spelling(cells))[0])


def _changes_group(group: np.ndarray, from_user: np.ndarray) -> np.ndarray:
    """For each message, whether it names another group than the message before.

    A value that only one side ever has, such as `human` in a column of models, says nothing about the other side.
    """
    before, same_side = np.roll(group, 1), from_user == np.roll(from_user, 1)
    on_both_sides = np.intersect1d(group[from_user], group[~from_user])
    comparable = same_side | np.isin(np.where(from_user, group, before), on_both_sides)
    return (group >= 0) & (before >= 0) & (group != before) & comparable


def _turn_labels(
    codes: np.ndarray, start: np.ndarray, is_users: np.ndarray, rule: str
) -> tuple[np.ndarray, np.ndarray]:
    """Each turn's label, or -1, and whether its labelled messages differ."""
    labelled, position = codes >= 0, np.arange(len(codes))
    first = codes[np.minimum.reduceat(np.where(labelled, position, len(codes) - 1), start)]
    last = codes[np.maximum.reduceat(np.where(labelled, position, 0), start)]
    highest = np.maximum.reduceat(codes, start)
    differing = np.minimum.reduceat(np.where(labelled, codes, codes.max()), start) < highest
    by_rule = {"first": first, "last": last, "nearest": np.where(is_users, last, first), "drop": np.array(-1)}
    return np.where(differing, by_rule[rule], highest), differing


def _telling_rows(filled: np.ndarray, first: np.ndarray, row: np.ndarray, last: np.ndarray) -> np.ndarray:
    """For each pair, its last filled message. If there is none, it is an empty one."""
    latest_filled = np.maximum.accumulate(np.where(filled, np.arange(len(filled)), -1))[last]
    return np.where(latest_filled >= first, latest_filled, row)


def _thirds(opens: np.ndarray, missing: np.ndarray, is_users: np.ndarray, ask: np.ndarray) -> np.ndarray:
    """Which third holds the middle of each pair, from its conversation's first user's turn to its last reply, or -1.

    The arrays describe turns, and `ask` picks those that begin pairs. Unlabelled and missing turns take up room too.
    """
    place = np.cumsum(1 + missing)
    conversation, openings = np.cumsum(opens)[ask] - 1, np.flatnonzero(opens)
    begin = np.minimum.reduceat(np.where(is_users, place, place[-1]), openings)[conversation]
    length = np.maximum.reduceat(np.where(is_users, 0, place), openings)[conversation] - begin + 1
    middle = place[ask] - begin + 1
    third = len(THIRDS) * middle // length

    own_lengths = pd.Series(length[np.diff(conversation, prepend=-1) > 0])
    if own_lengths.value_counts(normalize=True).iloc[0] >= _SCRIPTED_SHARE:
        return np.where(length >= 2 * _FEWEST_SCRIPTED_EXCHANGES, third, -1)
    # Replies that make users leave are always last, and would seem to come late even if the chatbot never changed.
    is_closing = middle == length - 1
    return np.where((length >= 2 * _FEWEST_EXCHANGES) & ~is_closing, third, -1)
