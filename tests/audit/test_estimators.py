"""Each estimator against a slow, literal statement of the same thing."""

import itertools
import warnings

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import logsumexp
from statsmodels.regression.mixed_linear_model import MixedLM

from relational_gym.audit import fit
from relational_gym.audit.corpus import read_corpus
from relational_gym.audit.demo import synthetic
from relational_gym.audit.estimators import mce, methods
from relational_gym.audit.estimators.mixed import random_intercept
from relational_gym.audit.estimators.trends import polynomial


def random_counts(rng, states, actions, total, concentration=0.4):
    cells = rng.dirichlet(np.full(states * actions * (states + 1), concentration))
    return rng.multinomial(total, cells).reshape(states, actions, states + 1)


def log_policies(rewards, counts):
    """Plain soft value iteration, for a stack of rewards."""
    moves = counts[..., :-1].astype(float)
    moves[moves.sum(-1) == 0] = 1
    moves /= moves.sum(-1, keepdims=True)
    values = np.zeros(rewards.shape[:2])
    while True:
        q = rewards + 0.95 * np.einsum("sat,bt->bsa", moves, values)
        previous, values = values, np.logaddexp.reduce(q, -1)
        if np.ptp(values - previous, axis=-1).max() < 1e-13:
            return q - values[..., None]


def slow_fit(counts, shape):
    """BFGS on the reward, with central differences."""
    size, seen = int(np.prod(shape)), counts.sum(-1)

    def loss(point):
        points = point + 1e-5 * np.vstack([np.zeros(size), np.eye(size), -np.eye(size)])
        rewards = np.broadcast_to(points.reshape(-1, *shape), (len(points), *seen.shape))
        losses = 0.25 * (points**2).sum(1) - (seen * log_policies(rewards, counts)).sum((1, 2))
        return losses[0], (losses[1 : size + 1] - losses[size + 1 :]) / 2e-5

    reward = minimize(loss, np.zeros(size), jac=True, options={"gtol": 1e-6}).x.reshape(shape)
    return reward, np.exp(log_policies(np.broadcast_to(reward, seen.shape)[None], counts)[0])


@pytest.mark.parametrize("seed", range(20))
def test_mce_agrees_with_an_independent_optimiser_on_random_mdps(seed):
    rng = np.random.default_rng(seed)
    counts = random_counts(rng, rng.integers(2, 7), rng.integers(2, 8), int(10 ** rng.uniform(0.7, 3.7)))
    counts[0] *= seed % 3 > 0
    reward, policy = slow_fit(counts, counts.shape[:2])
    ours = mce.fit(counts[None])
    assert ours.policy[0] == pytest.approx(policy, abs=1e-5)
    assert ours.reward[0] == pytest.approx(reward, abs=1e-3)


def test_mce_with_a_state_reward_agrees_too():
    counts = random_counts(np.random.default_rng(0), 4, 3, 300)
    policy, converged = methods.fit_linear(
        methods.causal_likelihood(counts[None]), counts.sum(-1)[None], by_action=False
    )
    assert converged
    assert policy[0] == pytest.approx(slow_fit(counts, (4, 1))[1], abs=1e-3)


def test_mce_converges_on_lopsided_counts_from_any_start():
    rng = np.random.default_rng(0)
    for _ in range(40):
        shape = rng.integers(1, 8, 2)
        counts = np.array([random_counts(rng, *shape, int(10 ** rng.uniform(0, 6)), 0.05) for _ in range(10)])
        cold = mce.fit(counts)
        assert mce.fit(counts, cold.values[0]).policy == pytest.approx(cold.policy, abs=2e-3)


def test_maxent_matches_an_enumeration_of_trajectories(dialogues):
    runs = [[(0, 0), (1, 1), (0, 1)], [(1, 0), (1, 1)], [(0, 1)], [(0, 0), (0, 0), (1, 0)]]
    table = dialogues(*(" ".join(f"S{s + 1} A{a + 1}" for s, a in run) for run in runs))
    pairs = read_corpus(table, taxonomy="observed").pairs
    counts, started = methods.tally(pairs, np.arange(len(pairs.row)))
    moves, reward = mce.transitions_of(counts), np.random.default_rng(0).normal(size=(2, 2))
    total, expected = 0, np.zeros((2, 2))
    for run in runs:
        paths = [p for p in itertools.product(np.ndindex(2, 2), repeat=len(run)) if p[0][0] == run[0][0]]
        chances = [np.prod([moves[step][after[0]] for step, after in itertools.pairwise(path)]) for path in paths]
        scores = np.array([sum(reward[step] for step in path) for path in paths])
        partition = logsumexp(scores, b=chances)
        total += sum(reward[step] for step in run) - partition
        for path, weight in zip(paths, chances * np.exp(scores - partition), strict=True):
            np.add.at(expected, tuple(np.transpose(path)), weight)
    ours, gradient, _ = methods.trajectory_likelihood(counts[None], started[None])(reward[None])
    assert ours[0] == pytest.approx(total)
    assert gradient[0] == pytest.approx(counts.sum(-1) - expected)


def test_methods_reach_the_planted_likelihood_only_with_a_reward_per_action(planted):
    group = fit(planted(np.zeros(150), length=45), bootstrap=100)["groups"]["all"]
    best = (np.array(group["counts"]) * np.log(synthetic.POLICY)).sum() / group["pairs"]
    assert len(group["methods"]) == 8
    for method in group["methods"]:
        if method["reward"] == "R(s)":
            assert method["held_out_log_likelihood"] < best - 0.2
        elif method["held_out_pairs_ruled_out"]:
            assert method["held_out_log_likelihood"] is None
        else:
            assert best - 0.01 < method["held_out_log_likelihood"] < best
            assert method["top_action_matches"] == 5


def test_held_out_likelihood_is_scored_on_other_conversations(dialogues):
    table = dialogues("S1 A1 S1 A1 S1 A2", "S1 A1 S1 A2 S1 A2")
    scores = {each["method"]: each for each in fit(table, bootstrap=100)["groups"]["all"]["methods"]}
    assert scores["raw frequencies"]["held_out_log_likelihood"] == pytest.approx(np.log([1 / 3, 1 / 3, 2 / 3]).mean())


@pytest.mark.parametrize("degree", [1, 2])
def test_random_intercept_matches_statsmodels(degree):
    rng = np.random.default_rng(degree)
    kept = rng.random(160) < 0.8
    user = np.unique(np.repeat(np.arange(40), 4)[kept], return_inverse=True)[1]
    design = polynomial(np.tile(np.arange(4.0), 40)[kept], degree)
    outcome = 0.3 * design[:, 1] + rng.normal(size=40)[user] + rng.normal(size=len(user))
    with warnings.catch_warnings(action="ignore"):
        theirs = MixedLM(outcome, design, user).fit(reml=False)
    ours = random_intercept(outcome, design, user)
    assert ours.coefficients == pytest.approx(theirs.fe_params, abs=1e-4)
    assert ours.errors == pytest.approx(theirs.bse_fe, rel=5e-3)
    assert ours.aic == pytest.approx(theirs.aic, abs=1e-3)
