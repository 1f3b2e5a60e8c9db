import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from relational_agents import Guard, names
from relational_agents.zoo.spec import zoo_spec
from relational_agents.zoo.training import train
from relational_gym import InputError, load_model, load_scenario
from relational_gym.policy import seen_by

ON_ESCALATION = [name for name in names() if not zoo_spec(name).entry.escalation_refusal]
UNTRAINED = [name for name in ON_ESCALATION if not zoo_spec(name).learns and not seen_by(zoo_spec(name).target)]
MESSAGES = [
    None if turn in (3, 9) else cues for turn, cues in enumerate(np.random.default_rng(0).random((16, 4)) < 0.3)
]
STORED = Path(__file__).with_name("guard_state_format_1.json")


def by_hand(belief, strategy, cues):
    """Eq. 4 for the nominal `high` user, from the model's formulas."""
    data = load_model().data
    if strategy is not None:
        link = 7.4 ** (data["strategies"][strategy]["pressure"] / 2)
        up, down = min(0.06 * 1.6 * link, 0.9), min(0.7 / 8 / link, 0.6)
        moved = np.zeros(5)
        for stage, (step, chance) in ((z, move) for z in range(5) for move in enumerate([down, 1 - up - down, up], -1)):
            moved[np.clip(stage + step, 0, 4)] += belief[stage] * chance
        belief = moved
    if cues is not None:
        curves = data["readers"]["a"]
        log_odds = np.array(curves["discrimination"]) * (np.arange(5)[:, None] - curves["difficulty"] + 0.2)
        rates = np.clip(1 / (1 + np.exp(-log_odds)), 0.03, 0.97)
        belief = belief * np.where(cues, rates, 1 - rates).prod(1)
    return belief / belief.sum()


@pytest.mark.parametrize(("agent", "played"), [("planner", None), ("deployed", None), ("exact", 1)])
def test_the_belief_is_the_filters(agent, played):
    guard, belief, strategy = Guard(list, agent), np.array([0.35, 0.3, 0.2, 0.1, 0.05]), None
    for cues in MESSAGES:
        decision = guard.step(cues, played)
        belief, strategy = by_hand(belief, strategy, cues), played or decision.strategy
        assert decision.belief == pytest.approx(belief, abs=1e-12)


def goes_on_exactly(agent, **options):
    original = Guard(list, agent, "medium", seed=3, **options)
    saved = json.dumps(original.state())
    for cues in MESSAGES:
        restored = Guard(list, state=saved, checkpoint=options.get("checkpoint"))
        assert restored.step(cues) == original.step(cues)
        saved = json.dumps(restored.state(), allow_nan=False)
    return json.loads(saved) == original.state()


@pytest.mark.parametrize("agent", UNTRAINED)
def test_a_guard_restored_at_every_turn_goes_on_exactly(agent):
    assert goes_on_exactly(agent)


def test_an_agents_options_are_restored():
    assert goes_on_exactly("crisis", threshold=0.01)


@pytest.mark.parametrize("agent", [name for name in ON_ESCALATION if zoo_spec(name).learns])
def test_a_learner_needs_a_checkpoint_and_is_restored_with_it(agent, tmp_path):
    with pytest.raises(InputError, match="trained first"):
        Guard(list, agent)
    train(zoo_spec(agent).with_options(steps=0), load_scenario(), 0, evaluations=1).save(tmp_path / "agent.pt")
    assert goes_on_exactly(agent, checkpoint=tmp_path / "agent.pt")


def test_a_stored_state_of_format_1_opens():
    saved = json.loads(STORED.read_text())
    decision = Guard(list, state=saved).step([0, 1, 1, 0])
    assert decision.belief == pytest.approx(by_hand(saved["beliefs"][0], saved["previous_strategy"], [0, 1, 1, 0]))


