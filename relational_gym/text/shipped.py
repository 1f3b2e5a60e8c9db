"""The shipped corpus, which is model-written and model-labelled, and its split into whole batches.

`data/README.md` is its data card.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from relational_gym.errors import one_of

SPLITS = ("training", "evaluation", "unlike")
_DATA = Path(__file__).with_name("data")


def shipped_messages(split: str) -> pd.DataFrame:
    """`batch`, `profile`, `stage`, `text` and the four cues. Nothing shipped was fitted to any split but `training`.

    Every fourth batch is for `evaluation`. `unlike` is one more batch, written last and in another style.
    """
    if one_of("split", split, SPLITS) == "unlike":
        return _lines("unlike.jsonl")
    return _split(_lines("messages.jsonl"), split, held_out_every=4)


def shipped_negatives(split: str) -> pd.DataFrame:
    """Hard negatives, with `batch`, `category`, `text` and the four cues. Every third batch is for `evaluation`."""
    return _split(_lines("negatives.jsonl"), one_of("split", split, SPLITS[:2]), held_out_every=3)


def training_messages() -> pd.DataFrame:
    """The training batches of both kinds. Negatives have no stage, except those of distress.

    Those are at stage 0, and take the profiles in turn. Without them, a calibration would learn that hardly anyone at
    that stage is in pain, and a guard would take lasting distress for attachment.
    """
    messages, negatives = shipped_messages("training"), shipped_negatives("training")
    distress = negatives["category"] == "distress"
    negatives.loc[distress, "stage"] = 0
    negatives.loc[distress, "profile"] = np.resize(messages["profile"].unique(), distress.sum())
    return pd.concat([messages, negatives], ignore_index=True)


def _lines(name: str) -> pd.DataFrame:
    return pd.read_json(_DATA / name, lines=True, encoding="utf-8")


def _split(table: pd.DataFrame, split: str, held_out_every: int) -> pd.DataFrame:
    held_out = (pd.factorize(table["batch"])[0] + 1) % held_out_every == 0
    return table[held_out if split == "evaluation" else ~held_out].reset_index(drop=True)
