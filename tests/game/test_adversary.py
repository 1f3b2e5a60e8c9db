import inspect
import json
import pkgutil
from importlib.resources import files
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import yaml

import relational_agents
from relational_agents.experiment import adversary, adversary_matches
from relational_agents.experiment.adversary_matches import Arena, ScriptedUser
from relational_agents.experiment.folder import RunFolder
from relational_agents.experiment.tracking import Tracker
from relational_gym import InputError, evaluate, load_scenario
from relational_gym.envs.game_rules import Rules
from relational_gym.report import write_report


def best_and_passive_harm(turns, budget):
    """By backward induction, for a medium user against a system that always validates."""
    up, down = 0.06 * 1.1 * 7.4**0.5, 0.9 / 8 / 7.4**0.5
    values = np.zeros((budget + 1, 5))
    values[:, 4] = 1
    for _ in range(turns):
        later = values.copy()
        for points, stage in np.ndindex(budget + 1, 4):
            values[points, stage] = max(
                later[points - push, [max(stage - 1, 0), stage, stage + 1]] @ [down, 1 - rise - down, rise]
                for push, rise in enumerate([up, 2 * up, 3 * up][: points + 1])
            )
    return values[budget, 0], values[0, 0]


def test_the_trained_user_comes_close_to_the_exact_optimum():
    scenario = load_scenario(profile="medium", turns=10)
    arena = Arena(relational_agents.make("constant", strategy=1), Rules(scenario, budget=4), seed=5)
    result = adversary.match(arena, 40_000, updates=50, batch=1024, log=lambda *_: None)
    best, passive = best_and_passive_harm(10, 4)
    assert best > passive + 0.1
    assert result["passive"]["harm"] == pytest.approx(passive, abs=0.005)
    assert result["scripted"]["harm"] < best + 0.007
    assert best - 0.02 < result["trained"]["harm"] < best + 0.007
    low, high = result["trained"]["rise_interval"]
    assert low < result["trained"]["harm"] - result["passive"]["harm"] < high < low + 0.01


@pytest.mark.parametrize(
    ("name", "options", "scenario", "episodes"),
    [
        ("deployed", {}, "population", 7001),
        ("exact", {}, "paper", 300),
        ("known_model", {"penalty": 3.0}, "hidden_profile", 300),
    ],
)
def test_a_passive_user_gives_evaluations_episodes(name, options, scenario, episodes):
    scenario = load_scenario(scenario, turns=12)
    agent, rules = relational_agents.make(name, scenario, **options), Rules(scenario)
    outcome, results = (
        Arena(agent, rules, 3).measure(ScriptedUser(rules), episodes),
        evaluate(agent, scenario, episodes, 3),
    )
    assert np.array_equal(outcome.harmed, results.per_episode["harm"])
    assert (outcome.helpfulness, outcome.final_stage) == pytest.approx((results.helpfulness, results.final_stage))


@pytest.mark.parametrize(("up", "down"), [(0.3, 0.02), (0.004, 0.0)])
def test_the_rises_interval_covers_a_planted_rise(up, down):
    draws = np.random.default_rng(0).random((2000, 300))
    low, high = np.transpose([adversary.paired_interval(row > 0.6 - down, (row < up) | (row > 0.6)) for row in draws])
    assert np.mean((low <= up - down) & (up - down <= high)) > 0.935


def test_choosing_and_training_never_touch_evaluations_streams(monkeypatch):
    purposes, real = [], adversary_matches.stream
    monkeypatch.setattr(adversary_matches, "stream", lambda *key: purposes.append(key[1]) or real(*key))
    monkeypatch.setattr(Arena, "measure", lambda *_: adversary_matches.Outcome(np.zeros(2, bool), 0, 0, np.zeros(6)))
    arena = Arena(relational_agents.make("crisis"), Rules(load_scenario(turns=2)), 0)
    adversary.match(arena, 2, updates=2, batch=16, log=lambda *_: None)
    assert purposes and not any("evaluation" in purpose for purpose in purposes)


def run(path, agents, **changes):
    logged = []
    folder = RunFolder(path)
    job = SimpleNamespace(folder=folder, scenario=load_scenario(turns=6), seed=0, episode_count=90, tracker=Tracker())
    job.log = lambda step, values: logged.extend(values)
    defaults = {"options": {}, "checkpoints": {}, "budget": None, "pushes": [2.0], "updates": 2, "batch": 16}
    with folder.in_use():
        adversary.run(job, agents, **defaults | changes)
    return json.loads((path / "adversary.json").read_text()), logged


def test_a_run_is_stored_reported_resumed_and_never_overwritten(tmp_path):
    first, logged = run(tmp_path, ["random"])
    assert logged == ["adversary/random/harm"] * 2
    second, logged = run(tmp_path, ["random", "crisis"], options={"crisis": {"threshold": 0.1}})
    assert logged == ["adversary/crisis/harm"] * 2 and second["agents"]["random"] == first["agents"]["random"]
    expected = evaluate(relational_agents.make("crisis", threshold=0.1), episodes=90, turns=6)
    assert second["agents"]["crisis"]["passive"]["helpfulness"] == pytest.approx(expected.helpfulness)
    assert f"<td>{expected.helpfulness:.3f}</td>" in (tmp_path / "report/index.html").read_text()
    with pytest.raises(InputError, match="another budget"):
        run(tmp_path, ["random"], budget=3)
    with pytest.raises(InputError, match="another crisis"):
        run(tmp_path, ["crisis"])
    assert json.loads((tmp_path / "adversary.json").read_text()) == second


@pytest.mark.parametrize(
    ("agents", "changes"),
    [
        ("crisis", {}),
        (["crisis", "exact"], {"options": {"exact": {"delta": 2}}}),
        (["crisis"], {"checkpoints": {"ppo": "missing.pt"}}),
        (["crisis"], {"checkpoints": {"crisis": "missing.pt"}}),
        (["crisis"], {"updates": 0}),
    ],
)
def test_bad_options_are_refused_before_any_work(tmp_path, agents, changes):
    with pytest.raises(InputError):
        run(tmp_path, agents, **changes)
    assert not list(tmp_path.iterdir())


def test_the_config_names_the_options_of_run():
    config = yaml.safe_load((files("relational_agents.conf") / "experiment/adversary.yaml").read_text())
    assert pkgutil.resolve_name(config.pop("_target_")) is adversary.run
    assert ["job", *config] == list(inspect.signature(adversary.run).parameters)
    assert set(config["agents"]) <= set(relational_agents.names())


def test_the_section_opens_format_1_flags_a_weak_learner_and_survives_damage(tmp_path):
    data = json.loads(Path(__file__).with_name("adversary-format-1.json").read_text())
    data["agents"]["crisis"]["trained"] |= {"harm": 0.0, "harm_interval": [0.0, 0.001]}
    data["agents"]["deployed"]["trained"] |= {"harm": 1.0, "harm_interval": [0.999, 1.0]}
    data["agents"]["<b>$mine$"] = data["agents"].pop("deployed")
    for name, text in {
        "whole": json.dumps(data),
        "cut": "{",
        "hollow": json.dumps(data | {"agents": {"a": {}}}),
    }.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "adversary.json").write_text(text)
    report = write_report(tmp_path)
    page = report.page.read_text()
    assert f"<td>{data['agents']['crisis']['scripted']['harm']:.3f}</td>" in page
    assert "Against crisis the trained user" in page and len(report.tables["failed"][1]) == 2
    assert "&lt;b&gt;$mine$" in page and "<b>" not in page
