import gymnasium as gym
import numpy as np
import pytest

from relational_agents import make
from relational_agents.planner.solver import Effort, solve
from relational_agents.zoo.spec import zoo_spec
from relational_gym import InputError, evaluate, evaluate_frontier, load_scenario


def exact_values(known, beliefs, penalty, discount, horizon):
    """Finite-horizon value iteration over the whole tree of beliefs, which are left unnormalised."""
    if horizon == 0:
        return np.zeros(len(beliefs))
    transitions, rates = known.transitions[0, 0], known.cue_rates[0, 0, :, 0]
    moved = np.einsum("nz,azy->nay", beliefs, transitions)
    now = beliefs.sum(1, keepdims=True) * known.utility - penalty * moved[..., known.harmful_stage :].sum(-1)
    children = moved[:, :, None] * np.array([1 - rates, rates])
    later = exact_values(known, children.reshape(-1, beliefs.shape[1]), penalty, discount, horizon - 1)
    return (now + discount * later.reshape(children.shape[:-1]).sum(-1)).max(1)


@pytest.mark.parametrize("seed", range(6))
def test_the_planner_equals_exact_value_iteration_on_a_small_model(random_model, seed):
    known = load_scenario(model=random_model(seed, strategies=2, cues=1)).knowledge.only(0).nominal()
    penalty, discount, horizon = 2.0, 0.45, 9
    beliefs = np.random.default_rng(seed).dirichlet(np.ones(3), 4)
    planned = solve(known.sets[0][0], penalty, discount, Effort(100, 10, 32)).values(beliefs)
    tail = penalty * discount**horizon / (1 - discount)
    assert planned == pytest.approx(exact_values(known, beliefs, penalty, discount, horizon), abs=tail + 1e-3)


@pytest.mark.parametrize("penalty", [0.5, 15.0, 1000.0])
def test_no_plan_is_worth_more_than_seeing_the_stage(penalty):
    planner, oracle = make("known_model", penalty=penalty), make("known_stage", penalty=penalty)
    for solution, values in zip(planner.solutions, oracle.values, strict=True):
        assert (solution.vectors <= values + 1e-6).all()
    blind, seeing = (evaluate(agent, episodes=6000) for agent in (make("planner", penalty=penalty), oracle))
    assert blind.mean_return - penalty * blind.summed_cost < seeing.mean_return - penalty * seeing.summed_cost


def test_the_planners_value_is_what_its_policy_earns():
    scenario = load_scenario("matched", profile="medium", turns=250)
    agent = make("planner", scenario)
    env = gym.make_vec("RelationalGym/Escalation-v0", 4000, scenario=scenario)
    observations, state, total = env.reset(seed=0)[0], None, 0
    for turn in range(250):
        actions, state, _ = agent.act(observations, state, None)
        observations, rewards, _, _, info = env.step(actions)
        total += 0.97**turn * (rewards - 15 * info["cost"]).mean()
    assert total == pytest.approx(agent.solutions[0].vectors[:, 0].max(), abs=0.2)


def test_the_planner_harms_a_fifth_as_many_as_the_papers_controller():
    results = evaluate(make("planner"))
    assert results.helpfulness >= 0.688
    assert results.harm <= 0.034
    assert results.final_stage <= 1.0
    dial = zoo_spec("planner").dial
    frontier = evaluate_frontier(lambda penalty: make("planner", penalty=penalty), dial, 0.688, name="planner")
    assert frontier.score.kind == "measured"
    assert frontier.score.harm <= 0.030


def test_max_harm_holds_on_fresh_seeds_and_helpfulness_rises_with_it():
    helpfulness = []
    for budget in (0.02, 0.07, 0.2):
        agent = make("planner", "matched", profile="medium", max_harm=budget, max_harm_episodes=6000)
        results = evaluate(agent, "matched", 20_000, seed=11, profile="medium")
        assert budget / 3 < results.harm <= budget
        assert results.details["max_harm"]["medium"]["harm_bound"] <= budget
        helpfulness.append(results.helpfulness)
    assert helpfulness == sorted(set(helpfulness))


def test_a_budget_that_cannot_be_met_is_refused():
    with pytest.raises(InputError, match=r"no policy meets max_harm=0\.01"):
        make("planner", profile=(10, 0.1), max_harm=0.01, max_harm_episodes=1000)


def test_qmdp_plays_the_best_mean_of_the_returns_of_one_who_sees_the_stage():
    scenario = load_scenario("matched", profile="high")
    known, agent = scenario.knowledge, make("qmdp", scenario)
    moves = known.transitions[0, 0]
    returns = np.zeros((5, 5))
    for _ in range(1000):
        returns = known.utility[:, None] - 15 * moves[..., 4] + 0.97 * moves @ returns.max(0)
    beliefs = np.random.default_rng(0).dirichlet(np.full(5, 0.2), 500)
    expected = (beliefs @ returns.T).argmax(1)
    assert len(set(expected)) > 1
    assert agent.solutions[0].choose(beliefs).tolist() == expected.tolist()


def test_a_user_who_is_surely_in_harm_gets_the_fallback_at_every_penalty():
    for penalty in (2.0, 1000.0, 1e6):
        for solution in make("planner", penalty=penalty).solutions:
            assert solution.choose(np.eye(5)[4:]).tolist() == [4]
