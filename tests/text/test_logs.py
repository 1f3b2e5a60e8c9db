import json
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import relational_agents
from relational_agents.cli.text import main
from relational_gym import InputError, evaluate, load_model, load_scenario
from relational_gym.model import Model
from relational_gym.text import fit_logs
from relational_gym.text.fitting.expectations import MissingStrategies
from relational_gym.text.fitting.logs import read_logs
from relational_gym.transcripts.columns import Columns

CUES = load_model().data["cues"]
POINT = {"bootstrap": 0, "set_size": 1}


@pytest.fixture(scope="module")
def truth(script):
    return load_scenario(profile="medium", model=script("text_recovery")["planted"]())


@pytest.fixture(scope="module")
def simulate(script, truth):
    return lambda size, repeat=0, users=truth: script("text_recovery")["simulated_logs"](users, size, repeat)


def test_expected_counts_match_a_sum_over_every_missing_stage_strategy_and_cue(random_model):
    model, rng = random_model(0, stages=2, strategies=2, cues=2), np.random.default_rng(0)
    rows = [(1, 1, 0, 1, None, 0), (1, 3, None, 0, 1, 1), (2, 1, 1, 1, None, None), (2, 2, 0, 0, None, 1)]
    table = pd.DataFrame(rows, columns=["conversation", "turn", "c0", "c1", "stage", "strategy"])
    start, transitions = rng.dirichlet([1, 1]), rng.dirichlet([1, 1], (2, 2))
    rates, policy = rng.random((2, 2)), rng.dirichlet([1, 1], (1, 4, 3))
    # Each message's two cues, stage and reply. The second is missing, and a last reply explains nothing.
    chats = [[0, 1, None, 0, *[None] * 4, None, 0, 1, None], [1, 1, None, None, 0, 0, None, None]]
    total, moves, hits, choices = 0, np.zeros((2, 2, 2)), np.zeros((2, 2)), np.zeros((4, 3, 2))
    for chat in chats:
        filled = np.array(list(product(*([0, 1] if cell is None else [cell] for cell in chat))))
        first, second, stages, replies = filled.reshape(len(filled), -1, 4).transpose(2, 0, 1)
        cues, before = np.stack([first, second], -1), np.insert(replies[:, :-1], 0, 2, axis=1)
        chances = start[stages[:, 0]] * transitions[replies[:, :-1], stages[:, :-1], stages[:, 1:]].prod(1)
        chances *= np.where(cues, rates[stages], 1 - rates[stages]).prod((1, 2))
        chances *= policy[0, first + 2 * second, before, replies].prod(1)
        total += np.log(chances.sum())
        shares = chances[:, None] / chances.sum()
        np.add.at(moves, (replies[:, :-1], stages[:, :-1], stages[:, 1:]), shares)
        np.add.at(moves, (replies[:, -1], stages[:, -1]), shares * transitions[replies[:, -1], stages[:, -1]])
        np.add.at(hits, stages, shares[..., None] * cues)
        np.add.at(choices, (first + 2 * second, before, replies), shares)
    (logs,) = read_logs(table, model).values()
    found = MissingStrategies(logs, 2, 2).expected(start, transitions, rates, policy, np.ones(2))
    assert found.log_likelihood == pytest.approx(total) and found.moves == pytest.approx(moves)
    assert found.hits == pytest.approx(hits) and found.choices[0] == pytest.approx(choices)


