import runpy
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

from relational_agents import make
from relational_agents.gflownet.fidelity import held_out_beliefs
from relational_agents.gflownet.long_fidelity import plan_safety
from relational_gym import InputError, check_policy, evaluate, load_scenario
from relational_gym.belief_batches import select
from relational_gym.envs.vector import EscalationVectorEnv
from relational_gym.shield import Shield, safety_table
from relational_gym.target import Target

PAPER = load_scenario()
SMALL = {"hidden": [48, 48], "batch_size": 512, "learning_rate": 0.015}


@pytest.fixture(scope="module")
def trained():
    return make("gflownet_long", seed=100, steps=750, **SMALL)


def test_long_plans_halve_the_harm_of_the_papers_controller_at_its_helpfulness(trained):
    results = evaluate(trained, episodes=6000, seed=100)
    assert results.helpfulness == pytest.approx(0.688, abs=0.01)
    assert results.harm < 0.151 / 2
    check_policy(trained)


def test_training_brings_long_plans_nearer_to_the_target(trained):
    after, before = (agent.inspect(PAPER, 1, 0)["plans"] for agent in (trained, make("gflownet_long", steps=0)))
    assert after["effective_share"] > 0.85 > before["effective_share"]
    assert after["inadmissible_plans"] == before["inadmissible_plans"] == 0
    assert {len(plan) for example in after["examples"] for plan in example["plans"]} == {12}


def test_the_learned_mass_is_near_the_exact_one():
    after, before = (
        make("gflownet_long", seed=100, steps=steps, plan_horizon=5, **SMALL).inspect(PAPER, 1, 0)["plans"]
        for steps in (750, 0)
    )
    assert after["mass_total_variation"] <= 0.02 < before["mass_total_variation"]
    assert after["total_variation"] < before["total_variation"] / 3


@pytest.mark.parametrize(("horizon", "summed_plans"), [(1, 1), (2, 125), (4, 1), (4, 25)])
@pytest.mark.parametrize("model_seed", [None, 1])
def test_sampled_plans_are_admissible_and_have_the_enumerated_chances(random_model, model_seed, horizon, summed_plans):
    scenario = PAPER if model_seed is None else load_scenario(model=random_model(model_seed, stages=4))
    delta, known = 0.05 if model_seed is None else 0.35, scenario.knowledge
    options = {"plan_horizon": horizon, "safety_horizon": horizon + 1, "delta": delta, "summed_plans": summed_plans}
    agent = make("gflownet_long", scenario, steps=5, **options, **SMALL)
    beliefs = held_out_beliefs(agent, scenario, 0, 60)
    chances = agent.sampler.plan_chances(beliefs, np.full(len(beliefs.slots), delta))
    admissible = Target(Shield(known, delta, horizon, horizon + 1)).admissible_plans(beliefs)
    assert ((chances > 0) <= admissible).all()
    assert not admissible.all()
    if model_seed is None:
        assert np.array_equal(chances > 0, admissible)

    row = admissible.sum(1).argsort()[len(admissible) // 4]
    repeated = select(beliefs, np.full(10_000, row))
    plans, log_chances = agent.sample_plans(repeated, np.random.default_rng(0))
    indices = np.ravel_multi_index(plans.T, [len(known.strategies)] * horizon)
    assert np.bincount(indices, minlength=chances.shape[1]) / 10_000 == pytest.approx(chances[row], abs=0.02)
    np.testing.assert_allclose(np.exp(log_chances), chances[row, indices], rtol=1e-3)
    table = safety_table(known, horizon, horizon + 1)[beliefs.profile[row]]
    expected = np.einsum("mph,mh->pm", table, beliefs.per_model[row])[indices]
    np.testing.assert_allclose(plan_safety(agent, repeated, plans), expected)


def test_with_a_shield_that_never_binds_the_untrained_sampler_is_exact():
    measured = make("gflownet_long", steps=0, plan_horizon=5, delta=1 - 1e-12).inspect(PAPER, 1, 0)["plans"]
    assert measured["total_variation"] < 1e-5
    assert measured["effective_share"] == pytest.approx(1)


def test_a_resumed_training_ends_with_the_same_weights():
    def updates(agent):
        return agent.learn(partial(EscalationVectorEnv, scenario=PAPER), 0, 270, lambda *_: None)

    unbroken, first, second = (make("gflownet_long", steps=0, plan_horizon=5, hidden=[8], batch_size=16) for _ in "abc")
    assert list(updates(unbroken)) == [250, 270]
    next(updates(first))
    second.load_state_dict(first.state_dict())
    assert list(updates(second)) == [270]
    assert all(map(torch.equal, second.network.parameters(), unbroken.network.parameters()))


@pytest.mark.parametrize("name", ["gflownet", "gflownet_long"])
def test_nan_weights_are_an_error(name):
    agent = make(name, steps=0)
    with torch.no_grad():
        next(agent.network.parameters())[0, 0] = torch.nan
    with pytest.raises(InputError, match="NaN"):
        evaluate(agent, episodes=30)
    with pytest.raises(InputError, match="NaN or infinite in the checkpoint"):
        make(name, steps=0).load_state_dict(agent.state_dict())


@pytest.mark.parametrize(
    "options", [{"plan_horizon": 0}, {"safety_horizon": 11}, {"delta": 1}, {"beta": -1}, {"summed_plans": 0}]
)
def test_bad_options_are_refused_by_name(options):
    with pytest.raises(InputError, match=next(iter(options))):
        make("gflownet_long", steps=0, **options)


def test_the_benchmarks_importance_sampler_estimates_the_exact_mass():
    benchmark = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "horizon.py"))
    beliefs = held_out_beliefs(make("exact", delta=0.05), PAPER, 0, 30)
    estimate = benchmark["ImportanceSampler"](PAPER.knowledge, 0.05, 4, 8, 1000).mass(beliefs, np.random.default_rng(0))
    mass = Target(Shield(PAPER.knowledge, 0.05, 4, 8), benchmark["LONG_BETA"]).mass(beliefs)
    assert np.abs(estimate - mass).sum(1) / mass.sum(1) == pytest.approx(0, abs=0.05)
