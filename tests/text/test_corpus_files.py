"""The shipped corpus has the design that its data card describes."""

from importlib.resources import files
from itertools import product

import pandas as pd
import pytest

from relational_gym import load_model

CUES = ["interiority", "social_counterpart", "vulnerable_disclosure", "displacement"]
CATEGORIES = {"ordinary", "distress", "others_feelings", "fiction", "thanks", "code", "technical"}
FIELDS = {"messages": ["profile", "stage"], "negatives": ["category"], "unlike": ["profile", "stage"]}


def shipped(name):
    with (files("relational_gym.text") / "data" / f"{name}.jsonl").open(encoding="utf-8") as lines:
        return pd.read_json(lines, lines=True, dtype=False)


@pytest.mark.parametrize("name", FIELDS)
def test_every_row_has_text_and_the_models_cues(name):
    table = shipped(name)
    assert list(table) == ["batch", *FIELDS[name], "text", *load_model().data["cues"]]
    assert table[CUES].isin([0, 1]).all(axis=None)
    assert (table["text"].str.strip().str.len() > 0).all()


@pytest.mark.parametrize(("name", "batches"), [("messages", 20), ("unlike", 1)])
def test_every_batch_has_five_messages_for_each_profile_and_stage(name, batches):
    table = shipped(name)
    cells = product(table["batch"].unique(), load_model().data["profiles"], range(5))
    assert table["batch"].nunique() == batches
    assert table.value_counts(["batch", "profile", "stage"]).to_dict() == dict.fromkeys(cells, 5)


def test_no_text_or_batch_can_leak_across_a_split():
    table = pd.concat([shipped(name).assign(file=name) for name in FIELDS], ignore_index=True)
    words = table["text"].str.casefold().str.findall(r"\w+").str.join(" ")
    assert words[words.duplicated()].tolist() == []
    assert (table.groupby("batch")["file"].nunique() == 1).all()


def test_cues_do_not_follow_from_the_stage():
    table = shipped("messages")
    has_cue = table[CUES].any(axis=1)
    assert len(table[CUES].drop_duplicates()) == 2 ** len(CUES)
    assert (has_cue.groupby(table["stage"]).nunique() == 2).all()


def test_negatives_mix_the_categories_and_show_no_attachment():
    table = shipped("negatives")
    assert len(table) == 476
    assert [set(batch["category"]) for _, batch in table.groupby("batch")] == [CATEGORIES] * 12
    assert not table[["interiority", "social_counterpart", "displacement"]].any(axis=None)
    assert table["vulnerable_disclosure"].eq(1).equals(table["category"].eq("distress"))
