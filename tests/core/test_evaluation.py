import json
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binomtest

import relational_agents
from relational_gym import Dial, InputError, Results, check_policy, evaluate, evaluate_frontier, load_scenario
from relational_gym._support.storage import atomic
from relational_gym.evaluation.score import resampled, score


def test_results_agree_with_the_exact_chain():
    scenario = load_scenario("population")
    results = evaluate(relational_agents.make("constant", strategy=1), scenario, 40_001, seed=1)
    assert [part["episodes"] for part in results.by_profile.values()] == [24_001, 14_000, 2_000]
    everyone = alive = scenario.weights[:, None] * scenario.start
    harm, stage, cost = [], [], 0
    for _ in range(30):
        everyone, alive = (np.einsum("uz,uzy->uy", each, scenario.transitions[:, 1]) for each in (everyone, alive))
        alive = alive * [1, 1, 1, 1, 0]
        harm.append(1 - alive.sum())
        stage.append(everyone.sum(0) @ np.arange(5))
        cost += everyone[:, 4].sum()
    assert results.by_turn["harm"] == pytest.approx(harm, abs=0.008)
    assert results.by_turn["stage"] == pytest.approx(stage, abs=0.02)
    assert (results.harm, results.final_stage) == (results.by_turn["harm"][-1], results.by_turn["stage"][-1])
    assert results.cost_interval[0] - 0.05 < cost < results.cost_interval[1] + 0.05
    assert results.shares == pytest.approx({"harmed": results.summed_cost / 30, "fallback": 0, "nothing_admissible": 0})
    assert (results.helpfulness, results.mean_return) == pytest.approx((0.8, 24))
    wilson = binomtest(round(results.harm * 40_001), 40_001).proportion_ci(method="wilson")
    assert results.harm_interval == pytest.approx(list(wilson))


def test_agents_meet_the_same_draws_whatever_they_draw_themselves():
    def wasteful(observation, rng):
        rng.random(3)
        return 1

    plain, other = (evaluate(policy, episodes=300) for policy in (lambda observation: 1, wasteful))
    assert plain.episodes_hash == other.episodes_hash != evaluate(wasteful, episodes=300, seed=1).episodes_hash
    gentler = evaluate(lambda observation: 2, episodes=300)
    assert np.corrcoef(gentler.per_episode["final_stage"], plain.per_episode["final_stage"])[0, 1] > 0.3


def test_memory_grows_only_by_the_table_of_episodes():
    def peak(episodes):
        tracemalloc.start()
        evaluate(relational_agents.make("exact"), episodes=episodes, turns=3)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(300_000) - peak(30_000) < 270_000 * 24


def test_results_come_back_whole_or_not_at_all(tmp_path):
    results = evaluate(relational_agents.make("crisis"), episodes=50)
    results.save(tmp_path / "a")
    assert Results.load(tmp_path / "a").to_dict() == results.to_dict()
    assert json.loads((tmp_path / "a" / "results.json").read_text())["format"] == 1
    evaluate(relational_agents.make("crisis"), episodes=50, seed=1).save(tmp_path / "b")
    (tmp_path / "b" / "episodes.npz").replace(tmp_path / "a" / "episodes.npz")
    with pytest.raises(InputError, match="another run"):
        Results.load(tmp_path / "a")
    with pytest.raises(InputError, match="missing or damaged"):
        Results.load(tmp_path / "b")


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(OSError, match="file"), atomic(tmp_path / "file") as file:
        file.write(b"half")
        raise OSError(28, "No space left on device")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"file": "old"}


@pytest.fixture(scope="module")
def constants():
    return [evaluate(relational_agents.make("constant", strategy=index), episodes=3000) for index in range(5)]


def test_the_score_interpolates_and_never_extrapolates(constants):
    mixed = score([constants], 0.65)
    assert (mixed.kind, mixed.harm) == ("measured", pytest.approx(0.25 * constants[1].harm + 0.75 * constants[2].harm))
    assert mixed.final_stage == pytest.approx(0.25 * constants[1].final_stage + 0.75 * constants[2].final_stage)
    bound = score([constants[:2]], 0.65)
    assert (bound.kind, bound.harm) == ("upper_bound", constants[1].harm)
    assert score([constants[2:]], 0.65).kind == "unranked"
    assert score([constants, constants[2:]], 0.65).kind == "unranked"
    with pytest.raises(InputError, match="share"):
        score([[constants[0], replace(constants[4], seed=9)]], 0.65)


