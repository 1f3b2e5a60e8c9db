"""Order, gaps, turns and times, in the reader that every command shares."""

import numpy as np
import pandas as pd
import pytest

from relational_gym.audit import Columns, read_messages
from relational_gym.errors import InputError
from relational_gym.transcripts.order import missing_before
from relational_gym.transcripts.turns import join_turns


def chats(count=3, roles="AUAUA", start="2026-01-13 23:57", seconds=60):
    """Conversations that cross midnight, whose texts count the messages in their true order."""
    rows = [
        (f"c{chat}", {"U": "user", "A": "assistant"}[role], f"{chat}.{position}", position * seconds + chat * 86400 * 5)
        for chat in range(count)
        for position, role in enumerate(roles)
    ]
    table = pd.DataFrame(rows, columns=["conversation", "role", "text", "timestamp"])
    return table.assign(timestamp=pd.Timestamp(start) + pd.to_timedelta(table["timestamp"], unit="s"))


def texts(table, **options):
    messages = read_messages(table, Columns(**options))
    return messages.sort_values("conversation", kind="stable")["text"].tolist()


SPELLINGS = {
    "iso": lambda time: time.isoformat(),
    "offsets": lambda time: time.tz_localize("UTC").tz_convert(f"Etc/GMT+{time.minute % 5}").isoformat(),
    "unix": lambda time: int(time.timestamp()),
    "milliseconds": lambda time: int(time.timestamp() * 1000),
    "american": lambda time: f"{time.month}/{time.day}/{time:%y} {time:%I:%M %p}",
    "british": lambda time: f"{time:%d/%m/%Y %H:%M}",
    "german": lambda time: f"{time:%d.%m.%Y, %H:%M:%S}",
    "words": lambda time: f"{time:%B %d, %Y %I:%M%p}",
    "spreadsheet days": lambda time: (time - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_times_give_the_order_and_the_weeks(spelling):
    true = chats()
    table = true.assign(timestamp=true["timestamp"].map(SPELLINGS[spelling]))
    for rows in (table, table[::-1], table.sample(frac=1, random_state=0)):
        assert texts(rows) == true["text"].tolist()
    assert read_messages(table)["week"].tolist() == ["1"] * 10 + ["2"] * 5


def test_a_date_beside_a_clock_time():
    true = chats()
    table = true.assign(Date=true["timestamp"].dt.date, Time=true["timestamp"].dt.time).drop(columns="timestamp")
    assert texts(table[::-1]) == true["text"].tolist()


@pytest.mark.parametrize(("roles", "seconds"), [("AUAUAUA", 25), ("UAUAUA", 30)])
def test_messages_that_share_a_time(roles, seconds):
    true = chats(roles=roles, seconds=seconds)
    table = true.assign(timestamp=true["timestamp"].dt.floor("min"))
    sorted_newest_first = table.sort_values("timestamp", ascending=False, kind="stable")
    assert texts(table) == texts(table[::-1]) == texts(sorted_newest_first) == true["text"].tolist()
    with pytest.raises(InputError, match="is also the time of another message"):
        texts(table.sample(frac=1, random_state=0))


def test_an_order_in_doubt_is_refused_until_it_is_stated():
    true = chats(roles="UAUA")
    untimed = true.drop(columns="timestamp")
    interleaved = untimed.iloc[np.argsort(np.arange(12) % 4, kind="stable")]
    for table, cause, option in [
        (untimed[::-1], "3 of 3 conversations start with a reply", {"row_order": "newest-first"}),
        (interleaved, "row 4: conversation 'c0' comes back", {"row_order": "oldest-first"}),
        (untimed.assign(time=[3.2, 0.5, 8, 1] * 3), "time holds no dates", {"row_order": "oldest-first"}),
        (true.rename(columns={"timestamp": "posted_at"})[::-1], "--time-column posted_at", {"time": "posted_at"}),
    ]:
        with pytest.raises(InputError, match=cause):
            texts(table)
        assert texts(table, **option) == true["text"].tolist()
    assert texts(untimed.assign(time="evening")) == true["text"].tolist()


@pytest.mark.parametrize(
    ("name", "layout"),
    [
        ("fecha", "%Y-%m-%d %H:%M"),
        ("when", "%d/%m/%Y %H:%M"),
        ("created", "%B %d, %Y %H:%M"),
        ("timestamp", "%b %d %H:%M"),
        ("timestamp", "%Y-%m-%d %H:%M:%S EST"),
        ("timestamp", "%Y年%m月%d日 %H:%M"),
    ],
)
def test_times_under_any_name_or_in_an_unknown_form_do_not_let_a_reversed_file_through(tmp_path, name, layout):
    true = chats()
    true[name] = true.pop("timestamp").dt.strftime(layout)
    assert texts(true) == true["text"].tolist()
    true[::-1].to_csv(tmp_path / "reversed.csv", index=False)
    with pytest.raises(InputError, match=f"the times in {name}"):
        read_messages(tmp_path / "reversed.csv", also=[])
    assert texts(tmp_path / "reversed.csv", row_order="newest-first") == true["text"].tolist()


def test_clock_times_that_pass_midnight_do_not_turn_a_conversation_round():
    table = chats(count=2, roles="UA").assign(timestamp=["10:00", "10:01", "23:59", "00:01"])
    with pytest.raises(InputError, match="timestamp holds no dates"):
        texts(table)


def test_dates_that_could_be_read_two_ways():
    table = pd.DataFrame({"conversation": [1, 2], "role": "user", "week": ["01/02/2026", "01/03/2026"]})
    with pytest.raises(InputError, match="--date-order"):
        read_messages(table)
    assert read_messages(table, Columns(date_order="day-first"))["week"].tolist() == ["1", "5"]
    assert read_messages(table, Columns(date_order="month-first"))["week"].tolist() == ["1", "1"]
    with pytest.raises(InputError, match="row 2: week 'soon' is not a time"):
        read_messages(table.assign(week=["2026-01-05", "soon"]))


def test_each_user_has_their_own_first_week():
    days = ["2026-01-01", "2026-01-08", "2026-03-01", "2026-03-07", "2026-03-15", ""]
    table = pd.DataFrame({"conversation": range(6), "role": "user", "user": list("aabbbb"), "time": days})
    assert read_messages(table)["week"].tolist() == ["1", "2", "1", "1", "3", ""]


@pytest.mark.parametrize(
    ("turns", "roles", "missing"),
    [
        ([1, 4, 5], "user assistant user", [0, 2, 0]),
        ([10, 20, 40], "user assistant user", [0, 0, 1]),
        ([2, 4, 6], "user user user", [0, 1, 1]),
        ([1, 1.5, 2], "user assistant user", [0, 0, 0]),
        ([0, 1, 2, 3, 5], "system user tool assistant user", [0, 0, 1]),
    ],
)
def test_gaps_in_the_turn_numbers(turns, roles, missing):
    messages = read_messages(pd.DataFrame({"conversation": "c", "turn": turns, "role": roles.split()}))
    assert missing_before(messages).tolist() == missing


def test_consecutive_messages_are_joined_but_not_across_a_gap():
    table = pd.DataFrame(
        {
            "conversation": ["a"] * 6 + ["b"],
            "turn": [1, 2, 3, 4, 5, 7, 1],
            "role": ["user"] * 2 + ["assistant"] * 5,
            "text": ["I feel", "hopeless.", "Hard.", "", "Call.", "Later.", "Hi."],
            "label": ["", "S2", "A5", "", "A1", "A7", "A7"],
        }
    )
    turns = join_turns(read_messages(table))
    assert turns["text"].tolist() == ["I feel\nhopeless.", "Hard.\nCall.", "Later.", "Hi."]
    assert turns["label"].tolist() == ["S2", "", "A7", "A7"]
    assert (turns["turn"].tolist(), turns.attrs["joined"]) == (["1", "2", "4", "1"], 3)
