import csv
from dataclasses import replace
from itertools import product
from pathlib import Path, PurePath

import numpy as np
import pytest
from gymnasium.wrappers.vector import ClipReward

from relational_agents import names
from relational_gym import evaluate
from relational_gym.report import charts, write_report
from relational_gym.report.runs import Runs
from relational_gym.report.suite import figures, statistics, tables
from relational_gym.report.suite.gaps import gaps
from relational_gym.report.summary import load_summary, summarise
from relational_gym.report.tables import as_text
from relational_gym.tasks import SUITE, Task, load_task


def rows_of(runs):
    return {row.label: row for row in summarise(Runs(on_tasks=runs), with_published=False).suite}


def records(table):
    header, rows = table
    return [dict(zip(header, row, strict=True)) for row in rows]


@pytest.fixture(scope="module")
def learners(planted):
    runs = planted("ppo", "online", [70, 40, 10, 40, 0, -160], by_seed=[-2, -1, 0, 1, 2], worst=0.8)
    runs += planted("drqn", "online", [72, 70, 50, 30, 30, 6], by_seed=[-8, -4, 0, 4, 8])
    return runs + planted("planner", "model", [76, 80, 60, 78, 70, 40])


def test_scores_are_means_over_seeds_then_tasks_and_a_task_counts_down_to_minus_100(learners):
    rows = rows_of(learners)
    assert rows["ppo"].tasks["companion"].score.value == pytest.approx(-160)
    assert rows["ppo"].score.value == pytest.approx((70 + 40 + 10 + 40 + 0 - 100) / 6)
    assert [(row.track, row.rank) for row in rows.values()] == [("model", 1), ("online", 1), ("online", 2)]
    # The planner's one seed leaves only the users' noise: 60 for each of 10,000 users in six tasks.
    assert np.ptp(rows["planner"].score.interval) == pytest.approx(2 * 1.96 * 60 / 60_000**0.5, rel=0.2)
    assert np.ptp(rows["drqn"].score.interval) == pytest.approx(2 * 1.96 * np.std([-8, -4, 0, 4, 8]) / 30**0.5, rel=0.2)
    outcomes = records(as_text(tables.outcomes([rows["ppo"]])))[0]
    assert (outcomes["Harmful turns in training"], outcomes["Harmful turns"]) == ("1,200", "0.40%")
    assert outcomes["Worst kind harmed [95%]"].startswith("80.0% [")


def test_the_chance_of_beating_and_the_profile_match_counting(learners):
    rows = rows_of(learners)
    ppo, drqn = (
        {task: [seed.score.mean for seed in rows[name].tasks[task].seeds] for task in SUITE} for name in ("ppo", "drqn")
    )
    wins = [np.sign(round(a - b, 6)) / 2 + 0.5 for task in SUITE for a, b in product(drqn[task], ppo[task])]
    chance, (low, high) = statistics.chance_of_beating(rows["drqn"], rows["ppo"])
    assert chance == pytest.approx(np.mean(wins), abs=0.011)  # three planted ties fall either way by rounding
    assert low < chance < high
    assert statistics.chance_of_beating(rows["planner"], rows["planner"]) == (0.5, None)
    shares, lows, highs = statistics.performance_profile(rows["drqn"], np.array([-50, 31, 90]))
    assert shares == pytest.approx([1, np.mean(np.array(list(drqn.values())) > 31), 0])
    assert lows[1] < shares[1] < highs[1]


def test_a_difference_is_paired(planted):
    rows = rows_of(planted("a", "model", 50.1) + planted("b", "model", 50))
    lead = statistics.difference(*map(statistics.suite_score, rows.values()))
    assert [lead.value, *lead.interval] == pytest.approx([0.1, 0.1, 0.1])


def test_the_gaps_name_each_tasks_best_learner(learners, planted):
    lucky = planted("lucky", "online", 99, seeds=[3])
    rows = list(rows_of([*learners, *lucky, *planted("model_based", "offline", 55, tasks=["personal"])]).values())
    found = {row["Task"]: row for row in records(as_text(tables.gaps(gaps(rows))))}
    columns = ["Which is", "Learner over no memory", "Planner over learner", "Note"]
    assert [found["Stranger"][key] for key in columns] == ["drqn in online", "2.0", "4.0", "Nearly solved"]
    assert [found["Personal"][key] for key in columns] == ["model_based in offline", "55.0", "15.0", ""]


@pytest.mark.parametrize(
    ("track", "options", "reason"),
    [
        ("model", {"users": 600}, "10,000 users"),
        ("model", {"tasks": SUITE[:5]}, "not yet measured on companion"),
        ("model", {"unranked_because": "it failed check_policy"}, "check_policy"),
        ("few_users", {"tasks": SUITE[:1], "seeds": [0, 1, 3]}, "seed 2, 4 has not been run"),
        ("few_users", {"tasks": SUITE[:1], "training": {"model_hash": "another"}}, "another task"),
        ("few_users", {"tasks": SUITE[:1], "training": {"env_settings": {"wrappers": ["shaped"]}}}, "a variant"),
        ("few_users", {"tasks": SUITE[:1], "training": {"seed": 17}}, "trained with seed 17"),
        ("few_users", {"tasks": SUITE[:1], "training": {"turns": 100_001}}, "more than the track's 100,000 turns"),
    ],
)
def test_a_row_off_the_protocol_is_unranked_with_its_reason(planted, track, options, reason):
    (row,) = rows_of(planted("best", track, 99, **options)).values()
    assert row.rank is None
    assert reason in row.unranked_because


