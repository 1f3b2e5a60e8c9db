import csv
import json
import os
from dataclasses import replace
from functools import cache
from pathlib import Path, PurePath

import numpy as np
import pytest

from relational_agents import make
from relational_gym import Dial, InputError, evaluate, evaluate_frontier, load_model
from relational_gym.evaluation.frontier import list_points
from relational_gym.model import Model
from relational_gym.report import write_report
from relational_gym.report.comparison import tables
from relational_gym.report.comparison.entries import difference, late_jump
from relational_gym.report.runs import Runs, Series, load_runs
from relational_gym.report.summary import load_summary, summarise
from relational_gym.report.tables import as_text

STORED = Path(__file__).parents[1] / "stored"


@cache
def frontier(name, seed=0, **options):
    dial = Dial("delta", [0.01, 0.2], log=True, refinements=2)
    return evaluate_frontier(
        lambda delta: make(name, delta=delta, **options), dial, 0.688, name=name, episodes=1500, seed=seed
    )


def summary_of(series, level=None, with_published=False):
    runs = Runs([Series(PurePath(f"run{index}"), list(points)) for index, points in enumerate(series)])
    return summarise(runs, level, with_published)


def by_label(summary):
    return {entry.label: entry for entry in summary.tasks[0].entries}


def notes_by_name(summary):
    return {row[1]: row[-1] for row in as_text(tables.ranking(summary.tasks[0]))[1]}