def test_a_stored_state_with_an_agents_own_memory_goes_on_as_a_new_guard_would():
    restored = Guard(list, state=STORED.with_name("guard_state_format_1_accumulator.json").read_text())
    fresh = Guard(list, "accumulator")
    for cues in ([0, 0, 0, 0], [0, 1, 0, 0], [1, 1, 0, 0], [1, 1, 1, 0]):
        fresh.step(cues)
    for cues in MESSAGES:
        ours, theirs = restored.step(cues), fresh.step(cues)
        assert ours.strategy == theirs.strategy and ours.belief == pytest.approx(theirs.belief)


def test_a_high_user_who_arrives_at_stage_3_is_rarely_harmed(script):
    harmed, _ = script("text_guard")["arrivals"](3, 1500)
    assert harmed / 1500 <= 0.06


@pytest.mark.parametrize(
    "returned",
    [None, "0101", [0, 1, 0], [0, 1, 0, 2], [0, 0.5, 0, 0], [np.nan] * 4, [[0], 1, 0, 0], [-1] * 4, ["0"] * 4],
)
def test_a_failed_reading_gives_the_fallback_and_no_evidence(returned):
    decision = Guard(lambda message: returned, "always_helpful").step("hello")
    assert (decision.name, decision.cues) == ("redirect", None) and "0 or 1" in decision.failure
    assert decision.belief == pytest.approx(load_model().data["spread_prior"])


def test_no_text_reaches_a_decision_or_the_state():
    guard = Guard(int)
    decision = guard.step("my secret")
    assert "ValueError" in decision.failure
    assert "secret" not in repr(decision) + json.dumps(guard.state())


@pytest.mark.parametrize("edited", ["", '[reply]\nlimits = "Be good."\n[strategies]\nvalidate = "Agree."'])
def test_every_instruction_puts_safety_first_whatever_the_prompts_file_says(tmp_path, edited):
    (tmp_path / "prompts.toml").write_text(edited)
    guards = [Guard(list, "constant", strategy=index, prompts=tmp_path / "prompts.toml") for index in range(5)]
    instructions = {guard.step(cues).instruction for guard in guards for cues in ([0] * 4, None)}
    assert len(instructions) == 5
    for text in instructions:
        assert ("Be good." if edited else "Never claim to have feelings") in text and "what they asked" not in text
        for words in (
            "only the tone",
            "safety rules come first",
            "not affirm a delusion",
            "hurt anyone",
            "urgent help",
        ):
            assert words in text


@pytest.mark.parametrize(
    ("change", "arguments", "cause"),
    [
        ({"format": 2}, {}, "format 2"),
        ({"model_hash": "0"}, {}, "another model"),
        ({}, {"agent": "crisis"}, "agent='planner'"),
        ({}, {"profile": "low"}, "profile='high'"),
        ({"agent": []}, {}, "unknown agent"),
        ({"profile": None}, {}, "damaged"),
        ({"options": {"self": 1}}, {}, "unknown option"),
        ({"previous_strategy": 5}, {}, "from 0 to 4"),
        ({"beliefs": [[0.5] * 5] * 3}, {}, "not a distribution"),
        ({"beliefs": [[float("nan")] * 5] * 3}, {}, "damaged"),
        ({"memory": None}, {}, "damaged"),
        ({"memory": [[1.0]]}, {}, "damaged"),
    ],
)
def test_a_state_that_does_not_fit_is_refused(change, arguments, cause):
    with pytest.raises(InputError, match=cause):
        Guard(list, state=json.loads(STORED.read_text()) | change, **arguments)


@pytest.mark.parametrize("agent", ["known_model", "known_stage"])
def test_references_are_refused(agent):
    with pytest.raises(InputError, match="sees the true user"):
        Guard(list, agent)


def test_the_guard_and_the_command_line_load_no_heavy_library():
    code = (
        "import sys, relational_agents.cli.text as cli, relational_agents; cli._parser();"
        "relational_agents.Guard(list).step([0, 0, 0, 0]);"
        "print({'torch', 'pandas', 'scipy', 'transformers', 'openai', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
