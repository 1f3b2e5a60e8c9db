"""Who each conversation is with, and which week of that person's use each message falls in."""

import numpy as np
import pandas as pd

from relational_gym.transcripts.cells import one_spelling, refuse_rows
from relational_gym.transcripts.order import number_text
from relational_gym.transcripts.times import DAY_SECONDS, message_times, read_times


def people(messages: pd.DataFrame) -> pd.Series | None:
    """Each message's user, or None if the table names none. A conversation with no user counts as one more person."""
    if "user" not in messages or (messages["user"] == "").all():
        return None
    named, person = _named_people(messages)
    problem = "is the second user in its conversation; give each user's conversations ids of their own"
    refuse_rows(messages["user"], named.notna() & (named != person), problem)
    return person.fillna("\0" + messages["conversation"])


def with_weeks(messages: pd.DataFrame, date_order: str | None = None) -> pd.DataFrame:
    """Number the weeks from dates in `week`, or if it is empty or absent, from the messages' times.

    Each user's week 1 starts with their first message. Messages with no user share one week 1.
    """
    if "week" in messages and (messages["week"] != "").any():
        times = read_times(messages["week"], date_order)
    else:
        times = message_times(messages, date_order)
    if times is None or not times.dated:
        return messages
    person = _named_people(messages)[1].fillna("").to_numpy() if "user" in messages else np.zeros(len(messages))
    seconds = pd.Series(times.seconds)
    weeks = (seconds - seconds.groupby(person).transform("min")) // (7 * DAY_SECONDS) + 1
    if times.column == "week" and "week (original)" not in messages:
        messages = messages.assign(**{"week (original)": messages["week"]})
    return messages.assign(week=pd.Series(number_text(weeks.to_numpy()), messages.index, str))


def _named_people(messages: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """The user that each message names, and the first that its conversation names. Both are NaN for none."""
    users = one_spelling(messages["user"])
    # On replies the column may name the chatbot, so it counts only if the user's own messages have nothing there.
    own = users.where((users != "") & (messages["role"] == "user"))
    named = own if own.notna().any() else users.where(users != "")
    return named, named.groupby(messages["conversation"]).transform("first")
