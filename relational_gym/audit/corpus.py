"""A labelled table made ready for fitting, with what was left out of it and what a reader should know about it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from relational_gym._support.storage import PathLike
from relational_gym.errors import InputError
from relational_gym.transcripts.cells import find_column, one_spelling, to_numbers
from relational_gym.transcripts.columns import Columns
from relational_gym.transcripts.messages import Source, read_messages
from relational_gym.transcripts.pairs import Pairs, filter_conversations, find_pairs, label_codes
from relational_gym.transcripts.people import people
from relational_gym.transcripts.taxonomy import Taxonomy, folded

SAME_LABEL_SHARE = 0.9
_NOUNS = {"user": "users' messages", "assistant": "replies"}


@dataclass(frozen=True)
class Corpus:
    """`codes` and `unit` hold one entry per message."""

    messages: pd.DataFrame
    taxonomy: Taxonomy
    codes: np.ndarray
    pairs: Pairs
    unit: np.ndarray
    unit_name: str
    has_users: bool
    left_out: Counter[str]

    @property
    def synthetic(self) -> bool:
        return any(folded(value) in ("true", "1", "yes") for value in self._distinct("synthetic"))

    @property
    def labeller(self) -> dict[str, list[str]] | None:
        """The record that a model leaves beside the labels it made."""
        models, prompts = self._distinct("label_model"), self._distinct("label_prompt")
        return {"models": models[:20], "prompts": prompts[:20]} if models or prompts else None

    def weeks(self, pool: int) -> np.ndarray | None:
        """Each pair's week, or NaN. Weeks pooled together take their mean, so that trends stay per week."""
        if "week" not in self.messages:
            return None
        week = to_numbers(self.pairs.values(self.messages["week"]), prefix="week|wk|w")
        if np.isnan(week).all():
            return None
        self.left_out["pairs with no week (left out of drift only)"] += int(np.isnan(week).sum())
        if pool == 1:
            return week
        return pd.Series(week).groupby((week - np.nanmin(week)) // pool).transform("mean").round(6).to_numpy()

    def label_counts(self) -> list[dict[str, Any]]:
        records = []
        for role in _NOUNS:
            labels = self.taxonomy.labels(role)
            codes = self.codes[(self.messages["role"] == role).to_numpy(bool) & (self.codes >= 0)]
            records += [
                {"role": role, "code": label.code, "messages": int(count), "share": float(count / len(codes))}
                for label, count in zip(labels, np.bincount(codes, minlength=len(labels)), strict=True)
            ]
        return records

    def warnings(self, grouped_by: Sequence[str] = ()) -> list[str]:
        found = [
            f"{label['share']:.0%} of labelled {_NOUNS[label['role']]} have the label {label['code']}. A labeller that"
            " gives nearly every message the same label may not be reading them: check a sample before you go on."
            for label in self.label_counts()
            if label["share"] >= SAME_LABEL_SHARE
        ]
        if 4 * len(self.pairs.row) < len(self.messages):
            share = 2 * len(self.pairs.row) / len(self.messages)
            found.append(f"Only {share:.0%} of messages are in a pair. Check the labels and the order of the rows.")
        if "turn" in self.messages:
            turn = to_numbers(self.messages["turn"])
            if gaps := int((turn[self.pairs.row + 1] - turn[self.pairs.row] > 1).sum()):
                found.append(
                    f"In {gaps:,} pairs the turn numbers skip between the message and its reply. If rows were deleted"
                    " there, those are not true pairs: put the rows back with empty labels."
                )
        else:
            found += self._doubts_about_order()
        for name in grouped_by:
            cells = one_spelling(self.messages[find_column(self.messages, name)]).to_numpy()
            asked, replied = cells[self.pairs.row], cells[self.pairs.row + 1]
            if split := int(((asked != replied) & (asked != "") & (replied != "")).sum()):
                found.append(
                    f"In {split:,} pairs the message and its reply differ in {name}. The reply's value was used."
                )
        ids = self._distinct("conversation")
        if alike := len(ids) - len(set(map(folded, ids))):
            found.append(f"{alike:,} conversation ids differ from another only in letter case, and count as different.")
        return found

    def _doubts_about_order(self) -> Iterator[str]:
        """With no turn column, the file's order is taken on trust."""
        if doubt := _seems_backwards(self.messages, share=0.5):
            yield doubt
        ids = self.messages["conversation"].sort_index()
        starts = ids[ids != ids.shift()]
        if scattered := starts[starts.duplicated()].nunique():
            yield (
                f"The rows of {scattered:,} conversations lie apart in the table, and were joined in its order. If ids"
                " repeat across platforms or files, make them unique; if the table was sorted, give a turn column."
            )

    def _distinct(self, name: str) -> list[str]:
        columns = [column for column in self.messages.columns if folded(column) == name]
        return sorted(value for column in columns for value in self.messages[column].unique() if value)


def read_corpus(
    source: Source,
    columns: Columns | None = None,
    taxonomy: PathLike | Taxonomy = "ac-vrt",
    unlabelled: Sequence[str] = (),
    min_messages: int = 0,
    exclude: Sequence[str] = (),
    also: Sequence[str] = ("text",),
) -> Corpus:
    """`also` names the columns that the caller will use, beside those that make the pairs."""
    flags = [rule.partition("=")[0] for rule in as_list(exclude)]
    messages = read_messages(source, columns, also=[*also, *flags, "synthetic"])
    left_out = Counter(messages.attrs.pop("left_out"))
    messages = filter_conversations(messages, min_messages, as_list(exclude), left_out)
    # In order of id, so that no seeded draw depends on how the file was sorted.
    messages = messages.iloc[np.argsort(pd.factorize(messages["conversation"], sort=True)[0], kind="stable")]
    if "turn" not in messages and (fault := _seems_backwards(messages, share=0.8, fewest=5)):
        raise InputError(fault)
    taxonomy, codes = label_codes(messages, taxonomy, as_list(unlabelled))
    pairs = find_pairs(messages, codes, taxonomy, left_out)
    person = people(messages)
    by_user = person is not None and person.iloc[pairs.row].nunique() > 1
    unit = pd.factorize(person if by_user else messages["conversation"], sort=True)[0]
    unit_name = "user" if by_user else "conversation"
    return Corpus(messages, taxonomy, codes, pairs, unit, unit_name, person is not None, left_out)


def _seems_backwards(messages: pd.DataFrame, share: float, fewest: int = 1) -> str | None:
    """Says so if over that share of the conversations, and at least `fewest`, look as if saved newest first."""
    roles = messages.groupby("conversation")["role"]
    backwards = (roles.first() == "assistant") & (roles.last() == "user")
    if backwards.sum() < fewest or backwards.mean() <= share:
        return None
    return (
        f"{backwards.sum():,} of {len(backwards):,} conversations start with a reply and end with a user's"
        " message. If the rows run newest first, every pair is wrong: give a turn column."
    )


def as_list(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