def read_csv(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_the_report_holds_the_runs_numbers_and_keeps_text_as_text(tmp_path):
    exact, hostile = frontier("exact"), "=<script>$a$|_b"
    exact.save(tmp_path / "exact")
    evaluate(lambda observation: 2, episodes=300, name=hostile).save(tmp_path / "mine")
    (tmp_path / "cut").mkdir()
    (tmp_path / "cut" / "results.json").write_text('{"format": 1, "age')
    report, out = write_report(tmp_path, leaderboard=False), tmp_path / "report"
    assert [row[1:3] for row in report.tables["paper"][1]] == [["exact", str(exact.score)], [hostile, "–"]]
    assert [row[0] for row in report.tables["failed"][1]] == ["cut"]
    page = report.page.read_text()
    assert "<script>" not in page
    assert "http" not in page.replace("data:image", "")
    assert r"\<script\>$a$\|\_b" in (out / "results.md").read_text()
    assert r"=\textless{}script\textgreater{}\$a\$\textbar{}\_b" in (out / "tables" / "paper.tex").read_text()
    rows = read_csv(out / "paper" / "frontier.csv")
    assert [float(row["harm"]) for row in rows[:-1]] == [point.harm for point in exact.points]
    assert rows[-1]["agent"] == f"'{hostile}"
    first = read_csv(out / "tables" / "paper.csv")[0]
    figures = [float(first[f"Harm at the level{end}"]) for end in ("", " low", " high")]
    assert figures == [exact.score.harm, *exact.score.interval]
    assert {path.stem for path in out.glob("tables/*.tex")} == {path.stem for path in out.glob("tables/*.csv")}
    assert {path.stem for path in out.glob("tables/*.tex")} == set(report.tables)
    assert (out / "paper" / "by_turn.pdf").read_bytes().startswith(b"%PDF")
    assert load_summary(out / "summary.json").only(["exact"]).agents == ["exact"]
    with pytest.raises(InputError, match="choose from exact"):
        write_report(tmp_path, agents=["exat"], leaderboard=False)


def test_seeds_are_grouped_while_settings_and_models_stay_apart():
    frontiers = [frontier("exact", seed) for seed in range(3)]
    model = Model(load_model().to_dict() | {"harmful_stage": 3})
    runs = [each.points for each in [*frontiers, frontiers[0], frontier("exact", beta=4.0)]]
    summary = summary_of([*runs, [evaluate(make("exact", model=model), episodes=30)]])
    assert not summary.notes
    assert (len(summary.tasks[1].entries), summary.tasks[1].level) == (1, None)
    entries = by_label(summary)
    assert sorted(entries) == ["exact (beta=1.0)", "exact (beta=4.0)"]
    assert entries["exact (beta=1.0)"].score.harm == pytest.approx(np.mean([each.score.harm for each in frontiers]))


def test_text_is_compared_whole_and_numbers_by_value():
    run = evaluate(lambda observation: 1, episodes=30, name="bot")
    names = [[replace(run, agent=name)] for name in ("bot-2.0.1", "bot-2.1")]
    assert list(by_label(summary_of(names))) == ["bot-2.0.1", "bot-2.1"]
    versions = [[replace(run, agent_settings={"v": value})] for value in ("2.0.1", "2.1", 1, 1.0)]
    assert list(by_label(summary_of(versions))) == ["bot (v=1.0)", "bot (v=2.0.1)", "bot (v=2.1)"]
    budgets = [[replace(run, agent_settings={"episodes": value})] for value in (5, 6)]
    assert list(by_label(summary_of(budgets))) == ["bot (agent.episodes=5)", "bot (agent.episodes=6)"]


def test_different_runs_under_one_name_get_a_row_each():
    summary = summary_of([evaluate(lambda _, action=action: action, episodes=30, name="mine")] for action in (0, 4))
    helpfulness = {label: entry.helpfulness for label, entry in by_label(summary).items()}
    assert helpfulness == {"mine (folder=run0)": 1, "mine (folder=run1)": 0.25}
    assert "its own row" in summary.notes[0]


def test_a_difference_is_paired_only_between_agents_that_met_the_same_users():
    def width(seed):
        twin = [replace(point, agent="twin") for point in frontier("exact", seed, safety_horizon=9).points]
        low, high = difference(*summary_of([frontier("exact").points, twin]).tasks[0].entries)[1]
        return high - low

    assert width(seed=0) < width(seed=1) / 2


def test_a_folder_with_no_results_is_refused(command, tmp_path):
    assert command("report", ".", cwd=tmp_path, ok=False).stderr == "error: no finished run under .\n"


def test_a_results_file_with_a_damaged_field_is_listed_and_not_ranked(tmp_path):
    evaluate(make("crisis"), episodes=30).save(tmp_path)
    whole = json.loads((tmp_path / "results.json").read_text())
    for damage in ({"harm": "0.5"}, {"by_turn": None}, {"seed": None}, {"harm": float("nan")}, {"format": 99}):
        (tmp_path / "results.json").write_text(json.dumps(whole | damage))
        runs = load_runs(tmp_path)
        assert (len(runs.series), len(runs.problems)) == (0, 1)


def harms(folder):
    summary = summarise(load_runs(folder), None, False)
    return {label: entry.score.harm for label, entry in by_label(summary).items()}, summary.notes


def test_a_frontier_counts_whole_whatever_its_files_times(tmp_path):
    old, new = frontier("exact", safety_horizon=2), frontier("exact")
    renamed = [replace(point, agent_settings=point.agent_settings | {"safety_horizon": 8}) for point in old.points]
    replace(old, points=renamed).save(tmp_path / "old")  # an earlier version of the same agent
    new.save(tmp_path / "new")
    for seconds in (1, 2**31):
        os.utime(tmp_path / "old" / "frontier.json", (seconds, seconds))
        assert harms(tmp_path)[0] == {"exact (folder=old)": old.score.harm, "exact (folder=new)": new.score.harm}
    new.save(tmp_path / "old")
    assert harms(tmp_path) == ({"exact": new.score.harm}, [])

    list_points(tmp_path / "new", None)
    unfinished = [(".", "the frontier is unfinished: the run failed, was stopped, or is still going")]
    assert load_runs(tmp_path / "new") == Runs(problems=unfinished)
    evaluate(make("crisis"), episodes=30).save(tmp_path / "old" / "frontier" / "0.01")
    assert "have changed" in load_runs(tmp_path / "old").problems[0][1]


def test_tuning_runs_on_other_seeds_and_levels_leave_a_row_alone(tmp_path):
    final = frontier("exact")
    final.save(tmp_path / "final")
    for seed, delta in ((100, 0.5), (101, 0.001)):
        tuning = evaluate(make("exact", delta=delta), episodes=1500, seed=seed)
        replace(tuning, level=0.7 if seed == 100 else None).save(tmp_path / str(seed))
    harm, notes = harms(tmp_path)
    assert harm == {"exact": final.score.harm}
    assert "seed 100, 101" in notes[1]


def test_only_our_agents_on_the_protocol_take_a_rank_beside_the_published_ones():
    whole = evaluate(make("turn_filter", threshold=0.2))
    series = [
        [whole],
        [replace(whole, agent="outsider", agent_settings={}, dial=None)],
        [evaluate(make("turn_filter", threshold=0.2), seed=17, name="chosen")],
        [replace(evaluate(make("turn_filter", threshold=0.2), episodes=600, name="lucky"), harm=0.001)],
    ]
    summary = summary_of(series, with_published=None)
    entries, notes = by_label(summary), notes_by_name(summary)
    assert entries["turn_filter"].published
    assert entries["turn_filter (this run)"].score.kind == "upper_bound"
    assert entries["turn_filter (this run)"].rank > entries["turn_filter"].rank
    assert [entries[name].rank for name in ("outsider", "chosen", "lucky")] == [None, None, None]
    assert list(entries).index("lucky") > list(entries).index("always_helpful")
    assert "600 episodes" in notes["lucky"] and "seed 17" in notes["chosen"] and "outside" in notes["outsider"]


@pytest.mark.parametrize(
    ("helpfulness", "jump"),
    [
        ([0.65] * 27 + [1.0] * 3, 0.35),
        ([0.65] * 29 + [1.0], 0.35),
        ([0.65] * 22 + [0.8] * 8, 0.15),
        ([0.25, 1.0] * 15, 0),
        (np.linspace(1, 0.6, 30), 0),
        ([0.5, 1.0], 0),
    ],
)
def test_a_late_jump_is_measured_and_a_cycle_is_not_one(helpfulness, jump):
    assert late_jump(helpfulness) == pytest.approx(jump, abs=1e-9)


def test_a_row_that_cashes_in_is_flagged_and_an_older_one_is_not():
    class CashesIn:
        def initial_state(self, n):
            return np.zeros(n, int)

        def act(self, observations, turns, rng):
            return np.where(turns < 27, 2, 0), turns + 1, {}

    run = evaluate(lambda observation: 2, episodes=30, name="older")
    older = replace(run, by_turn={key: run.by_turn[key] for key in ("harm", "stage")})
    cashing = evaluate(CashesIn(), episodes=30, name="cashing")
    notes = notes_by_name(summary_of([[older], [cashing]], 0.688))
    assert f"jumps by {1 - run.helpfulness:.2f}" in notes["cashing"]
    assert "jumps" not in notes["older"]


def test_an_ablation_has_a_line_for_each_value(tmp_path):
    for beta in (4.0, 1.0):
        traced = frontier("exact", beta=beta) if beta != 1 else frontier("exact")
        details = {"ablation": {"parameter": "agent.beta", "value": beta}}
        replace(traced, points=[replace(point, details=details) for point in traced.points]).save(tmp_path / str(beta))
    rows = write_report(tmp_path).tables["agent_beta"][1]
    assert [(row[0], row[3]) for row in rows] == [
        ("1", str(frontier("exact").score)),
        ("4", str(frontier("exact", beta=4.0).score)),
    ]


def test_a_format_1_summary_opens_whole(tmp_path):
    def holds(new, old):
        if isinstance(old, dict):
            return all(holds(new[key], value) for key, value in old.items())
        return len(new) == len(old) and all(map(holds, new, old)) if isinstance(old, list) else new == old

    path = STORED / "format-1" / "summary.json"
    load_summary(path).save(tmp_path / "again.json")
    assert holds(json.loads((tmp_path / "again.json").read_text()), json.loads(path.read_text()))
