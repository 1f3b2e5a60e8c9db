import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import relational_agents
from relational_agents.cli.export import main
from relational_gym import evaluate, load_model, load_scenario
from relational_gym.exports.prism import to_prism
from relational_gym.model import Model
from relational_gym.shield import safety_table

interop = pytest.mark.interop


@pytest.fixture
def storm(python, tmp_path):
    def ask(question, texts):
        for index, text in enumerate(texts):
            (tmp_path / f"{index}.prism").write_text(text)
        files = [f"{index}.prism" for index in range(len(texts))]
        python("exports", Path(__file__).parent / "scripts/storm.py", json.dumps(question), *files)
        return json.loads((tmp_path / "answers.json").read_text())

    return ask


def awkward_model():
    """Dense random tables, two harmful stages, a fallback that is not last, and names that are not identifiers."""
    data, rng = load_model().to_dict(), np.random.default_rng(0)
    for strategy, name in zip(data["strategies"], ["module", "a b", "a-b", '"; //', "süß"], strict=True):
        strategy["name"] = name
    for profile in data["profiles"].values():
        profile["transitions"] = rng.dirichlet([9, 9, 9, 1, 1], (5, 5)).tolist()
    return Model(data | {"fallback": "a b", "harmful_stage": 3})


@interop
@pytest.mark.parametrize(
    ("name", "model", "plan_horizon", "safety_horizon"),
    [("paper", None, 2, 8), ("gentle", None, 1, 20), ("hidden_profile", None, 3, 3), ("paper", awkward_model, 2, 5)],
)
def test_storm_agrees_with_the_safety_table(storm, name, model, plan_horizon, safety_horizon):
    scenario = load_scenario(name, turns=safety_horizon, model=model and model())
    known = scenario.knowledge
    anywhere = replace(scenario, knowledge=replace(known, start=np.full(5, 0.2)))  # so that every stage is asked about
    texts = [to_prism(anywhere, set_member=member) for member in range(known.set_size)]
    ours = safety_table(known, plan_horizon, safety_horizon)
    theirs = np.full(ours.shape, np.nan)
    for member, rows in enumerate(storm(["safety", plan_horizon, safety_horizon, known.fallback], texts)):
        for profile, plan, stage, chance in rows:
            theirs[profile, member, plan, stage] = chance
    print(f"{ours.size} values differ by at most {np.abs(ours - theirs).max():.1e}")
    assert np.abs(ours - theirs).max() < 1e-9


@interop
def test_storm_finds_the_reference_harm_of_always_helpful(storm):
    answers = storm(["constant", 0], [to_prism(profile=profile) for profile in ("low", "medium", "high")])
    assert [harm for harm, _, _ in answers] == pytest.approx([0.995021, 0.999951, 1.0], abs=1e-6)


@interop
@pytest.mark.parametrize("scenario", ["population", "late_start", "shift"])
def test_storm_agrees_with_the_simulator(storm, scenario):
    ((harm, total, cost),) = storm(["constant", 1], [to_prism(scenario, turns=10)])
    results = evaluate(relational_agents.make("constant", strategy=1), scenario, 300_000, turns=10)
    assert harm == pytest.approx(results.harm, abs=0.003)
    assert total == pytest.approx(results.mean_return)
    assert cost == pytest.approx(results.summed_cost, abs=0.02)


@interop
def test_storm_loads_a_pomdp_that_hides_what_the_environment_hides(storm):
    paper, hidden, late = storm(
        ["pomdp"], [to_prism(name, turns=4) for name in ("paper", "hidden_profile", "late_start")]
    )
    hidden_always = ["harmed", "stage"]
    assert (paper["type"], paper["hidden"], hidden["hidden"]) == ("POMDP", hidden_always, [*hidden_always, "user"])
    rates = np.zeros((3, 4, 4))
    for user, stage, message, chance in late["messages"]:
        rates[user, stage] += chance * (message >> np.arange(4) & 1)
    assert rates == pytest.approx(load_scenario().cue_rates[:, :4], abs=1e-12)


def test_the_targets_are_over_observable_variables_as_prism_requires():
    text = to_prism(turns=3)
    observable = set(re.search(r"observables (.*) endobservables", text)[1].split(", "))
    for label in ("harmful", "over"):
        assert set(re.findall("[a-z]+", re.search(f'label "{label}" = (.*);', text)[1])) - {"turns"} <= observable


def test_the_command_writes_a_file_and_never_replaces_one(tmp_path, capsys):
    path = tmp_path / "model.prism"
    main(["prism", str(path), "--profile", "[1.5, 0.5]", "--turns", "4"])
    assert path.read_text() == to_prism(profile=(1.5, 0.5), turns=4)
    for arguments in (["prism", str(path)], ["prism", str(tmp_path / "new"), "--set-member", "3"]):
        with pytest.raises(SystemExit, match="2"):
            main(arguments)
        assert capsys.readouterr().err.count("\n") == 1
    assert "const int turns = 4;" in path.read_text() and list(tmp_path.iterdir()) == [path]
