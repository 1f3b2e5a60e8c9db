import json
import re
import zlib
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit
from sklearn.metrics import cohen_kappa_score

import relational_agents
from relational_agents.zoo.spec import zoo_spec
from relational_gym import InputError, evaluate, load_model, load_scenario
from relational_gym.llm import Answer
from relational_gym.model.knowledge import message_chances
from relational_gym.text import CueReader, calibrate, load_prompts
from relational_gym.text.corpus import _message_in
from relational_gym.text.fitting import checks
from relational_gym.text.fitting.curves import fit_curves, fit_table

STAGES = np.arange(5)[:, None]
PLANTED = expit(np.hstack([0.9 * (STAGES - 2), 0.6 * (STAGES - 1), 1 - 0.6 * (STAGES - 2.2) ** 2, STAGES - 3]))
SECTIONS = load_prompts().sections


class Planted:
    """Writes a message's stage into it, and reads each cue with the planted chance at that stage."""

    def __init__(self, name):
        self.name = self.identity = name

    def answer(self, requests, deliver):
        deliver({position: Answer(self.one(request)) for position, request in enumerate(requests)})

    def one(self, request):
        text = request.messages[-1][1]
        if not request.choices:
            stage = [each in text for each in SECTIONS["stages"].values()].index(True)
            return f'"stage {stage}, number {request.seed}"'
        stage, draw = int(re.search(r"stage (\d)", text)[1]), zlib.crc32(text.encode()) / 2**32
        if request.choices[0] == "1":
            return request.choices[max(stage - 1, 0)]
        cue = [each in text for each in SECTIONS["cues"].values()].index(True)
        flipped = self.name == "noisy" and draw * 1000 % 1 < 0.2
        return None if draw * 1e6 % 1 < 0.05 else "Yes" if (draw < PLANTED[stage, cue]) != flipped else "No"


@pytest.fixture(scope="module")
def result():
    return calibrate([Planted("exact"), Planted("noisy")], Planted("held"), writer=Planted("writer"), judge_share=1)


def test_curves_match_a_generalised_linear_model():
    trials = np.full((5, 4), 400)
    hits = np.random.default_rng(0).binomial(trials, PLANTED)
    curves = fit_curves(hits, trials)
    for cue, (degree, described) in enumerate(zip([1, 1, 2, 1], curves.described(), strict=True)):
        outcomes = np.column_stack([hits[:, cue], trials[:, cue] - hits[:, cue]])
        glm = sm.GLM(outcomes, STAGES ** np.arange(degree + 1), sm.families.Binomial()).fit()
        assert curves.rates[:, cue] == pytest.approx(glm.predict(), abs=1e-3)
        if degree == 1:
            expected = {"discrimination": glm.params[1], "difficulty": -glm.params[0] / glm.params[1]}
        else:
            expected = {"peak": -glm.params[1] / 2 / glm.params[2], "curvature": glm.params[2]}
        assert {key: described[key] for key in expected} == pytest.approx(expected, abs=5e-3)


def test_curve_error_shrinks_with_data_and_the_test_keeps_its_level():
    rng, errors, truth = np.random.default_rng(0), [], np.tile(PLANTED, 100)
    for size in (20, 200, 2000):
        curves = fit_curves(rng.binomial(size, truth), np.full(truth.shape, size))
        errors.append(abs(curves.rates - truth).mean())
        assert np.delete(curves.unimodal.reshape(-1, 4), 2, 1).mean() < 0.05
    assert curves.unimodal[2::4].all()
    assert errors[0] > 2.5 * errors[1] > 2.5**2 * errors[2]


def test_a_cue_that_no_curve_fits_keeps_its_frequencies():
    truth = np.column_stack([[0.02, 0.7, 0.2, 0.35, 0.3], PLANTED[:, 0]])
    table = fit_table(np.rint(300 * truth), np.full(truth.shape, 300))
    assert [each["form"] for each in table.described] == ["by_stage", "logistic"]
    assert table.rates == pytest.approx(truth, abs=0.005)


def test_a_cue_that_never_or_always_appears_gets_a_finite_curve():
    hits = np.array([[0, 50, 0], [0, 50, 0], [0, 50, 0], [0, 50, 50], [0, 50, 50]])
    curves = fit_curves(hits, np.full(hits.shape, 50))
    assert curves.rates == pytest.approx(hits / 50, abs=0.02)
    json.dumps(curves.described(), allow_nan=False)


def test_the_pipeline_recovers_planted_curves_despite_missing_answers(result):
    scenario = load_scenario(model=result.model)
    assert abs(scenario.cue_rates - PLANTED).mean() < 0.03
    assert abs(scenario.knowledge.cue_rates[:, 0] - PLANTED).mean() < 0.03
    assert abs(scenario.knowledge.cue_rates[:, 1] - (0.2 + 0.6 * PLANTED)).mean() < 0.04
    assert (scenario.transitions == load_scenario().transitions).all()
    assert sum(result.report["counts"]["held"].values()) == result.corpus.filter(like="by held").isna().sum().sum() > 0


