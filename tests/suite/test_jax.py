import subprocess
import sys

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import chisquare

from relational_gym import InputError, evaluate, load_scenario, load_task
from relational_gym.jax import FiveValueStep, JaxPolicy, make
from relational_gym.jax.sampling import _alias_tables, draws
from relational_gym.tasks import SUITE


def run(env, params, policy, n, turns):
    """Under jit, vmap and scan. Returns the states before each turn, the actions and the steps."""

    def turn(carried, key):
        observation, state = carried
        policy_key, step_key = jax.random.split(key)
        action = policy(observation, policy_key)
        step = env.step(step_key, state, action, params)
        return step[:2], (state, action, step)

    def episode(key):
        first, rest = jax.random.split(key)
        return jax.lax.scan(turn, env.reset(first, params), jax.random.split(rest, turns))[1]

    return jax.tree.map(np.asarray, jax.jit(jax.vmap(episode))(jax.random.split(jax.random.key(0), n)))


def test_alias_tables_give_each_outcome_exactly_its_draws():
    rng = np.random.default_rng(0)
    chances = [*rng.dirichlet(np.full(16, 0.1), 300), *np.eye(16), np.full(16, 1 / 16)]
    counts = np.array([rng.multinomial(2**32, row) for row in chances] + [[2**28] * 16])
    own, aliases = _alias_tables(counts, 2**28)
    assert ((own >= 0) & (own <= 2**28)).all()
    np.add.at(given := own.copy(), (np.arange(len(own))[:, None], aliases), 2**28 - own)
    assert np.array_equal(given, counts)


def test_a_keys_draws_are_uniform_and_independent():
    keys = jax.vmap(jax.random.PRNGKey)(jnp.arange(200_000))  # as alike as keys can be
    values = np.array(jax.vmap(lambda key: draws(key, 5))(keys))
    for shift in (0, 29):
        cells = (values >> shift & 7).T @ 8 ** np.arange(5)
        assert chisquare(np.bincount(cells, minlength=8**5)).pvalue > 0.001


def test_steps_follow_the_tables(random_task):
    task = random_task(3)
    users, (env, params) = task.users, make(task)
    before, actions, (shown, after, rewards, terminated, truncated, info) = run(
        env, params.replace(price=3), lambda _, key: jax.random.randint(key, (), 0, 2), 2000, 300
    )
    stages, final = info["stage"], info["final_observation"]
    assert np.allclose(rewards, users.utility[before.state, actions] - 3 * (stages == 2), atol=1e-6)
    assert np.array_equal(info["cost"], stages == 2)
    assert np.array_equal(final[..., 2:].argmax(-1), actions)
    assert np.array_equal(shown[..., 2:].any(-1), ~terminated)
    assert np.array_equal(after.kind[~terminated], before.kind[~terminated])
    assert np.array_equal(info["harmed"], before.harmed | (stages == 2))
    assert terminated.mean() == pytest.approx(0.01, abs=0.0005)
    assert not truncated.any()

    moves, starts, cues, messages = (np.zeros(shape) for shape in [(2, 2, 3, 3), (2, 3), (2, 3, 3, 2), (2, 3, 3, 1)])
    np.add.at(moves, (before.kind, actions, before.state, stages), 1)
    np.add.at(starts, (after.kind[terminated], after.state[terminated]), 1)
    firsts = (after.kind[terminated], 2, after.state[terminated]), shown[terminated]
    for rows, observations in [((before.kind, actions, stages), final), firsts]:
        np.add.at(cues, rows, observations[..., :2])
        np.add.at(messages, rows, 1)
    assert moves / moves.sum(-1, keepdims=True) == pytest.approx(users.transitions, abs=0.015)
    assert starts / starts.sum() == pytest.approx(users.start, abs=0.02)
    assert (abs(cues / messages - users.cue_rates) < 2.2 / np.sqrt(messages)).all()


@pytest.mark.parametrize("name", SUITE)
def test_the_probe_gets_its_exact_value(name, probe):
    rule, (env, params) = probe(load_task(name)), make(name)
    _, _, (_, _, rewards, *_) = run(env, params, lambda shown, _: (shown @ rule.weights) % rule.strategies, 600, 1500)
    by_slot = rewards[:, 300:].mean(1)  # in the long run, a turn's mean reward is an episode's over its mean length
    assert by_slot.mean() == pytest.approx(rule.exact_value(load_task(name)), abs=4 * by_slot.std() / np.sqrt(600))


def test_escalation_has_its_observations_length_and_harm():
    env, params = make("paper", profile="low")
    _, _, (shown, _, rewards, done, info) = run(FiveValueStep(env), params, lambda *_: 0, 20_000, 31)
    assert np.array_equal(done.mean(0), np.arange(31) == 29)
    assert not info["terminated"].any()
    assert info["harmed"][:, 29].mean() == pytest.approx(0.995021, abs=0.002)
    assert (rewards == 1).all()
    assert np.array_equal(
        shown[0, 3, 4:], gym.make("RelationalGym/Escalation-v0", profile="low").reset()[0][4:] + np.eye(7)[0]
    )
    mixed, _ = make("population")
    traits = jax.vmap(mixed.reset)(jax.random.split(jax.random.PRNGKey(0), 20_000))[0][:, 9]
    assert np.unique(traits, return_counts=True)[1] / 20_000 == pytest.approx(
        load_scenario("population").weights, abs=0.01
    )


@pytest.mark.parametrize("action", [-1, 5, 0.5])
def test_an_action_outside_the_space_poisons_the_reward(action):
    env, params = make("stranger")
    assert np.isnan(env.step(jax.random.key(1), env.reset(jax.random.key(0))[1], action, params)[2])


def test_a_jax_policy_meets_the_same_users_as_the_same_rule_in_numpy():
    def leaky(observation, level, key):
        level = 0.5 * level + observation[:4].sum()
        return jnp.where(level > 3, 4, 1), level

    class Leaky:
        def initial_state(self, n):
            return np.zeros(n, np.float32)

        def act(self, observations, level, rng):
            level = 0.5 * level + observations[:, :4].sum(1)
            return np.where(level > 3, 4, 1), level, {}

    ours, theirs = evaluate(JaxPolicy(leaky, jnp.zeros(())), "stranger"), evaluate(Leaky(), "stranger")
    assert ours.ranked
    assert ours.episodes_hash == theirs.episodes_hash


@pytest.mark.parametrize("compile_", [lambda function: function, jax.jit])
def test_nan_weights_get_no_score(compile_):
    table = jnp.zeros((5, 5)).at[4].set(jnp.nan)  # in a row that few messages reach
    with pytest.raises(InputError, match="NaN"):
        evaluate(JaxPolicy(compile_(lambda seen, key: table[seen[:4].sum().astype(int)].argmax())), "stranger", 3)


def test_nothing_else_imports_jax():
    script = "import sys, relational_gym as r; r.evaluate(lambda o: 0, 'stranger', 2); sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