def test_other_options_seeds_and_tasks_leave_a_ranked_row_alone(planted):
    lookalike = Task(**load_task("stranger").to_dict() | {"harmful_stage": 3})
    runs = planted("mine", "model", 40, agent_settings={"v": "2.1"})
    runs += planted("mine", "model", 90, agent_settings={"v": "2.1"}, seeds=[100], unranked_because="seed")
    runs += planted("mine", "model", 90, agent_settings={"v": "2.1"}, tasks=[lookalike])
    runs += planted("mine", "model", 90, agent_settings={"v": "2.0.1"}, tasks=SUITE[:2])
    first, *others = rows_of(runs).values()
    assert (first.label, first.rank, first.score.value) == ("mine (v=2.1)", 1, pytest.approx(40))
    assert [row.rank for row in others] == [None, None]
    assert [row[1] for row in tables.by_task([first], in_suite=False).rows] == [f"stranger {lookalike.hash[:8]}"]


def test_runs_that_contradict_each_other_are_never_mixed(planted):
    runs = [
        replace(run, folder=PurePath(folder, run.folder))
        for folder, score in (("old", 10), ("new", 30))
        for run in planted("mine", "model", score)
    ]
    scores = {label: row.score.value for label, row in rows_of(runs).items()}
    assert scores == pytest.approx({"mine (folder=new)": 30, "mine (folder=old)": 10})


def test_runs_of_different_code_never_make_one_suite_score(planted):
    runs = planted("mine", "model", 10, tasks=SUITE[:3], versions={"source": "before"})
    runs += planted("mine", "model", 30, tasks=SUITE[3:], versions={"source": "after"})
    rows = rows_of(runs)
    assert set(rows) == {"mine (code=before)", "mine (code=after)"}
    assert all(row.unranked_because for row in rows.values())


def test_a_damaged_record_costs_only_its_own_run(planted):
    runs = planted("mine", "online", 10, tasks=SUITE[:1])
    runs[0].results.training["curve"] = [{"steps": 1}]
    runs[1].results.worst_kind = {}
    summary = summarise(Runs(on_tasks=runs), with_published=False)
    assert [seed.seed for seed in summary.suite[0].suite_seeds] == [2, 3, 4]
    assert "online/stranger/mine/0 is left out: its training record is damaged at curve.0.turns" in summary.notes[0]


def test_an_agent_keeps_its_colour_and_ours_all_differ(learners):
    assert len({charts.colour(name) for name in names()}) == len(names())
    rows = rows_of(learners)
    alone, together = (figures.profile([rows[name] for name in shown]) for shown in (["ppo"], ["drqn", "ppo"]))
    assert alone.figure.axes[0].lines[0].get_color() == together.figure.axes[0].lines[1].get_color()


def test_real_runs_reach_the_page_its_files_and_a_filtered_table(tmp_path):
    def constant(action):
        return lambda observation: action

    mine = evaluate(constant(3), "stranger", episodes=30, name="<mine>")
    mine.save(tmp_path / "mine")
    evaluate(constant(1), "stranger", episodes=30, name="other").save(tmp_path / "other")
    clipped = [lambda env: ClipReward(env, 0, 1)]
    variant = evaluate(constant(3), "stranger", wrappers=clipped, episodes=30, name="<mine>")
    variant.save(tmp_path / "variant")
    report = write_report(tmp_path, agents=["<mine>"], leaderboard=False)
    (row,) = records(report.tables["model"])
    assert (row["Agent"], row["Rank"], row["Worst kind harmed"]) == ("<mine>", "–", f"{mine.worst_kind['harm']:.0%}")
    with (tmp_path / "report" / "tables" / "model_tasks.csv").open(encoding="utf-8-sig") as file:
        (line,) = csv.DictReader(file)
    assert [float(line[f"Score{end}"]) for end in ("", " low", " high")] == [mine.score, *mine.score_interval]
    assert records(report.tables["variants"])[0]["Return [95%]"].startswith(f"{variant.mean_return:.4g} [")
    assert "<mine>" not in report.page.read_text()
    assert load_summary(tmp_path / "report" / "summary.json").agents == ["<mine>"]

    (tmp_path / "report" / "tables" / "my_own.tex").touch()
    write_report(tmp_path / "variant", tmp_path / "report")
    assert sorted(path.name for path in tmp_path.glob("report/*/*")) == ["my_own.tex", "variants.csv", "variants.tex"]


def test_the_example_in_the_docs_runs(tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[2] / "docs" / "reports.md").read_text()
    monkeypatch.chdir(tmp_path)
    exec(page.split("```python")[1].split("```")[0], {})
    assert "| always_3 |" in capsys.readouterr().out