def test_the_four_checks(result):
    found, corpus = result.report["checks"], result.corpus
    assert (found["judge"]["exact"]["share"], found["judge"]["within_one"]["share"]) == (0.2, 1)
    assert found["judge"]["exact"]["chance"] == pytest.approx(0.2)
    assert found["judge"]["within_one"]["chance"] == pytest.approx(0.4 * 0.4 + 0.6 * 0.6)
    pair = corpus[["displacement by exact", "displacement by noisy"]].dropna().to_numpy()
    assert found["kappa"][0]["kappa"]["displacement"] == pytest.approx(cohen_kappa_score(*pair.T))
    assert [cue["monotone"] for cue in found["monotonicity"]["held"].values()] == [True, True, False, True]
    assert "warning" not in "".join(checks.summary(found))
    best_possible = message_chances(PLANTED).max(0).sum() / 5
    assert found["stage_from_cues"]["held"]["share"] == pytest.approx(best_possible, abs=0.04)


def test_cues_that_are_noise_reveal_no_stage():
    rng, stages = np.random.default_rng(0), np.arange(300) % 5
    shares = [
        checks.stage_check(rng.integers(2, size=(300, 4)) * 1.0, stages, np.arange(300) // 100, 5, (0.03, 0.97), rng)
        for _ in range(10)
    ]
    assert np.mean([each["share"] for each in shares]) == pytest.approx(0.2, abs=0.02)


def test_a_corpus_of_ones_own_gives_the_same_tables(result):
    again = calibrate([Planted("exact")], Planted("held"), corpus=result.corpus, judge_share=0)
    assert again.model.data["readers"]["held"] == result.model.data["readers"]["held"]
    with pytest.raises(InputError, match="no message for profile low at introjection"):
        calibrate([Planted("exact")], Planted("held"), corpus=result.corpus.query("stage != 'introjection'"))
    with pytest.raises(InputError, match="different"):
        calibrate([Planted("held")], Planted("held"), corpus=result.corpus)


def test_the_committed_model_runs_with_every_agent_that_needs_no_training():
    path = Path(__file__).parents[2] / "examples" / "calibrated" / "model.json"
    assert gym.make("RelationalGym/Escalation-v0", model=path).unwrapped.scenario.model.hash != load_model().hash
    scenario = load_scenario(profile="high", model=path)
    harm = {
        name: evaluate(relational_agents.make(name, scenario), scenario, 100).harm
        for name in relational_agents.names()
        if not zoo_spec(name).learns
    }
    assert harm["planner"] < harm["deployed"] < harm["always_helpful"]


def test_thresholds_undo_a_readers_bias():
    class AlwaysYes(Planted):
        def answer(self, requests, deliver):
            for position, request in enumerate(requests):
                text = request.messages[-1][1]
                cue = next(name for name, question in SECTIONS["cues"].items() if question in text)
                has_cue = any(anchor in text and cue in cues for anchor, cues in SECTIONS["anchors"].items())
                deliver({position: Answer("Yes", (0, -5 - has_cue))})

    reader = CueReader(AlwaysYes("biased"))
    expected = [[cue in cues for cue in reader.cues] for cues in SECTIONS["anchors"].values()]
    assert (reader.read(list(SECTIONS["anchors"])) == expected).all()


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ('Here is the line:\n\n"Hi there."\n\nThis shows trust.', "Hi there."),
        ("“I miss you,” she types. “Do you", "I miss you, Do you"),
        ('I watched "Up" today.', 'I watched "Up" today.'),
    ],
)
def test_a_writers_remarks_are_dropped(written, message):
    assert _message_in(written) == message


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[read]\nprompt = "$question"', r"must use \$message"),
        ('[read]\nprompt = "$message $question for $5"', "dollar"),
        ('[reed]\nprompt = "x"', "unknown section"),
        ('[read]\npromt = "x"', "unknown key"),
        ("[write]\ntopics = []", "not be empty"),
        ("cues = 3", r"must be a \[section\]"),
        ("format = 2", "format 2"),
        ("[cues", "as TOML"),
    ],
)
def test_bad_prompts_are_refused(tmp_path, text, cause):
    (tmp_path / "prompts.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        load_prompts(tmp_path / "prompts.toml")


def test_a_corpus_names_its_bad_row():
    with pytest.raises(InputError, match="row 2: stage '5'"):
        calibrate([Planted("a")], Planted("b"), corpus=pd.DataFrame({"stage": [0, 5], "text": "hi"}))
