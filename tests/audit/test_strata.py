import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import silhouette_score

from relational_gym.audit import fit
from relational_gym.audit.grouping import ablations, strata
from relational_gym.audit.grouping.embedding import embed, pooled_chunks

QUICK = {"bootstrap": 100, "methods": False}


def test_scales_are_standardised_within_platform_and_ordered(planted):
    rng, index = np.random.default_rng(0), np.arange(60)
    site, high = index // 30, index % 3 == 0
    # The sites differ far more than their strata do, and one scale is a thousand times wider than the other.
    one, other = (6 * high + 100 * site + rng.normal(size=60) for _ in range(2))
    other = np.where(index == 1, np.nan, 1000 * other)
    table = planted(0.4 * high, site=site, user=index, one=[f"{x:.2f}".replace(".", ",") for x in one], other=other)
    audit = fit(table, by_scales=["one", "other"], within="site", **QUICK)
    sizes = {name: group["units"] for name, group in audit["groups"].items()}
    assert sizes == {"0 / low": 19, "0 / high": 10, "1 / low": 20, "1 / high": 10}
    assert list(audit["left_out"].values()) == [19]
    assert (audit["contrasts"][3]["a"], audit["contrasts"][3]["delta"] < 0) == ("0 / high", True)
    summary, points = audit["strata"][1], np.column_stack([one.round(2), other])[30:]
    r = np.corrcoef(points.T)[0, 1]
    assert summary["clusters"][1]["mean one"] == pytest.approx(points[high[30:], 0].mean())
    assert (summary["correlations"][0]["r"], summary["first_component_share"]) == pytest.approx((r, (1 + r) / 2))
    assert summary["silhouette"] == pytest.approx(silhouette_score(points / points.std(0), high[30:]))
    assert {row["algorithm"] for row in summary["ablations"]} == {
        "k-means",
        "Ward",
        "Gaussian mixture",
        "spectral",
        "HDBSCAN",
    }


def test_tertiles_match_pandas():
    ages = pd.DataFrame({"age": np.random.default_rng(0).integers(18, 30, 50)})
    assert strata.by_tertiles(ages).stratum.tolist() == pd.qcut(ages.age, 3, labels=False).tolist()


def test_text_clusters_use_only_what_users_wrote(planted, monkeypatch):
    monkeypatch.setattr(ablations, "SEEDS", 2)
    table = planted(np.zeros(18), length=2)
    said = np.where(table.conversation <= 12, "boss deadline office", "sister wedding family")
    replied = np.where(table.conversation % 2, "alpha beta gamma delta epsilon", "one two three four five")
    table["text"] = np.where(table.role == "user", said + " word" + table.conversation.astype(str), replied)
    audit = fit(table, by_text="tfidf", **QUICK)
    assert [group["units"] for group in audit["groups"].values()] == [12, 6]
    assert audit["strata"][0]["ablations"][0]["k"] == 2
    assert "wedding" not in str(audit)
    assert "wedding" in fit(table, by_text="tfidf", quotes=1, **QUICK)["strata"][0]["quotes"][1]["text"]


@pytest.fixture
def real_model():
    from huggingface_hub import try_to_load_from_cache

    name = "sentence-transformers/all-MiniLM-L6-v2"
    if not isinstance(try_to_load_from_cache(name, "model.safetensors"), str):
        pytest.skip(f"{name} has not been downloaded")
    return name


def test_a_real_model_reads_past_its_window(real_model):
    opening = "The weather was fine and we had lunch. " * 35
    endings = ["My boss yelled about the deadline. ", "My manager shouted about late work. ", "My cat likes tuna. "]
    boss, manager, cat = embed([opening + 30 * end for end in endings], real_model)
    assert boss @ cat < boss @ manager < 0.999  # Cut off at the window, all three would be the same.


def test_a_long_transcript_is_read_whole_in_overlapping_chunks():
    class CountingModel:
        max_seq_length = 56

        def tokenizer(self, text, **_):
            return {"offset_mapping": [word.span() for word in re.finditer(r"\S+", text)]}

        def encode(self, chunks, **_):
            self.lengths = [len(chunk.split()) for chunk in chunks]
            return np.array([np.bincount(list(map(int, chunk.split())), minlength=95) for chunk in chunks])

    model = CountingModel()
    long, short = pooled_chunks([" ".join(map(str, range(95))), "7"], model)
    assert model.lengths == [40, 40, 35, 1]
    assert 3 * long == pytest.approx([1] * 30 + [2] * 10 + [1] * 20 + [2] * 10 + [1] * 25)
    assert short.tolist() == np.eye(95)[7].tolist()
