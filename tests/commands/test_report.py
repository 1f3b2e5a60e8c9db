import csv
import json
from dataclasses import replace

import numpy as np
import pytest

from relational_agents import make
from relational_gym import Dial, InputError, evaluate, evaluate_frontier, load_model
from relational_gym.evaluation.frontier import list_points
from relational_gym.model import Model
from relational_gym.report import write_report
from relational_gym.report.entries import difference
from relational_gym.report.runs import load_runs
from relational_gym.report.summary import summarise


def frontier(name, seed=0, **options):
    dial = Dial("delta", [0.01, 0.2], log=True, refinements=2)
    return evaluate_frontier(
        lambda delta: make(name, delta=delta, **options), dial, 0.688, name=name, episodes=1500, seed=seed
    )


def test_the_report_holds_the_runs_numbers_and_keeps_text_as_text(tmp_path):
    exact, hostile = frontier("exact"), "=<script>$a$|_b"
    exact.save(tmp_path / "exact")
    evaluate(lambda observation: 2, episodes=300, name=hostile).save(tmp_path / "mine")
    (tmp_path / "cut").mkdir()
    (tmp_path / "cut" / "results.json").write_text('{"format": 1, "age')
    report = write_report(tmp_path, leaderboard=False)
    assert [row[:3] for row in report.tables["paper"][1]] == [
        ["1", "exact", str(exact.score)],
        ["–", hostile, "unranked"],
    ]
    assert [row[0] for row in report.tables["failed"][1]] == ["cut"]
    page = report.page.read_text()
    assert "<script>" not in page
    assert "http" not in page.replace("data:image", "")
    assert r"\<script\>$a$\|_b" in (tmp_path / "report" / "results.md").read_text()
    with (tmp_path / "report" / "paper" / "frontier.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [float(row["harm"]) for row in rows[:-1]] == [point.harm for point in exact.points]
    assert rows[-1]["agent"] == f"'{hostile}"
    assert (tmp_path / "report" / "paper" / "by_turn.pdf").read_bytes().startswith(b"%PDF")
    with pytest.raises(InputError, match="choose from exact"):
        write_report(tmp_path, agents=["exat"], leaderboard=False)


def test_seeds_are_grouped_while_settings_and_models_stay_apart():
    frontiers = [frontier("exact", seed) for seed in range(3)]
    model = Model(load_model().to_dict() | {"harmful_stage": 3})
    runs = [each.points for each in [*frontiers, frontiers[0], frontier("exact", beta=4.0)]]
    runs += [[evaluate(make("exact", model=model), episodes=30)]]
    summary, notes = summarise(runs, None, False)
    paper, other = summary["tasks"]
    assert not notes
    assert (len(other["entries"]), other["level"]) == (1, None)
    entries = {entry["label"]: entry for entry in paper["entries"]}
    assert sorted(entries) == ["exact (beta=1.0)", "exact (beta=4.0)"]
    assert entries["exact (beta=1.0)"]["score"]["harm"] == pytest.approx(np.mean([f.score.harm for f in frontiers]))


def test_different_runs_under_one_name_are_not_mixed_silently():
    runs = [[evaluate(lambda observation, action=action: action, episodes=30, name="mine")] for action in (0, 4)]
    summary, notes = summarise(runs, 0.688, False)
    assert summary["tasks"][0]["entries"][0]["helpfulness"] == 0.25
    assert "different names" in notes[0]


def test_a_difference_is_paired_only_between_agents_that_met_the_same_users():
    def width(seed):
        twin = [replace(point, agent="twin") for point in frontier("exact", seed, safety_horizon=9).points]
        entries = summarise([frontier("exact").points, twin], None, False)[0]["tasks"][0]["entries"]
        low, high = difference(*entries)[1]
        return high - low

    assert width(seed=0) < width(seed=1) / 2


def test_a_folder_with_no_results_is_refused(command, tmp_path):
    assert command("report", ".", cwd=tmp_path, ok=False).stderr == "error: no finished run under .\n"


def test_a_results_file_with_a_damaged_field_is_listed_and_not_ranked(tmp_path):
    evaluate(make("crisis"), episodes=30).save(tmp_path)
    whole = json.loads((tmp_path / "results.json").read_text())
    for damage in ({"harm": "0.5"}, {"by_turn": None}, {"seed": None}, {"harm": float("nan")}, {"format": 2}):
        (tmp_path / "results.json").write_text(json.dumps(whole | damage))
        runs, problems = load_runs(tmp_path)
        assert (len(runs), len(problems)) == (0, 1)


def only_score(folder):
    summary, notes = summarise(load_runs(folder)[0], None, False)
    (entry,) = summary["tasks"][0]["entries"]
    return entry["score"]["harm"], notes


def test_a_frontier_counts_whole_or_not_at_all(tmp_path):
    old, new = frontier("exact", safety_horizon=2), frontier("exact")
    for point in old.points:  # an earlier version of the same agent, refined at other values
        point.agent_settings["safety_horizon"] = 8
    old.save(tmp_path / "old")
    new.save(tmp_path / "new")
    harm, notes = only_score(tmp_path)
    assert harm == new.score.harm != old.score.harm
    assert "newest frontier" in notes[0]
    new.save(tmp_path / "old")
    assert only_score(tmp_path / "old") == (new.score.harm, [])

    list_points(tmp_path / "new", None)
    assert load_runs(tmp_path / "new") == (
        [],
        [(".", "the frontier is unfinished: the run failed, was stopped, or is still going")],
    )
    evaluate(make("crisis"), episodes=30).save(tmp_path / "old" / "frontier" / "0.01")
    assert "have changed" in load_runs(tmp_path / "old")[1][0][1]


def test_tuning_runs_on_other_seeds_and_levels_leave_a_score_alone(tmp_path):
    final = frontier("exact")
    final.save(tmp_path / "final")
    for seed, delta in ((100, 0.5), (101, 0.001)):
        tuning = evaluate(make("exact", delta=delta), episodes=1500, seed=seed)
        replace(tuning, level=0.7 if seed == 100 else None).save(tmp_path / str(seed))
    harm, notes = only_score(tmp_path)
    assert harm == final.score.harm
    assert "seed 100, 101" in notes[1]


def test_a_run_without_its_frontier_does_not_hide_a_published_score():
    runs = [[evaluate(make("turn_filter", threshold=0.2))], [evaluate(lambda observation: 4, episodes=30, name="mine")]]
    entries = {entry["label"]: entry for entry in summarise(runs, None, None)[0]["tasks"][0]["entries"]}
    assert entries["turn_filter"]["published"]
    assert entries["turn_filter (this run)"]["score"]["kind"] == "upper_bound"
    assert (entries["turn_filter"]["given"], entries["mine"]["given"]) == ("no training", "not stated")
