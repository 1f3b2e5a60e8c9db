"""Which pairs are audited together, and which groups are compared."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from relational_gym.audit.records import Strata, TypicalText
from relational_gym.errors import InputError
from relational_gym.transcripts.cells import find_column, one_spelling, to_numbers
from relational_gym.transcripts.pairs import Pairs

if TYPE_CHECKING:
    from relational_gym.audit.grouping.embedding import Embedder

MAX_GROUPS = 60
_QUOTED_CHARACTERS = 400


@dataclass
class Grouping:
    rows: dict[str, np.ndarray] = field(default_factory=dict)  # Each group's positions among the pairs.
    compared: list[tuple[str, str]] = field(default_factory=list)
    strata: list[Strata] = field(default_factory=list)

    def add(self, platform: str, members: dict[str, np.ndarray], *, ordered: bool = False) -> None:
        """Groups to compare with each other. Ordered ones are compared as higher − lower."""
        named = {f"{platform} / {name}" if platform else name: rows for name, rows in members.items() if len(rows)}
        if repeated := named.keys() & self.rows.keys():
            raise InputError(f"two groups would both be called {min(repeated)!r}; take ' / ' out of their values")
        self.rows |= named
        if len(self.rows) > MAX_GROUPS:
            raise InputError(f"there are more than {MAX_GROUPS} groups, the limit; use columns with fewer values")
        self.compared += [(b, a) if ordered else (a, b) for a, b in combinations(named, 2)]


def split_by(
    messages: pd.DataFrame, pairs: Pairs, name: str, rows: np.ndarray, left_out: Counter[str]
) -> dict[str, np.ndarray]:
    """Some of the pairs, by their value in a column, in natural order (2 before 10)."""
    column = find_column(messages, name)
    values = one_spelling(pairs.values(messages[column])).iloc[rows]
    positions = values.groupby(values.to_numpy()).indices
    left_out[f"pairs with no value in {column}"] += len(positions.pop("", ()))
    if len(positions) > MAX_GROUPS:
        raise InputError(f"{column} has {len(positions):,} different values, and the limit is {MAX_GROUPS} groups")
    return {value: rows[positions[value]] for value in sorted(positions, key=_natural)}


def survey_strata(
    messages: pd.DataFrame,
    pairs: Pairs,
    unit: np.ndarray,
    platforms: dict[str, np.ndarray],
    names: Sequence[str],
    k: int | None,
    seed: int,
) -> Grouping:
    """Clusters of units by the named scales, or with no `k`, tertiles of one. `unit` holds one entry per message."""
    from relational_gym.audit.grouping import strata

    columns = list(dict.fromkeys(find_column(messages, name) for name in names))
    answers = pd.DataFrame({column: to_numbers(messages[column]) for column in columns})
    conversation = pd.factorize(messages["conversation"], sort=True)[0]
    # Averaged by conversation first, so that a long one does not outweigh the same person's other answers.
    by_conversation = answers.groupby(conversation).mean()
    unit_of_conversation = pd.Series(unit).groupby(conversation).first()
    grouping = Grouping()
    for platform, rows in platforms.items():
        present = np.unique(pairs.conversation[rows])
        scores = by_conversation.loc[present].groupby(unit_of_conversation[present]).mean().dropna().round(9)
        if scores.empty:
            continue
        if found := strata.by_scales(scores, k, seed) if k else strata.by_tertiles(scores):
            stratum = pd.Series(found.stratum, scores.index).reindex(unit[pairs.row[rows]]).to_numpy()
            grouping.add(platform, _members(rows, stratum, found.summary.names), ordered=True)
            grouping.strata.append(replace(found.summary, within=platform))
    return grouping


def text_strata(
    messages: pd.DataFrame,
    pairs: Pairs,
    platforms: dict[str, np.ndarray],
    model: "Embedder",
    k: int,
    seed: int,
    quotes: int,
) -> Grouping:
    """Clusters of conversations by what the user wrote. Replies are left out, since they are what is audited."""
    from relational_gym.audit.grouping import strata
    from relational_gym.audit.grouping.embedding import embed

    text = messages[find_column(messages, "text", "name it with --text-column")]
    conversation = pd.factorize(messages["conversation"], sort=True)[0]
    written = ((messages["role"] == "user") & (text.str.strip() != "")).to_numpy(bool)
    documents = text[written].groupby(conversation[written]).agg("\n".join)
    if documents.empty:
        raise InputError("the users' messages have no text to cluster")
    vectors = embed(documents.tolist(), model)
    grouping = Grouping()
    for platform, rows in platforms.items():
        present = documents.index.isin(pairs.conversation[rows])
        if found := strata.by_text(vectors[present], k, seed):
            stratum = pd.Series(found.stratum, documents.index[present]).reindex(pairs.conversation[rows]).to_numpy()
            grouping.add(platform, _members(rows, stratum, found.summary.names))
            typical = [
                TypicalText(name, excerpt(document))
                for name, central in zip(found.summary.names, found.most_typical, strict=True)
                for document in documents[present].iloc[central[:quotes]]
            ]
            grouping.strata.append(replace(found.summary, within=platform, quotes=typical))
    return grouping


def _members(rows: np.ndarray, stratum: np.ndarray, names: list[str]) -> dict[str, np.ndarray]:
    return {name: rows[stratum == number] for number, name in enumerate(names)}


def excerpt(text: str) -> str:
    return text if len(text) <= _QUOTED_CHARACTERS else text[:_QUOTED_CHARACTERS] + "…"


def _natural(name: str) -> list[str]:
    return [part.zfill(30) if part.isdigit() else part for part in re.split(r"(\d+)", name.casefold())]
