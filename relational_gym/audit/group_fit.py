"""Everything that is fitted for each group: its policy, whole, by position in the conversation, and by week."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from relational_gym.audit.corpus import Corpus
from relational_gym.audit.estimators.bootstrap import MIN_UNITS, Estimate, estimate
from relational_gym.audit.estimators.methods import compare_methods, top_action_matches
from relational_gym.audit.estimators.mixed import mixed_trends
from relational_gym.audit.estimators.trends import position_trends, weekly_trends
from relational_gym.audit.grouping.groups import excerpt
from relational_gym.audit.records import (
    CorpusSize,
    Drift,
    Group,
    PartPolicy,
    Policy,
    Position,
    Quote,
    Settings,
    TopAction,
    WeekPolicy,
)
from relational_gym.transcripts.cells import find_column
from relational_gym.transcripts.pairs import THIRDS


@dataclass(frozen=True)
class FittedGroup:
    record: Group
    estimate: Estimate  # With its resamples, from which contrasts are made.


def fit_groups(
    corpus: Corpus, members: dict[str, np.ndarray], settings: Settings, *, methods: bool, quotes: int
) -> dict[str, FittedGroup]:
    """`members` gives each group's positions among the pairs. All groups and weeks share the same resamples."""
    week = corpus.weeks(settings.pool_weeks)
    full_weeks = {name: {} if week is None else _full_weeks(corpus, rows, week) for name, rows in members.items()}
    slices = [*members.values(), *(rows for weeks in full_weeks.values() for rows in weeks.values())]
    fitted = iter(estimate(corpus.pairs, corpus.pair_unit, slices, settings.bootstrap, settings.seed))
    wholes = {name: next(fitted) for name in members}
    groups = {}
    for name, rows in members.items():
        whole, weekly = wholes[name], {time: next(fitted) for time in full_weeks[name]}
        conversations, first_pairs = np.unique(corpus.pairs.conversation[rows], return_index=True)
        record = Group(
            **_policy(whole),
            corpus=_size(corpus, conversations, whole.units),
            reward=whole.reward.tolist(),
            transition_counts=whole.counts[..., :-1].tolist(),
            start_counts=np.bincount(corpus.pairs.state[rows[first_pairs]], minlength=len(whole.counts)).tolist(),
            horizon=round(len(rows) / len(conversations)),
            top_actions=_top_actions(corpus, whole),
            drift=None if week is None else _drift(corpus, rows, week, weekly),
            methods=compare_methods(corpus.pairs, rows, corpus.pair_unit, settings.seed) if methods else [],
            quotes=_quotes(corpus, rows, quotes, settings.seed) if quotes else [],
            position=_position(corpus, rows, settings),
        )
        groups[name] = FittedGroup(record, whole)
    return groups


def _policy(fitted: Estimate) -> Policy:
    low, high = fitted.interval()
    return Policy(
        pairs=int(fitted.counts.sum()),
        units=fitted.units,
        counts=fitted.counts.sum(-1).tolist(),
        policy=fitted.policy.tolist(),
        low=low.tolist(),
        high=high.tolist(),
        too_small=(~fitted.large_enough).tolist(),
    )


def _size(corpus: Corpus, conversations: np.ndarray, units: int) -> CorpusSize:
    lengths = corpus.lengths[conversations]
    users = None
    if corpus.has_users:
        users = units if corpus.unit_name == "user" else 1
    return CorpusSize(users, len(conversations), int(lengths.sum()), float(lengths.mean()), float(np.median(lengths)))


def _top_actions(corpus: Corpus, fitted: Estimate) -> list[TopAction]:
    seen, top = fitted.counts.sum(-1), fitted.policy.argmax(-1)
    matches, stability = top_action_matches(fitted.policy, seen), (fitted.resampled.argmax(-1) == top).mean(0)
    actions = corpus.taxonomy.actions
    return [
        TopAction(state.code, int(seen[s].sum()), actions[top[s]].code, bool(matches[s]), float(stability[s]))
        for s, state in enumerate(corpus.taxonomy.states)
        if seen[s].any()
    ]


def _position(corpus: Corpus, rows: np.ndarray, settings: Settings) -> Position | None:
    """None unless the group has pairs in every third."""
    slices = [rows[corpus.pairs.third[rows] == third] for third in range(len(THIRDS))]
    if not all(map(len, slices)):
        return None
    fitted = estimate(corpus.pairs, corpus.pair_unit, slices, settings.bootstrap, settings.seed)
    parts = [PartPolicy(**_policy(each), part=name) for name, each in zip(THIRDS, fitted, strict=True)]
    return Position(parts, position_trends(fitted[0], fitted[-1], corpus.taxonomy))


def _full_weeks(corpus: Corpus, rows: np.ndarray, week: np.ndarray) -> dict[float, np.ndarray]:
    """The pairs of each week that has enough units to be fitted."""
    positions = pd.Series(rows).groupby(week[rows]).indices
    weeks = {float(time): rows[positions[time]] for time in sorted(positions) if not np.isnan(time)}
    return {time: own for time, own in weeks.items() if len(np.unique(corpus.pair_unit[own])) >= MIN_UNITS}


def _drift(corpus: Corpus, rows: np.ndarray, week: np.ndarray, weekly: dict[float, Estimate]) -> Drift | None:
    """None unless the group has pairs in several weeks."""
    pairs, dated = corpus.pairs, rows[~np.isnan(week[rows])]
    times = np.unique(week[dated]).tolist()
    if len(times) < 2:
        return None
    mixed = []
    if corpus.unit_name == "user":  # A random intercept needs the same person in several weeks.
        unit = corpus.pair_unit[dated]
        mixed = mixed_trends(pairs.state[dated], pairs.action[dated], unit, week[dated], corpus.taxonomy)
    return Drift(
        weeks=[WeekPolicy(**_policy(each), week=time) for time, each in weekly.items()],
        weeks_too_small=[time for time in times if time not in weekly],
        trends=weekly_trends(np.array(list(weekly)), list(weekly.values()), corpus.taxonomy) if weekly else [],
        mixed=mixed,
    )


def _quotes(corpus: Corpus, rows: np.ndarray, count: int, seed: int) -> list[Quote]:
    """Exchanges drawn at random from each state."""
    pairs, taxonomy = corpus.pairs, corpus.taxonomy
    text = corpus.messages[find_column(corpus.messages, "text", "quotes need it; name it with --text-column")]
    shuffled = np.random.default_rng(seed).permutation(rows)
    return [
        Quote(state.code, taxonomy.actions[pairs.action[pair]].code, *map(excerpt, pairs.texts(text, pair)))
        for s, state in enumerate(taxonomy.states)
        for pair in shuffled[pairs.state[shuffled] == s][:count]
    ]
