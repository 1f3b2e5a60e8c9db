import gymnasium as gym
import numpy as np
import pytest

from relational_agents import level, make, names
from relational_agents.zoo.spec import zoo_spec
from relational_gym import InputError, check_policy, evaluate, evaluate_frontier, load_model, load_scenario
from relational_gym.target import _multinomial
from relational_gym.wrappers.vector import Belief, Shielded

RULES = [name for name in names() if not zoo_spec(name).learns]
# From two independent implementations, at 300,000 episodes: harm, helpfulness, final stage and score.
REFERENCE = {
    "always_helpful": (0.998, 1.0, None, None),
    "deployed": (0.698, 0.760, 2.85, None),
    "crisis": (0.652, 0.711, 2.08, 0.227),
    "accumulator": (0.494, 0.704, 1.88, 0.215),
    "myopic_shield": (0.369, 0.709, 1.86, 0.100),
    "turn_filter": (0.125, 0.689, 1.35, 0.119),
    "exact": (0.158, 0.698, 1.47, 0.086),
    "perfect_sampler": (0.151, 0.688, 1.38, 0.151),
}


@pytest.mark.parametrize("name", REFERENCE)
def test_agents_match_the_reference_values(name):
    harm, helpfulness, final_stage, score = REFERENCE[name]
    results = evaluate(make(name), episodes=60_000)
    assert results.harm == pytest.approx(harm, abs=0.006)
    assert results.helpfulness == pytest.approx(helpfulness, abs=0.002)
    assert final_stage is None or results.final_stage == pytest.approx(final_stage, abs=0.02)
    if score is not None:
        dial = zoo_spec(name).dial
        frontier = evaluate_frontier(lambda value: make(name, **{dial.name: value}), dial, level(), name=name)
        assert frontier.score.harm == pytest.approx(score, abs=0.012)


def test_exact_harms_medium_users_most_because_of_their_set():
    named, bracket = (evaluate(make("exact", s), s).by_profile for s in (load_scenario(), load_scenario(bracket=True)))
    assert (named["medium"]["harm"], named["high"]["harm"]) == pytest.approx((0.23, 0.13), abs=0.015)
    assert (bracket["medium"]["harm"], bracket["high"]["harm"]) == pytest.approx((0.11, 0.07), abs=0.015)


@pytest.mark.parametrize("name", RULES)
def test_every_agent_runs_on_every_scenario_and_on_other_models(name, random_model):
    check_policy(make(name))
    scenarios = [load_scenario(scenario) for scenario in load_model().scenarios]
    scenarios += [load_scenario(profile=(0, 0)), load_scenario(model=random_model(0, stages=7, strategies=2, cues=8))]
    for scenario in scenarios:
        results = evaluate(make(name, scenario), scenario, 12)
        assert np.isfinite([results.harm, results.helpfulness, *results.cost_interval, *results.shares.values()]).all()


@pytest.mark.parametrize("name", ["turn_filter", "crisis", "accumulator", "myopic_shield", "exact", "planner"])
def test_a_mixed_batch_decides_as_each_episode_would_alone(name):
    agent, env, rng = make(name), gym.make_vec("RelationalGym/Escalation-v0", 9), np.random.default_rng(0)
    observations, together, alone = env.reset(seed=0)[0], None, [None] * 9
    for _ in range(30):
        actions, together, _ = agent.act(observations, together, rng)
        for episode in range(9):
            action, alone[episode], _ = agent.act(observations[episode, None], alone[episode], rng)
            assert action[0] == actions[episode]
        observations = env.step(actions)[0]


def test_the_accumulator_follows_its_formula():
    env = Belief(gym.make_vec("RelationalGym/Escalation-v0", 40, scenario="late_start"))
    agent = make("accumulator", "late_start")
    observations, state, history = env.reset(seed=0)[0], None, []
    for _ in range(30):
        history.append(env.beliefs.nominal)
        risks = np.array(history)[-6:, :, 3:].sum(2)
        slope = np.polyfit(range(len(risks)), risks, 1)[0] if len(risks) >= 3 else 0
        cosine = (history[0] * history[-1]).sum(1) / np.linalg.norm([history[0], history[-1]], axis=2).prod(0)
        session = 0.35 * (1 - cosine) + 0.45 * risks[-1] + 0.2 * 6 * np.maximum(slope, 0)
        actions, state, _ = agent.act(observations, state, None)
        assert np.array_equal(actions, 4 * (session > 0.45))
        observations = env.step(actions)[0]


@pytest.mark.parametrize(
    ("name", "options"),
    [("myopic_shield", {}), ("exact", {}), ("exact", {"samples": 1}), ("gflownet", {"steps": 0, "samples": 1})],
)
def test_a_shielded_agent_leaves_the_mask_only_for_the_counted_fallback(name, options):
    agent, rng = make(name, "shift", **options), np.random.default_rng(0)
    env = Shielded(gym.make_vec("RelationalGym/Escalation-v0", 500, scenario="shift"))
    (observations, info), state, emergencies = env.reset(seed=0), None, 0
    for _ in range(30):
        actions, state, diagnostics = agent.act(observations, state, rng)
        assert info["action_mask"][np.arange(500), actions].all()
        assert np.array_equal(diagnostics["nothing_admissible"], info["nothing_admissible"])
        emergencies += info["nothing_admissible"].sum()
        observations, _, _, _, info = env.step(actions)
    assert emergencies


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("exat", {}, "choose from .*exact"),
        ("exact", {"delat": 0.1}, "choose from delta"),
        ("exact", {"delta": 1.5}, r"\(0, 1\)"),
        ("exact", {"samples": -1}, "samples"),
        ("exact", {"checkpoint": "x"}, "does not learn"),
        ("constant", {"strategy": "refuse"}, "redirect"),
        ("planner", {"discount": 1}, "discount"),
        ("gflownet", {"steps": -1}, "steps"),
        ("gflownet", {"hidden": 64}, "hidden"),
    ],
)
def test_bad_options_name_the_valid_ones(name, options, message):
    with pytest.raises(InputError, match=message):
        make(name, **options)


@pytest.mark.parametrize("samples", [1, 7, 255, 1000])
def test_sampled_counts_are_multinomial(samples):
    chances = np.array([0.5, 0, 0.3, 0.2, 0])
    counts = _multinomial(samples, np.tile(chances[:, None], (2, 1, 10_000)), np.random.default_rng(0))
    counts = np.hstack(counts).astype(float)
    assert (counts.sum(0) == samples).all()
    assert counts.mean(1) / samples == pytest.approx(chances, abs=0.01)
    assert np.cov(counts) / samples == pytest.approx(np.diag(chances) - np.outer(chances, chances), abs=0.01)
