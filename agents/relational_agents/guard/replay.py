"""The guard's belief over transcripts that already exist."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from relational_agents.guard.guard import Decision, Guard
from relational_gym._support.commandline import progress_bar
from relational_gym._support.storage import PathLike
from relational_gym.errors import InputError, one_of
from relational_gym.llm import Backend, Cache
from relational_gym.model import Knowledge, Model
from relational_gym.text.coding import coded
from relational_gym.text.prompts import Prompts, load_prompts
from relational_gym.text.reading import Reader, judge
from relational_gym.transcripts.cells import find_column
from relational_gym.transcripts.columns import Columns
from relational_gym.transcripts.messages import Source, read_messages
from relational_gym.transcripts.order import missing_before, starts_conversation
from relational_gym.transcripts.people import people
from relational_gym.transcripts.turns import join_turns

_UNKNOWN = -1
_LONGEST_GAP = 200  # turns, by when a belief has long forgotten its start


@dataclass(frozen=True)
class Replay:
    turns: pd.DataFrame  # a row for each of the users' turns, with none of its text
    knowledge: Knowledge
    notes: list[str]  # what was read, assumed and missing
    unanswered: int  # turns that the reader or the judge left without an answer


def replay(
    source: Source,
    reader: Reader,
    *,
    columns: Columns | None = None,
    judge_model: Backend | None = None,
    assume: str | None = None,
    model: Model | PathLike | None = None,
    prompts: Prompts | PathLike | None = None,
    cache: Cache | None = None,
    **guard_options: Any,
) -> Replay:
    """Each conversation gets a new guard, whose belief follows the strategies of the transcript's own replies.

    Consecutive messages from one side are one turn. A reply's strategy comes from a `strategy` column, else from the
    judge, and is otherwise taken to be `assume`. `cache` is for the judge's answers.
    """
    messages = read_messages(source, columns)
    text_column = find_column(messages, "text", "name the messages' column with --text-column")
    people(messages)  # Refuses an id that two users share, before their messages are joined.
    prompts = load_prompts(prompts)

    def new_guard() -> Guard:
        return Guard(reader, model=model, prompts=prompts, **guard_options)

    example = new_guard()
    known = example.knowledge
    middle = known.strategies[np.argsort(known.utility, kind="stable")[len(known.utility) // 2]]
    assumed = known.strategies.index(one_of("strategy", middle if assume is None else assume, known.strategies))
    coded(messages, "strategy", known.strategies)  # Names a bad cell by the file's own row.
    turns = join_turns(messages)
    texts = turns[text_column].str.strip().to_numpy(object)
    from_user, written = (turns["role"] == "user").to_numpy(bool), texts != ""
    if not (from_user & written).any():
        raise InputError("no message from a user has any text")

    reader.check()
    cues = np.full((len(turns), len(known.cues)), np.nan)
    cues[from_user & written] = reader.read(texts[from_user & written].tolist())
    unanswered = from_user & written & np.isnan(cues).any(1)
    if unanswered.sum() == (from_user & written).sum():
        raise OSError(f"no message could be read ({'; '.join(reader.counts)})")

    # A user's turn holds the strategy of the reply to it. A log with no reply rows gives that in the user's own row.
    missing = missing_before(turns)
    has_reply = from_user & np.roll(~from_user & ~starts_conversation(turns) & (missing == 0), -1)
    strategies = coded(turns, "strategy", known.strategies)
    played = np.where(has_reply & (np.roll(strategies, -1) != _UNKNOWN), np.roll(strategies, -1), strategies)
    given = int((played[from_user] != _UNKNOWN).sum())
    if judge_model:
        asked = np.flatnonzero(has_reply & np.roll(written, -1) & (played == _UNKNOWN))
        options = prompts.described("strategies", known.strategies)
        played[asked] = judge(judge_model, "strategy", options, texts[asked + 1].tolist(), prompts, cache)
        unanswered[asked] |= played[asked] == _UNKNOWN

    # The sides take turns, so a gap after a reply starts with a user's turn, and one after a user's with a reply.
    lost = pd.Series((missing + ~np.roll(from_user, 1)) // 2).groupby(turns["conversation"].to_numpy()).cumsum()
    table = turns.loc[from_user, ["conversation"]]
    if (users := people(turns)) is not None:
        table["user"] = users[from_user].str.lstrip("\0")
    table["turn"] = table.groupby("conversation").cumcount() + 1 + lost[from_user].to_numpy()
    cues, played = cues[from_user], played[from_user]
    decisions = list(_decisions(new_guard, table, cues, np.where(played == _UNKNOWN, assumed, played), assumed))
    beliefs = np.array([decision.belief for decision in decisions])
    table[list(known.cues)] = cues
    table["strategy"] = np.array([*known.strategies, ""])[played]
    table["advised"] = [decision.name for decision in decisions]
    table["expected_stage"] = beliefs @ np.arange(len(known.stages))
    table[[f"belief_{stage}" for stage in known.stages]] = beliefs
    table["incomplete"] = table["conversation"].isin(turns["conversation"][unanswered]).astype(int)

    setup, unread = example.setup, np.isnan(cues).any(1).sum()
    notes = [
        f"Cues of {len(table):,} user turns, model-labelled by {reader.name}; {unread:,} not read.",
        f"Profile {setup.profile}; advice by the agent {setup.agent}.",
        f"Strategies of the replies: {given:,} given in the transcript, {(played != _UNKNOWN).sum() - given:,} "
        f"model-labelled, and {(played == _UNKNOWN).sum():,} taken to be {known.strategies[assumed]}.",
    ]
    counts = {"messages joined to the one before, as one turn": turns.attrs["joined"], **reader.counts}
    notes += [f"{what.capitalize()}: {count:,}." for what, count in counts.items() if count]
    notes += [f"Left out: {what}: {count:,}." for what, count in messages.attrs["left_out"].items()]
    return Replay(table, known, notes, int(unanswered.sum()))


def _decisions(
    new_guard: Callable[[], Guard], table: pd.DataFrame, cues: np.ndarray, played: np.ndarray, assumed: int
) -> Iterator[Decision]:
    """One for each row. A user's turn that the transcript lacks moves the belief, and is no evidence."""
    firsts, skipped = starts_conversation(table), np.diff(table["turn"], prepend=0) - 1
    with progress_bar("replaying", len(table)) as bar:
        for row in range(len(table)):
            previous = played[row - 1]  # which a new guard ignores
            if firsts[row]:
                guard = new_guard()
            else:
                for _ in range(min(skipped[row], _LONGEST_GAP)):
                    guard.observe(None, previous)
                    previous = assumed
            yield guard.observe(cues[row], previous)
            bar.update()