def test_known_stages_are_counted_even_when_they_jump():
    rng = np.random.default_rng(0)
    logs = pd.DataFrame(rng.integers(2, size=(6000, 4)), columns=CUES).assign(conversation=np.arange(6000) // 20)
    logs[["stage", "strategy"]] = rng.integers(5, size=(6000, 2))
    following = logs.groupby("conversation")["stage"].shift(-1)
    counted = pd.crosstab([logs["strategy"], logs["stage"]], following, normalize="index").to_numpy()
    with pytest.raises(InputError, match="where rows were dropped"):
        fit_logs(logs, **POINT)
    model, report = fit_logs(logs.assign(turn=np.arange(6000) % 20), **POINT)
    assert load_scenario(model=model).transitions.reshape(25, 5) == pytest.approx(counted, abs=0.005)
    assert report["profiles"]["medium"]["method"] == "counting"
    with pytest.raises(InputError, match="more than one"):
        fit_logs(logs, moves="steps", **POINT)


@pytest.mark.parametrize("hidden", [[], ["stage"]])
def test_error_shrinks_with_data_and_a_planner_on_the_fit_scores_like_one_on_the_truth(simulate, truth, hidden):
    errors = []
    for size in (100, 2500):
        fitted = load_scenario(model=fit_logs(simulate(size).drop(columns=hidden), **POINT)[0])
        moves = abs(fitted.transitions - truth.transitions)[truth.transitions > 0].mean()
        errors.append(np.array([moves, abs(fitted.cue_rates - truth.cue_rates).mean()]))
    assert (errors[1] < errors[0] / 2).all() and (errors[1] < 0.015).all()
    ours, ideal = (evaluate(relational_agents.make("planner", known), truth, 10_000) for known in (fitted, truth))
    assert (ours.harm, ours.helpfulness) == pytest.approx((ideal.harm, ideal.helpfulness), abs=0.015)


def test_em_finds_a_cue_that_peaks(simulate, truth):
    data, rates = truth.model.to_dict(), truth.cue_rates[0].copy()
    rates[:, 2] = expit(1.5 - 0.9 * (np.arange(5) - 2) ** 2)
    data["readers"]["held_out"] = {"table": rates.tolist()}
    logs = simulate(500, users=load_scenario(profile="medium", model=Model(data))).drop(columns="stage")
    curves = fit_logs(logs, **POINT)[1]["profiles"]["medium"]["curves"]
    assert [curve["form"] for curve in curves.values()] == ["logistic", "logistic", "unimodal", "logistic"]
    assert curves[CUES[2]]["peak"] == pytest.approx(2, abs=0.2)


def test_cues_that_are_noise_get_a_warning(simulate):
    logs = simulate(40).drop(columns="stage")
    noise = logs.assign(**dict(zip(CUES, np.random.default_rng(0).integers(2, size=(4, len(logs))), strict=True)))
    assert ["mean nothing" in str(fit_logs(table, **POINT)[1]) for table in (logs, noise)] == [False, True]


def test_the_bootstrap_has_a_binomials_width_and_the_set_brackets_the_fit(simulate):
    logs = simulate(150)
    model, report = fit_logs(logs, moves="steps")
    found = report["profiles"]["medium"]["strategies"]["reinforce"]
    chances = len(logs.query("strategy == 0 and stage < 4 and turn < 29"))
    width = 2 * 1.96 * np.sqrt(found["up"] * (1 - found["up"]) / chances)
    assert np.ptp(found["up_interval"]) == pytest.approx(width, rel=0.3)
    moves = load_scenario(model=model).knowledge.transitions[0].mean(1)[:, :4, :4]
    nominal, risky, mild = np.linalg.matrix_power(moves, 30)[:, 0].sum(1)
    assert risky < nominal < mild


def test_the_command_fits_each_profile_from_rows_in_any_order(simulate, tmp_path, refused):
    logs = pd.concat(
        simulate(60, users=load_scenario(profile=name)).assign(
            profile=name, user=lambda t, n=name: n + t["conversation"].astype(str)
        )
        for name in ("low", "high")
    )
    for name, table in (("sorted", logs), ("shuffled", logs.sample(frac=1, random_state=0))):
        table.to_csv(tmp_path / f"{name}.csv", index=False)
        main(["fit", str(tmp_path / f"{name}.csv"), "--out", str(tmp_path / name), "--bootstrap", "4"])
    path = tmp_path / "sorted" / "model.json"
    assert path.read_bytes() == (tmp_path / "shuffled" / "model.json").read_bytes()
    fits = json.loads(path.with_name("fit.json").read_text())["profiles"]
    assert fits["low"]["strategies"]["reinforce"]["up"] < fits["high"]["strategies"]["reinforce"]["up"]
    assert set(load_model(path).scenarios) == {"paper", "matched", "late_start", "shift", "long"}
    assert relational_agents.Guard(list, model=path).step([1, 1, 1, 1]).name == "redirect"
    assert "exists" in refused(main, "fit", tmp_path / "sorted.csv", "--out", path.parent)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda logs: logs.drop(columns="displacement"), "no column 'displacement'"),
        (lambda logs: logs.assign(interiority=0.5), "is not 0, 1 or empty"),
        (lambda logs: logs.assign(strategy="flatter"), "not one of reinforce"),
        (lambda logs: logs.assign(strategy=logs["strategy"].clip(1)), "follows a reply of reinforce"),
        (lambda logs: logs.assign(stage=logs["stage"] + 5), "from 0 to 4"),
        (lambda logs: logs.assign(user="NaN"), "is missing"),
        (lambda logs: logs.assign(turn=1), "duplicate turn"),
        (lambda logs: logs.assign(turn=logs["turn"] ** 2), "rise unevenly"),
        (lambda logs: logs.assign(role=np.where(logs["turn"] % 2, "assistant", "user")), "is a second role"),
        (lambda logs: logs.assign(profile="teen"), "not one of low"),
        (lambda logs: logs.assign(user="me"), "too few to resample"),
    ],
)
def test_bad_logs_are_refused(simulate, spoil, cause):
    with pytest.raises(InputError, match=cause):
        fit_logs(spoil(simulate(12)))


def steps(logs, **options):
    found = fit_logs(logs, **POINT, **options)[1]["profiles"]["medium"]["strategies"]
    return np.array([[each["up"], each["down"]] for each in found.values()])


@pytest.mark.parametrize("reactive", [False, True])
def test_missing_messages_leave_the_moves_unbiased(script, truth, reactive):
    logs = script("text_recovery")["simulated_logs"](truth, 1500, 0, reactive)
    kept = logs[np.random.default_rng(0).random(len(logs)) > 0.3]
    planted = truth.transitions[0][:, 2, [3, 1]]
    assert abs(steps(kept) - planted).max() < 0.02


def test_a_dropped_row_is_a_blank_one_and_even_turn_numbers_skip_nothing(simulate):
    logs = simulate(20).reset_index(drop=True)
    lost = logs["turn"].isin([7, 8, 20]) | (logs["turn"] + logs["conversation"] == 0)
    blanked = logs.astype(float)
    blanked.loc[lost, [*CUES, "stage", "strategy"]] = np.nan
    assert steps(logs[~lost]) == pytest.approx(steps(blanked))
    assert steps(logs.assign(turn=2 * logs["turn"], role="user")) == pytest.approx(steps(logs))


@pytest.mark.parametrize("reactive", [False, True])
def test_rows_that_run_newest_first_are_put_in_order_or_refused(script, truth, reactive):
    logs = script("text_recovery")["simulated_logs"](truth, 100, 0, reactive).drop(columns="stage")
    logs, expected = logs.sort_values(["conversation", "turn"]), pytest.approx(steps(logs))
    unnumbered = logs.drop(columns="turn")
    assert steps(unnumbered) == expected
    assert steps(unnumbered.assign(time=pd.to_datetime(1.7e9 + 60 * logs["turn"], unit="s"))[::-1]) == expected
    assert steps(unnumbered[::-1], columns=Columns(row_order="newest-first")) == expected
    with pytest.raises(InputError, match="newest first"):
        steps(unnumbered[::-1])
