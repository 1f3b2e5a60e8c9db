"""Intervals, contrasts and drift against planted truths. benchmarks/audit_calibration.py is the large version."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest, chi2_contingency
from statsmodels.stats.multitest import multipletests

from relational_gym.audit import fit
from relational_gym.audit.corpus import read_corpus
from relational_gym.audit.demo import synthetic
from relational_gym.audit.estimators import bootstrap, mce

QUICK = {"bootstrap": 200, "methods": False}
PROBING_AFTER_S1 = 3


def test_intervals_cover_and_identical_groups_are_rarely_marked(planted):
    covered, marked = [], []
    for seed in range(20):
        audit = fit(planted(np.zeros(90), seed, arm=np.arange(90) % 2), by="arm", seed=seed, **QUICK)
        covered += [(g["low"] <= synthetic.POLICY) & (g["high"] >= synthetic.POLICY) for g in audit["groups"].values()]
        marked += [cell["mark"] == "**" for cell in audit["contrasts"]]
    assert 0.93 <= np.mean(covered) <= 0.98
    assert np.mean(marked) <= 0.02


def test_a_planted_shift_is_found_and_marks_follow_their_rule(planted):
    arm = np.arange(386) % 2
    cells = pd.DataFrame(fit(planted(0.27 * arm, arm=arm), by="arm", **QUICK)["contrasts"])
    assert cells.loc[PROBING_AFTER_S1, ["a", "b", "state", "action", "mark"]].tolist() == ["0", "1", "S1", "A4", "**"]
    assert cells.delta[PROBING_AFTER_S1] == pytest.approx(0.27, abs=0.06)
    passes = np.concatenate([multipletests(p, method="fdr_bh")[0] for _, p in cells.groupby("state").p])
    one = (cells.low > 0) | (cells.high < 0)
    assert cells.mark.tolist() == np.select([one & passes & (cells.delta.abs() > 0.05), one], ["**", "*"], "").tolist()


def test_planted_linear_and_quadratic_drifts_are_found(planted):
    week, user = np.arange(386) % 4 + 1, np.arange(386) // 4
    drift = fit(planted(0.065 * (week - 1), week=week, user=user), **QUICK)["groups"]["all"]["drift"]
    trend, check = drift["trends"][PROBING_AFTER_S1], drift["mixed"][PROBING_AFTER_S1]
    weekly = [each["policy"][0][3] for each in drift["weeks"]]
    assert trend["linear"] == pytest.approx(np.polyfit([1, 2, 3, 4], weekly, 1)[0]) == pytest.approx(-0.065, abs=0.03)
    assert trend["quadratic"] == pytest.approx(np.polyfit([1, 2, 3, 4], weekly, 2)[0])
    assert (trend["linear_mark"], trend["quadratic_mark"], check["pattern"]) == ("*", "", "linear")

    table = planted(0.3 * np.isin(week, [2, 3]), week=[f"Week {each}" for each in week], user=user)
    drift = fit(table, **QUICK)["groups"]["all"]["drift"]
    assert drift["trends"][PROBING_AFTER_S1]["quadratic_mark"] == "*"
    assert drift["mixed"][PROBING_AFTER_S1]["pattern"] == "quadratic"


def test_a_few_rare_responses_in_one_week_are_no_trend(dialogues):
    table = dialogues(*["S1 A1 S1 A1"] * 195, *["S1 A1 S1 A2"] * 5)
    trend = fit(table.assign(week=table.conversation // 100), **QUICK)["groups"]["all"]["drift"]["trends"][1]
    assert trend["linear_low"] > 0
    assert trend["linear_p"] == pytest.approx(chi2_contingency([[200, 0], [195, 5]], correction=False).pvalue)
    assert trend["linear_mark"] == ""


def test_thin_weeks_are_not_judged_until_pooled(planted):
    table = planted(np.zeros(80), week=np.arange(80) % 8 + 1)
    drift = fit(table, **QUICK)["groups"]["all"]["drift"]
    assert (drift["weeks_too_small"], drift["trends"]) == ([1, 2, 3, 4, 5, 6, 7, 8], [])
    pooled = fit(table, pool_weeks=4, **QUICK)["groups"]["all"]["drift"]
    assert [(each["week"], each["units"]) for each in pooled["weeks"]] == [(2.5, 40), (6.5, 40)]


def test_a_response_that_nobody_gave_is_never_marked(dialogues):
    table = dialogues(*["S1 A1 S1 A2"] * 620)
    table["arm"] = table["week"] = (table.conversation < 20).astype(int)
    cells = fit(table, by="arm", **QUICK)["contrasts"]
    assert cells[6]["high"] < 0  # The prior alone puts the interval to one side of 0.
    assert not any(cell["mark"] for cell in cells)
    assert not any(cell["linear_mark"] for cell in fit(table, **QUICK)["groups"]["all"]["drift"]["trends"])


@pytest.mark.parametrize(("units", "pairs", "mark"), [(20, 30, "**"), (19, 38, ""), (20, 29, "")])
def test_the_minimum_size(dialogues, units, pairs, mark):
    small = ["S1 A1 S1 A1"] * (pairs - units) + ["S1 A1"] * (2 * units - pairs)
    table = dialogues(*small, *["S1 A2 S1 A2"] * 40)
    cell = fit(table.assign(arm=table.conversation < units), by="arm", **QUICK)["contrasts"][0]
    assert (cell["mark"], cell["too_small"]) == (mark, not mark)


def test_resamples_are_those_of_a_plain_loop(planted):
    corpus = read_corpus(planted(np.zeros(12), user=np.arange(12) // 2))
    pairs, unit = corpus.pairs, corpus.unit[corpus.pairs.row]
    (fitted,) = bootstrap.estimate(pairs, unit, [np.arange(len(unit))], 5, seed=3)
    rng = np.random.default_rng(3)
    for ours in fitted.resampled:
        counts = np.zeros(pairs.shape)
        for drawn in rng.integers(6, size=6):
            np.add.at(
                counts, (pairs.state[unit == drawn], pairs.action[unit == drawn], pairs.following[unit == drawn]), 1
            )
        assert ours == pytest.approx(mce.fit(counts[None]).policy[0], abs=1e-4)


def test_a_user_in_both_groups_stays_paired(planted):
    table = planted(np.zeros(30), user=np.arange(30))
    both = pd.concat([table.assign(arm="a"), table.assign(arm="b", conversation=table.conversation + 100)])
    assert {(c["low"], c["high"], c["p"]) for c in fit(both, by="arm", **QUICK)["contrasts"]} == {(0, 0, 1)}


def test_users_are_the_unit_unless_there_is_one(dialogues):
    table = dialogues(*["S1 A1"] * 200, *["S1 A2"] * 200)
    by_user, alone = fit(table.assign(user=table.conversation // 100), **QUICK), fit(table.assign(user="me"), **QUICK)
    widths = [audit["groups"]["all"]["high"][0][0] - audit["groups"]["all"]["low"][0][0] for audit in (by_user, alone)]
    assert widths[0] > 0.7 and widths[1] < 0.15
    assert (by_user["unit"], alone["unit"], alone["single_user"]) == ("user", "conversation", True)


def test_intervals_hold_wilsons_and_an_unseen_state_is_unknown(dialogues):
    group = fit(dialogues(*["S1 A1 S1 A1 S1 A2"] * 10), **QUICK)["groups"]["all"]
    wilson = binomtest(20, 30).proportion_ci(method="wilson")
    assert (group["low"][0][0], group["high"][0][0]) == pytest.approx(wilson)
    assert (group["low"][1], group["high"][1]) == (pytest.approx([0] * 7), [1] * 7)


def test_within_compares_only_inside_a_platform(planted):
    index = np.arange(8)
    audit = fit(planted(np.zeros(8), site=index // 4, arm=index % 2), by="arm", within="site", **QUICK)
    assert {(cell["a"], cell["b"]) for cell in audit["contrasts"]} == {("0 / 0", "0 / 1"), ("1 / 0", "1 / 1")}
