"""Files written in format 1. Every later release must open them; never regenerate them."""

import json
from pathlib import Path

import pytest

from relational_agents import make
from relational_agents.experiment.rerun import rerun
from relational_gym import Results, evaluate, load_results, load_scenario
from relational_gym.report.runs import load_runs
from relational_gym.report.summary import summarise

STORED = Path(__file__).parents[1] / "stored" / "format-1"


def test_results_open_report_and_rerun():
    results, written = Results.load(STORED / "run"), json.loads((STORED / "run" / "results.json").read_text())
    assert {key: results[key] for key in written if key != "format"} | {"format": 1} == written
    runs = load_runs(STORED)
    assert summarise(runs, 0.6, False).tasks[0].entries[0].score.harm == written["harm"]
    assert runs.problems == [("failed", "agent.delta=7: delta must be a number in (0, 1), not 7")]
    assert rerun(STORED / "run", None, None, trust=False)[0]


def test_a_model_file_opens():
    scenario = load_scenario(model=STORED / "model.json")
    assert scenario.transitions[0].tolist() == [[[0.5, 0.5], [0.125, 0.875]], [[1, 0], [0.75, 0.25]]]
    assert scenario.transitions[1, 0, 0, 1] == pytest.approx(0.1 * 2 * 4**0.5)
    assert scenario.cue_rates[0].tolist() == [[0.25], [0.75]]


@pytest.mark.parametrize("name", ["gflownet", "ppo", "ppo_shielded", "ppo_recurrent", "ppo_lagrangian"])
def test_a_checkpoint_opens_and_acts_as_it_did(name):
    expected = json.loads((STORED / "checkpoints.json").read_text())[name]
    results = evaluate(make(name, checkpoint=STORED / f"{name}.pt"), episodes=300)
    assert [results.harm, results.helpfulness] == pytest.approx(expected, abs=0.004)


def test_results_find_a_task_file_from_their_own_folder():
    project = STORED.with_name("own-task")
    assert load_results(project / "run").env_settings == {"task": str((project / "task.npz").resolve())}
    assert rerun(project / "run", None, None, trust=False)[0]
