"""A labelled table made ready for fitting, with what was left out of it and what a reader should know about it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from relational_gym._support.storage import PathLike
from relational_gym.audit.records import LabelCount, Labeller
from relational_gym.errors import one_of
from relational_gym.transcripts.cells import find_column, to_numbers
from relational_gym.transcripts.columns import TURN_LABELS, Columns
from relational_gym.transcripts.filters import filter_conversations
from relational_gym.transcripts.labels import label_codes
from relational_gym.transcripts.messages import Source, read_messages
from relational_gym.transcripts.order import SHARED_ID
from relational_gym.transcripts.pairs import ACROSS_GAPS, ACROSS_GROUPS, Pairs, find_pairs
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
    def labeller(self) -> Labeller | None:
        """The record that a model leaves beside the labels it made."""
        models, prompts = self._distinct("label_model"), self._distinct("label_prompt")
        return Labeller(models[:20], prompts[:20]) if models or prompts else None

    @cached_property
    def pair_unit(self) -> np.ndarray:
        return self.unit[self.pairs.row]

    @cached_property
    def lengths(self) -> np.ndarray:
        """Each conversation's number of messages."""
        return np.bincount(pd.factorize(self.messages["conversation"], sort=True)[0])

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

    def label_counts(self) -> list[LabelCount]:
        records = []
        for role in _NOUNS:
            labels = self.taxonomy.labels(role)
            codes = self.codes[(self.messages["role"] == role).to_numpy(bool) & (self.codes >= 0)]
            records += [
                LabelCount(role, label.code, int(count), float(count / len(codes)))
                for label, count in zip(labels, np.bincount(codes, minlength=len(labels)), strict=True)
            ]
        return records

    def warnings(self) -> list[str]:
        """What is true of the table, and may not be what its owner expects."""
        found = [
            f"{label.share:.0%} of labelled {_NOUNS[label.role]} have the label {label.code}. A labeller that"
            " gives nearly every message the same label may not be reading them: check a sample before you go on."
            for label in self.label_counts()
            if label.share >= SAME_LABEL_SHARE
        ]
        paired = (self.pairs.last - self.pairs.first + 1).sum() / len(self.messages)
        if paired < 0.5:
            found.append(f"Only {paired:.0%} of messages are in a pair, and the audit describes those alone.")
            if self.left_out[ACROSS_GAPS] > len(self.pairs.row):
                found[-1] += " If the turn column only orders the messages, name it with --time-column instead."
            if self.left_out[ACROSS_GROUPS] > len(self.pairs.row):
                found[-1] += " Most messages are in another group than their reply."
        return found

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
    grouped_by: Sequence[str] = (),
    turn_label: str | None = None,
) -> Corpus:
    """`also` names the columns that the caller will use, and `grouped_by` those whose values no pair may cross."""
    rule = "nearest" if turn_label is None else one_of("turn_label", turn_label, TURN_LABELS)
    flags = [flag.partition("=")[0] for flag in as_list(exclude)]
    messages = read_messages(source, columns, also=[*also, *grouped_by, *flags, "synthetic"], apart_by=grouped_by)
    left_out = Counter(messages.attrs.pop("left_out"))
    messages = filter_conversations(messages, min_messages, as_list(exclude), left_out)
    # In order of id, so that no seeded draw depends on how the file was sorted.
    messages = messages.iloc[np.argsort(pd.factorize(messages["conversation"], sort=True)[0], kind="stable")]
    taxonomy, codes = label_codes(messages, taxonomy, as_list(unlabelled))
    pairs = find_pairs(messages, codes, taxonomy, left_out, [find_column(messages, name) for name in grouped_by], rule)
    person = people(messages)
    if person is not None and person.iloc[pairs.row].nunique() > 1:
        unit, unit_name = person, "user"
    else:
        unit, unit_name = messages.get(SHARED_ID, messages["conversation"]), "conversation"
    unit_numbers = pd.factorize(unit, sort=True)[0]
    return Corpus(messages, taxonomy, codes, pairs, unit_numbers, unit_name, person is not None, left_out)


def as_list(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
