"""Turns: consecutive messages from one side of a conversation, with none missing between them."""

import numpy as np
import pandas as pd

from relational_gym.transcripts.cells import to_numbers
from relational_gym.transcripts.order import missing_before, number_text, starts_conversation, turn_step
from relational_gym.transcripts.taxonomy import folded


def follows_directly(messages: pd.DataFrame) -> np.ndarray:
    """For each row of ordered messages, whether the row before it is the message before it in its conversation."""
    return ~starts_conversation(messages) & (missing_before(messages) == 0)


def starts_turn(messages: pd.DataFrame, follows: np.ndarray | None = None) -> np.ndarray:
    """For each row of ordered messages, whether it begins a turn. `follows` replaces `follows_directly(messages)`."""
    from_user = (messages["role"] == "user").to_numpy(bool)
    if from_user.all():  # A list of prompts, each of which was meant to get a reply.
        return from_user
    changes_side = np.diff(from_user, prepend=from_user[:1])
    return changes_side | ~(follows_directly(messages) if follows is None else follows)


def join_turns(messages: pd.DataFrame) -> pd.DataFrame:
    """Ordered messages as one row for each turn, under the row number of its first message.

    Texts are joined by line breaks. A column of labels keeps the label that the messages agree on, and is empty if
    they differ. `strategy` keeps its last value, and any other column its first. `turn` is renumbered, so that it
    skips only where messages are missing. `attrs["joined"]` counts the rows that were joined to the one before.
    """
    starts = starts_turn(messages)
    turn_of = np.cumsum(starts) - 1
    turns = messages[starts].copy()
    in_burst = np.bincount(turn_of)[turn_of] > 1
    if in_burst.any():
        for name in messages.columns.drop(["conversation", "role", "turn"], errors="ignore"):
            filled = in_burst & (messages[name].str.strip() != "").to_numpy(bool)
            joined = _joined_cells(messages[name][filled], turn_of[filled])
            turns.iloc[joined.index, turns.columns.get_loc(name)] = joined.to_numpy()
        if "turn" in messages:
            numbers = to_numbers(messages["turn"])
            absorbed = pd.Series(~starts).groupby(np.cumsum(starts_conversation(messages))).cumsum().to_numpy()
            turns["turn"] = number_text((numbers - turn_step(messages, numbers) * absorbed)[starts])
    turns.attrs = {**messages.attrs, "joined": int((~starts).sum())}
    return turns


def _joined_cells(cells: pd.Series, turn_of: np.ndarray) -> pd.Series:
    name, by_turn = folded(str(cells.name)), cells.groupby(turn_of)
    if name == "text":
        return by_turn.agg("\n".join)
    if name.endswith("label"):
        return by_turn.first().where(cells.map(folded).groupby(turn_of).nunique() == 1, "")
    return by_turn.last() if name == "strategy" else by_turn.first()
