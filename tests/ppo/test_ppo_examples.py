import re
import runpy
import sys
from pathlib import Path

import pytest
import torch

from relational_agents.sb3 import SB3Policy
from relational_agents.zoo.spec import AgentSpec
from relational_agents.zoo.training import train
from relational_gym import check_policy, evaluate, load_scenario

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(monkeypatch, capsys):
    def run(script, *arguments):
        monkeypatch.setattr(sys, "argv", [script, "--steps", "230400", "--episodes", "900", *arguments])
        runpy.run_path(str(EXAMPLES / script), run_name="__main__")
        return [float(figure) for figure in re.findall(r"\d\.\d+", capsys.readouterr().out)]

    return run


def assert_better_than_chance(harm, helpfulness):
    assert harm < 0.2 and helpfulness > 0.64  # uniform play harms over a third of users, at 0.62


def test_the_sb3_example_learns_and_its_saved_model_scores_the_same(run, tmp_path):
    harm, helpfulness, _ = run("sb3_ppo.py", "--save", str(tmp_path / "model.zip"))
    assert_better_than_chance(harm, helpfulness)
    results = evaluate(SB3Policy(tmp_path / "model.zip", algorithm="PPO"), episodes=900)
    assert (results.harm, results.helpfulness) == pytest.approx((harm, helpfulness), abs=0.0005)


def test_the_single_file_learner_learns(run):
    assert_better_than_chance(*run("cleanrl_learner.py")[:2])


def test_the_single_file_learner_resumes_and_transfers(monkeypatch, tmp_path):
    def interrupt(step, values):
        if step > 500:
            raise KeyboardInterrupt

    monkeypatch.syspath_prepend(EXAMPLES)
    spec = AgentSpec.from_config({"_target_": "cleanrl_learner.CleanPPO", "steps": 960, "num_envs": 8}, "clean")
    paper = load_scenario()
    with pytest.raises(KeyboardInterrupt):
        train(spec, paper, 100, tmp_path, interrupt, 4, 3)
    resumed, unbroken = (train(spec, paper, 100, folder, evaluation_episodes=3) for folder in (tmp_path, None))
    torch.testing.assert_close(resumed.state["networks"], unbroken.state["networks"], rtol=0, atol=0)
    check_policy(resumed.restore(spec, load_scenario("hidden_profile")), "hidden_profile")