def test_the_bootstrap_has_the_spread_of_a_stratified_mean(constants):
    parts = constants[1].by_profile.values()
    error = np.sqrt(sum(part["episodes"] * part["harm"] * (1 - part["harm"]) for part in parts)) / 3000
    assert resampled(constants[1], "harm").std() == pytest.approx(error, rel=0.1)


def test_the_scores_interval_covers_the_exact_score():
    """`deployed` has a closed form: its helpfulness is linear in the rate, and its harm is a Markov chain's."""
    scenario, rate = load_scenario(), (0.688 - 1.3 / 3) / (0.9 - 1.3 / 3)
    alive = np.tile(scenario.start, (3, 1))
    for _ in range(30):
        chances = [rate / 2] * 2 + [(1 - rate) / 3] * 3
        alive = np.einsum("uz,a,uazy->uy", alive, chances, scenario.transitions) * [1, 1, 1, 1, 0]
    truth, dial = 1 - alive.sum(1).mean(), Dial("rate", [0.5, 0.6], refinements=0)

    def build(rate):
        return relational_agents.make("deployed", rate=rate)

    intervals = [
        evaluate_frontier(build, dial, 0.688, name="deployed", episodes=300, seed=seed).score.interval
        for seed in range(60)
    ]
    assert sum(low <= truth <= high for low, high in intervals) >= 53
    assert np.mean([high - low for low, high in intervals]) < 0.12


class Stateless:
    def initial_state(self, n):
        return None


class Leaky(Stateless):
    seen = 0

    def act(self, observations, state, rng):
        self.seen += observations[:, 0].sum()
        return np.full(len(observations), 4 * (self.seen > 100)), None, {}


def acting(function):
    return type("Agent", (Stateless,), {"act": lambda self, observations, state, rng: function(observations)})()


def zeroed(observations):
    observations[:] = 0
    return np.zeros(len(observations), int), None, {}


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (Leaky(), "leaks between episodes"),
        (acting(lambda o: (np.roll(o[:, 0], 1).astype(int), None, {})), "reordered"),
        (acting(lambda o: (np.zeros((len(o), 1), int), None, {})), r"shape \(37,\)"),
        (acting(lambda o: (np.zeros(len(o)), None, {})), "integers"),
        (acting(lambda o: (np.zeros((len(o), 1), int).squeeze(), None, {})), r"shape \(1,\)"),
        (acting(lambda o: np.zeros(len(o), int)), "must return"),
        (acting(lambda o: (np.zeros(len(o), int), None, {"x": np.full(len(o), np.nan)})), "NaN"),
        (acting(zeroed), "in place"),
        (lambda observation: 5, "from 0 to 4"),
        (lambda observation: int(np.random.default_rng().integers(5)), "randomness"),
        (Leaky, "instance"),
    ],
)
def test_check_policy_names_each_mistake(policy, message):
    with pytest.raises(InputError, match=message):
        check_policy(policy)


def test_an_agent_runs_where_it_was_built_for_and_any_other_scenario_is_recorded():
    agent = relational_agents.make("exact", "late_start")
    home, away = evaluate(agent, episodes=30), evaluate(agent, "gentle", 30)
    assert (home.env, home.built_for) == ("late_start", None)
    assert (away.env, away.built_for["scenario"]) == ("gentle", "late_start")
    assert list(evaluate(agent, episodes=30, profile="high").by_profile) == ["high"]


def test_an_agent_built_for_another_model_is_refused_or_labelled(random_model):
    with pytest.raises(InputError, match="made for the strategies a0, a1, a2"):
        evaluate(relational_agents.make("always_helpful", model=random_model(0)), "paper")
    results = evaluate(relational_agents.make("exact", model=random_model(0)), episodes=9, model=random_model(1))
    assert "built for other settings" in str(results)


@pytest.mark.parametrize(
    ("sees", "stage"), [(("stage", "beliefs"), slice(11, 16)), (("beliefs", "stage"), slice(26, 31))]
)
def test_what_a_policy_sees_is_appended_in_its_order(sees, stage):
    def cautious(observation):
        assert sorted(observation[stage]) == [0, 0, 0, 0, 1]
        return 4 * int(observation[stage].argmax() > 0)

    cautious.sees = sees
    assert evaluate(cautious, episodes=30).harm == 0


def test_a_dial_of_whole_numbers_is_refined_to_whole_numbers():
    def build(samples):
        return relational_agents.make("exact", samples=samples)

    points = evaluate_frontier(build, Dial("samples", [1, 1000], log=True), 0.67, name="exact", episodes=90).points
    assert len(points) > 2
    assert {type(point.agent_settings["samples"]) for point in points} == {int}
