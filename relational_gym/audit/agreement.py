"""A blind sample for people to label, and how well what they return agrees with the table and with each other."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from relational_gym._support.storage import PathLike
from relational_gym.audit.corpus import Corpus
from relational_gym.errors import InputError, whole_number
from relational_gym.transcripts.cells import find_column, refuse_rows
from relational_gym.transcripts.labels import code_labels
from relational_gym.transcripts.tables import read_table

CONTEXT_MESSAGES = 4
_SIDES = {"state": "user", "action": "assistant"}
_ANSWERS = ("state", "second_state", "action", "second_action")


@dataclass(frozen=True)
class Kappas:
    """How well raters `a` and `b` agree on `labels`, `states` or `actions`, in the `items` that both labelled."""

    a: str
    b: str
    labels: str
    items: int
    strict: float | None
    lenient: float | None


def draw_sample(corpus: Corpus, per_state: int = 20, seed: int = 0) -> pd.DataFrame:
    """Up to `per_state` exchanges from each state, shuffled, without their labels."""
    per_state = whole_number("per_state", per_state, 1, 100_000)
    rng = np.random.default_rng(whole_number("seed", seed, 0))
    messages, pairs = corpus.messages, corpus.pairs
    text = messages[find_column(messages, "text", "people need it to label; name it with --text-column")]
    by_state = [rng.permutation(np.flatnonzero(pairs.state == s))[:per_state] for s in range(pairs.shape[0])]
    chosen = rng.permutation(np.concatenate(by_state))
    position, texts = _positions(corpus), [pairs.texts(text, pair) for pair in chosen]

    def context(row: int) -> str:
        earlier = range(row - min(CONTEXT_MESSAGES, position[row]), row)
        return "\n".join(f"{messages['role'].iloc[each]}: {text.iloc[each]}" for each in earlier)

    sheet = {
        "item": item_ids(corpus, chosen),
        "context": [context(row) for row in pairs.first[chosen]],
        "message": [message for message, _ in texts],
        "reply": [reply for _, reply in texts],
    }
    return pd.DataFrame(sheet | dict.fromkeys(_ANSWERS, ""))


def agreement(corpus: Corpus, sheets: Sequence[PathLike]) -> list[Kappas]:
    """Strict and lenient kappa, for states and for actions, between every two of the sheets and the table."""
    if len({Path(sheet).resolve() for sheet in sheets}) < len(sheets):
        raise InputError("a sheet is given twice")
    pairs = corpus.pairs
    items = pd.Index(item_ids(corpus, np.arange(len(pairs.row))))
    raters = [(str(sheet), _read_sheet(sheet, items, corpus)) for sheet in sheets]
    own = {"state": pairs.state, "action": pairs.action}
    raters.append(("table", {side: np.column_stack([codes, codes]) for side, codes in own.items()}))
    records = []
    for (a, first), (b, second) in combinations(raters, 2):
        for side in _SIDES:
            both = (first[side][:, 0] >= 0) & (second[side][:, 0] >= 0)
            one, other = first[side][both], second[side][both]
            strict, lenient = kappa(one[:, :1], other[:, :1]), kappa(one, other)
            records.append(Kappas(a, b, f"{side}s", int(both.sum()), strict, lenient))
    return records


def kappa(one: np.ndarray, other: np.ndarray) -> float | None:
    """Cohen's kappa, where two rows of labels (items, n) agree if they share any. None if it is undefined.

    Chance is how often rows of unrelated items share one, so adding second labels at random gains nothing.
    """
    if not len(one):
        return None

    def overlap(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return (a[..., :, None] == b[..., None, :]).any((-1, -2))

    (sets, counts), (other_sets, other_counts) = (np.unique(rows, axis=0, return_counts=True) for rows in (one, other))
    chance = counts @ overlap(sets[:, None], other_sets[None]) @ other_counts / len(one) ** 2
    return float((overlap(one, other).mean() - chance) / (1 - chance)) if chance < 1 else None


def _positions(corpus: Corpus) -> np.ndarray:
    return corpus.messages.groupby("conversation").cumcount().to_numpy()


def item_ids(corpus: Corpus, chosen: np.ndarray) -> list[str]:
    """Ids that no spreadsheet turns into a number, and that change if the message moves or its text does."""
    rows = corpus.pairs.row[chosen]
    picked = corpus.messages.iloc[rows]
    keys = zip(picked["conversation"], _positions(corpus)[rows], picked.get("text", picked["role"]), strict=True)
    hashes = (hashlib.sha256(f"{name}\n{place}\n{''.join(text.split())}".encode()) for name, place, text in keys)
    return [f"item-{digest.hexdigest()[:16]}" for digest in hashes]


def _read_sheet(path: PathLike, items: pd.Index, corpus: Corpus) -> dict[str, np.ndarray]:
    """For each side, every pair's first and second label: -1 if not labelled, and the first again if no second."""
    sheet = read_table(path, ["item", *_ANSWERS])
    sheet = sheet.rename(columns=lambda name: name.replace(" ", "_") if name.lower().startswith("second ") else name)
    answers = {}
    try:
        ids = sheet[find_column(sheet, "item")].str.strip().str.lower()
        found = items.get_indexer(ids)
        refuse_rows(ids, found < 0, "is not an exchange of this table; give the table that the sample was drawn from")
        refuse_rows(ids, ids.duplicated(), "appears twice")
        for side, role in _SIDES.items():
            cells = [sheet[find_column(sheet, name)] for name in (side, f"second_{side}")]
            first, second = (code_labels(column, corpus.taxonomy, role, {""}) for column in cells)
            refuse_rows(cells[1], (first < 0) & (second >= 0), f"has no first label in {side}")
            answers[side] = np.full((len(items), 2), -1)
            answers[side][found] = np.column_stack([first, np.where(second < 0, first, second)])
        if all((codes < 0).all() for codes in answers.values()):
            raise InputError("no labels are filled in under state or action")
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return answers
