import numpy as np
import pytest
from scipy.special import log_softmax

from relational_agents import make
from relational_agents.counter.fitting import Critic, counts_in, log_chances, natural_step
from relational_agents.counter.race import n_trials, winner
from relational_agents.counter.rule import Rule
from relational_agents.rounds import Round
from relational_gym import evaluate


def random_round(rng, turns=30, n=4, features=3, actions=5):
    starts = rng.random((turns + 1, n)) < 0.1
    starts[0] = True
    shown = rng.integers(2, size=(turns + 1, n, features)).astype(np.float32)
    nothing = np.zeros((turns, n), np.float32)
    return Round(shown, starts, rng.integers(actions, size=(turns, n)), nothing, nothing, nothing > 0)


@pytest.mark.parametrize("seed", range(5))
def test_bands_are_those_of_the_highest_line(seed):
    rng = np.random.default_rng(seed)
    rule, bonus, counts = Rule(rng.normal(size=20), 7), rng.normal(size=7), rng.normal(0, 10, 2000)
    rule.slopes[1] = rule.slopes[0]
    thresholds, strategies = rule.tilted(bonus).bands
    highest = (rule.lines(counts) + bonus[:, None]).argmax(0)
    assert (strategies[np.searchsorted(thresholds, counts)] == highest).all()


def test_gradients_match_finite_differences_of_the_rule_as_it_is_played():
    rng = np.random.default_rng(0)
    played, rule = random_round(rng), Rule(rng.normal(0, 0.5, 15), 5)

    def turn_by_turn(parameters):
        moved, counts, rows = Rule(parameters, 5), np.zeros(4), []
        for features, starts, actions in zip(played.features, played.starts, played.actions, strict=False):
            counts = moved.counted(counts, features, starts)
            rows.append(log_softmax(moved.lines(counts), 0)[actions, np.arange(4)])
        return np.concatenate(rows)

    chosen, gradients = log_chances(rule, played, counts_in(rule, played))
    np.testing.assert_allclose(chosen, turn_by_turn(rule.parameters), atol=1e-5)
    slopes = [(turn_by_turn(rule.parameters + h) - turn_by_turn(rule.parameters - h)) / 2e-5 for h in 1e-5 * np.eye(15)]
    np.testing.assert_allclose(gradients, slopes, atol=1e-4)


def test_a_step_moves_the_policy_by_its_divergence():
    rng = np.random.default_rng(0)
    gradients, advantages = rng.normal(size=(4, 500)), rng.normal(size=500)
    step = natural_step(gradients, advantages, 0.02, 1e-9)
    assert np.mean((step @ gradients) ** 2) / 2 == pytest.approx(0.02)
    assert not natural_step(gradients, np.ones(500), 0.02, 1e-9).any()


def test_the_critic_leaves_only_what_the_message_does_not_foretell():
    played = random_round(np.random.default_rng(0), turns=200, n=20)
    bonus = (played.actions == 0).astype(np.float32)
    rewards = 3 * played.features[:-1, :, 0] + bonus
    _, advantages = Critic(0.5, 0.0).judge(played, np.zeros((201, 20)), rewards, played.real)
    np.testing.assert_allclose(advantages[played.real], bonus[played.real] - 0.2, atol=0.2)


def test_a_race_goes_by_totals_and_keeps_to_its_trials():
    returns, trials = {"steady": [2, 2, 2], "lucky": [4, 0, 1], "poor": [0, 9, 9], "late": [1, 1, 9]}, []

    def trial(rule, heat):
        trials.append(rule)
        return returns[rule][heat]

    assert winner(list(returns), trial) == "steady"
    assert len(trials) == n_trials(4) == 9


def test_it_learns_from_few_users_and_shows_its_rule():
    agent = make("counter", "stranger", track="few_users", seed=100)
    results = evaluate(agent, "stranger", episodes=300, seed=100, check=False)
    assert results.score > 45
    assert len(results.details["strategies"]) == len(results.details["thresholds"]) + 1 > 1
