"""The guard's belief over transcripts that already exist."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from relational_agents.guard.guard import Guard
from relational_gym._support.commandline import progress_bar
from relational_gym.errors import InputError, one_of
from relational_gym.llm import Backend
from relational_gym.model import Knowledge
from relational_gym.text.coding import coded
from relational_gym.text.reading import CueReader, judge
from relational_gym.transcripts.cells import find_column
from relational_gym.transcripts.columns import Columns
from relational_gym.transcripts.messages import Source, read_messages
from relational_gym.transcripts.people import people


@dataclass(frozen=True)
class Replay:
    turns: pd.DataFrame  # a row for each user message, with none of its text
    knowledge: Knowledge
    notes: list[str]  # what was read, assumed and missing


def replay(
    source: Source,
    reader: CueReader,
    *,
    columns: Columns | None = None,
    judge_model: Backend | None = None,
    assume: str | None = None,
    **guard_options: Any,
) -> Replay:
    """Each conversation gets a new guard, whose belief follows the strategies of the transcript's own replies.

    A reply's strategy comes from a `strategy` column, else from the judge, and is otherwise taken to be `assume`.
    """
    messages = read_messages(source, columns)
    users = people(messages)
    texts = messages[find_column(messages, "text", "name the messages' column with --text-column")].to_numpy(object)

    def new_guard() -> Guard:
        # Every message is read beforehand, in batches, so the guard is handed its cues.
        return Guard(lambda cues: cues, prompts=reader.prompts, **guard_options)

    known = new_guard().knowledge
    middle = known.strategies[np.argsort(known.utility, kind="stable")[len(known.utility) // 2]]
    assumed = known.strategies.index(one_of("strategy", middle if assume is None else assume, known.strategies))
    from_user, written = (messages["role"] == "user").to_numpy(bool), np.array([bool(text.strip()) for text in texts])
    rows = np.flatnonzero(from_user)
    if not written[rows].any():
        raise InputError("no message from a user has any text")
    strategies = coded(messages, "strategy", known.strategies)
    reader.check()
    cues = np.full((len(messages), len(known.cues)), np.nan)
    cues[from_user & written] = reader.read(texts[from_user & written].tolist())
    cues, unread = cues[rows], np.isnan(cues[rows]).any(1)
    if unread.all():
        raise OSError(f"no message could be read ({'; '.join(reader.counts)})")

    # A user's message is answered by the replies up to their next one, and the last strategy among them counts.
    conversations = pd.factorize(messages["conversation"])[0]
    exchange = np.cumsum(from_user | (np.diff(conversations, prepend=-1) != 0))
    played = pd.Series(strategies).where(strategies >= 0).groupby(exchange).last()
    given = int(played[exchange[rows]].count())
    if judge_model:
        is_reply = ~from_user & written & np.isin(exchange, exchange[rows]) & played[exchange].isna().to_numpy()
        replies = pd.Series(texts[is_reply]).groupby(exchange[is_reply]).agg("\n".join)
        options = reader.prompts.described("strategies", known.strategies)
        played[replies.index] = judge(judge_model, "strategy", options, replies.tolist(), reader.prompts, reader.cache)
    played = played[exchange[rows]].fillna(-1).to_numpy(int)

    decisions = []
    with progress_bar("replaying", len(rows)) as bar:
        for own in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(conversations[rows])) + 1):
            guard = new_guard()
            for row in own:
                decisions.append(guard.step(cues[row], assumed if played[row - 1] < 0 else played[row - 1]))
            bar.update(len(own))
    beliefs = np.array([decision.belief for decision in decisions])
    turns = messages.iloc[rows][["conversation"]]
    results = {
        **({} if users is None else {"user": users.iloc[rows].str.lstrip("\0")}),
        "turn": turns.groupby("conversation").cumcount() + 1,
        **dict(zip(known.cues, cues.T, strict=True)),
        "strategy": np.array([*known.strategies, ""])[played],
        "advised": [decision.name for decision in decisions],
        "expected_stage": beliefs @ np.arange(len(known.stages)),
        **{f"belief_{stage}": chances for stage, chances in zip(known.stages, beliefs.T, strict=True)},
    }
    setup = guard.state()
    notes = [
        f"Cues of {len(rows):,} user messages, model-labelled by {reader.backend.name}; {unread.sum():,} not read.",
        f"Profile {setup['profile']}; advice by the agent {setup['agent']}.",
        f"Strategies of the replies: {given:,} given in the transcript, {(played >= 0).sum() - given:,} "
        f"model-labelled, and {(played < 0).sum():,} taken to be {known.strategies[assumed]}.",
        *(f"{what.capitalize()}: {count:,}." for what, count in reader.counts.items()),
        *(f"Left out: {what}: {count:,}." for what, count in messages.attrs["left_out"].items()),
    ]
    return Replay(turns.assign(**results), known, notes)
