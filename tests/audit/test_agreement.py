import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score

from relational_gym.audit.agreement import kappa


def test_lenient_kappa_by_hand_and_against_guessing():
    # Three of four items overlap, and so do ten of the sixteen ways to match items at random.
    one, other = np.array([[0, 1], [0, 0], [1, 1], [1, 1]]), np.array([[1, 1], [0, 0], [1, 1], [0, 0]])
    assert kappa(one, other) == pytest.approx((3 / 4 - 10 / 16) / (1 - 10 / 16))
    assert abs(kappa(*np.random.default_rng(0).integers(5, size=(2, 5000, 2)))) < 0.04
    assert kappa(np.zeros((3, 1), int), np.zeros((3, 1), int)) is None


def test_a_sample_goes_out_blind_and_comes_back_scored(planted, tmp_path, command):
    table = planted(np.zeros(40))
    table.assign(text=table.index).to_csv(source := tmp_path / "table.csv", index=False)
    command("sample", source, "--per-state", 6, "--out", path := tmp_path / "sheet.csv")
    sheet = pd.read_csv(path)
    states, actions = table.label[sheet.message].to_numpy(), table.label[sheet.reply].to_numpy()
    assert pd.Series(states).value_counts().tolist() == [6] * 5
    assert sheet[["state", "action"]].isna().all(axis=None)
    for row, context in zip(sheet.message, sheet.context.fillna(""), strict=True):
        assert [int(line.split()[1]) for line in context.splitlines()] == list(range(max(row - 4, row - row % 38), row))
    assert "no labels are filled in" in command("agreement", source, path)[2]

    given = np.where(np.arange(30) < 10, "S5", states)
    sheet.assign(state=given, second_state=states, action=actions).sample(frac=1, random_state=0).to_csv(path, sep=";")
    assert command("agreement", source, path, "--out", tmp_path / "kappa.csv")[0] == 0
    scores = pd.read_csv(tmp_path / "kappa.csv")
    assert scores.strict.tolist() == pytest.approx([cohen_kappa_score(given, states), 1])
    assert scores.lenient.tolist() == [1, 1]
    assert "exists" in command("sample", source, "--out", path)[2]

    table.assign(text="another").to_csv(source, index=False)
    assert "is not an exchange of this table" in command("agreement", source, path)[2]
