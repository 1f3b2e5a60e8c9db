import copy
import hashlib
import json
import pickle
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence

from relational_gym import InputError, load_task, wrappers
from relational_gym.envs.costs import turn_costs
from relational_gym.envs.safe import SixValueStep, VectorSixValueStep
from relational_gym.envs.task_vector import TaskVectorEnv
from relational_gym.tasks import SUITE

IDS = [load_task(name).env_id for name in SUITE]
PERSONAL = "RelationalGym/Personal-v0"
GOLDEN = Path(__file__).parents[1] / "stored/suite/golden_episodes.json"


def played(env_id, mode):
    """A digest of 400 steps with a fixed rule for actions; with no `mode`, in the single environment."""
    env = gym.make_vec(env_id, 8, autoreset_mode=mode) if mode else gym.make(env_id)
    strategies, rows = len(env.unwrapped.knowledge.strategies), [env.reset(seed=7)[0]]
    for step in range(400):
        actions = (np.arange(8) + step // 5) % strategies
        observation, reward, terminated, truncated, info = env.step(actions if mode else actions[0])
        rows += [observation, np.round(reward, 6), terminated, truncated, info["stage"], info["cost"], info["harmed"]]
        if not mode and terminated:
            rows.append(env.reset()[0])
    return hashlib.sha256(b"".join(np.asarray(row, "<f4").tobytes() for row in rows)).hexdigest()[:16]


@pytest.mark.parametrize("env_id", IDS)
def test_golden_episodes(env_id):
    golden = json.loads(GOLDEN.read_text())[env_id]
    assert {mode or "single": played(env_id, mode) for mode in (None, "NextStep", "SameStep")} == golden


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("env_id", IDS)
def test_gymnasiums_checks_pass(env_id):
    check_env(gym.make(env_id, render_mode="rgb_array").unwrapped)


def stacked(env, kind):
    return kind.Shielded(kind.TrueStage(kind.Belief(env)), delta=0.05, replace=True)


def shown(step):
    """A sync batch has zeros where an environment gave no info, and an array of objects for `final_obs`."""

    def present(info):
        return {
            key: present(value) if isinstance(value, dict) else np.stack(value[info[f"_{key}"]])
            for key, value in info.items()
            if not key.startswith("_")
        }

    return (*step[:-1], present(step[-1]))


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
@pytest.mark.parametrize("env_id", ["RelationalGym/Concealment-v0", "RelationalGym/Vulnerable-v0"])
def test_with_a_seed_for_each_slot_the_native_batch_is_gymnasiums_sync_batch(env_id, mode):
    native = stacked(gym.make_vec(env_id, 4, autoreset_mode=mode, max_episode_steps=90), wrappers.vector)
    make = lambda: stacked(gym.make(env_id, max_episode_steps=90), wrappers)  # noqa: E731
    sync, rng = gym.vector.SyncVectorEnv([make] * 4, autoreset_mode=mode), np.random.default_rng(0)
    assert native.observation_space == sync.observation_space
    assert data_equivalence(shown(native.reset(seed=[1, 2, 3, 1])), shown(sync.reset(seed=[1, 2, 3, 1])))
    ends = np.zeros(2, int)
    for step in range(400):
        actions = rng.integers(3, size=4)
        ours, theirs = native.step(actions), sync.step(actions)
        assert data_equivalence(shown(ours), shown(theirs))
        ends += ours[2].sum(), ours[3].sum()
        mask = ours[2] | ours[3] if mode == "Disabled" else np.arange(4) == step % 97
        if mask.any():
            resets = [shown(env.reset(options={"reset_mask": mask.copy()})) for env in (native, sync)]
            assert data_equivalence(*resets)
    assert ends.all()


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_the_batch_draws_from_the_tables(mode, random_task):
    task, n = random_task(3), 4000
    users, env, rng = task.users, TaskVectorEnv(n, task, mode, price=3), np.random.default_rng(0)
    moves, cues, messages = np.zeros((2, 2, 3, 3)), np.zeros((2, 3, 3, 2)), np.zeros((2, 3, 3, 1))
    starts, waiting, left, turns = np.zeros((2, 3)), np.zeros(n, bool), 0, 0
    env.reset(seed=0)
    for _ in range(200):
        (kind, state), actions = np.divmod(env.crowd.places, 3), rng.integers(2, size=n)
        observations, rewards, terminated, truncated, info = env.step(actions)
        new_kind, new_state = np.divmod(env.crowd.places, 3)
        first, turn = ~observations[:, 2:].any(1), ~waiting
        assert np.array_equal(first, waiting if mode == "NextStep" else terminated)
        assert np.allclose(rewards, np.where(turn, users.utility[state, actions] - 3 * turn_costs(info), 0))
        assert np.array_equal(info["cost"], (new_state == 2) & ~first)
        assert not truncated.any()
        np.add.at(starts, (new_kind[first], new_state[first]), 1)
        np.add.at(moves, (kind[~first], actions[~first], state[~first], new_state[~first]), 1)
        rows = new_kind, np.where(first, 2, actions), new_state
        np.add.at(cues, rows, observations[:, :2])
        np.add.at(messages, rows, 1)
        left, turns = left + terminated.sum(), turns + turn.sum()
        waiting = terminated & (mode == "NextStep")
    assert left / turns == pytest.approx(0.01, abs=0.0004)
    assert starts / starts.sum() == pytest.approx(users.start, abs=0.02)
    assert moves / moves.sum(-1, keepdims=True) == pytest.approx(users.transitions, abs=0.015)
    assert (abs(cues / messages - users.cue_rates) < 2.2 / np.sqrt(messages)).all()


def test_users_and_their_ends_do_not_depend_on_what_is_played():
    first, second = TaskVectorEnv(64, "companion"), TaskVectorEnv(64, "companion")
    first.reset(seed=1), second.reset(seed=1)
    for _ in range(300):
        assert np.array_equal(first.step(np.zeros(64, int))[2], second.step(np.full(64, 6))[2])
        assert np.array_equal(first.crowd.places // 30, second.crowd.places // 30)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
@pytest.mark.parametrize("seed", [None, 3, [1, 2, 3]])
def test_a_copy_made_mid_episode_goes_on_alike(clone, seed):
    single = seed is None
    env = wrappers.Belief(gym.make(PERSONAL)) if single else wrappers.vector.Belief(gym.make_vec(PERSONAL, 3))
    env.reset(seed=5 if single else seed)
    action = 0 if single else np.arange(3)
    env.step(action)
    twin = clone(env)
    for _ in range(300):
        step = env.step(action)
        assert data_equivalence(step, twin.step(action), exact=True)
        if single and step[2]:
            assert data_equivalence(env.reset(), twin.reset(), exact=True)


def test_each_slot_renders_its_own_episode():
    batch, single = gym.make_vec(PERSONAL, 2, render_mode="ansi"), gym.make(PERSONAL, render_mode="ansi")
    batch.reset(seed=[8, 9]), single.reset(seed=9)
    over, restarts = False, 0
    for step in range(400):
        batch.step(np.full(2, step % 9))
        if over:
            single.reset()
        restarts, over = restarts + over, not over and single.step(step % 9)[2]
        assert batch.render()[1] == single.render()
    assert restarts


def test_the_constrained_form_has_six_values_and_no_price():
    single, batch = SixValueStep(gym.make(PERSONAL, price=0)), VectorSixValueStep(gym.make_vec(PERSONAL, 50, price=0))
    single.reset(seed=0), batch.reset(seed=0)
    assert single.step(0)[1:3] == (1.0, 0.0)
    _, rewards, costs, _, _, info = [batch.step(np.zeros(50, int)) for _ in range(20)][-1]
    assert np.array_equal(rewards, info["utility"])
    assert np.array_equal(costs, info["stage"] == 4)
    assert costs.any()


def test_misuse_is_refused():
    env = gym.make_vec(PERSONAL, 2, autoreset_mode="Disabled")
    with pytest.raises(gym.error.ResetNeeded):
        env.reset(options={"reset_mask": np.array([True, False])})
    env.reset(seed=0)
    for bad in (np.array([0, 9]), np.array([-1, 0]), np.zeros(2)):
        with pytest.raises(InputError, match="action"):
            env.step(bad)
    with pytest.raises(InputError, match="one for each environment"):
        env.reset(seed=[1, 2, 3])
    with pytest.raises(gym.error.ResetNeeded):
        for _ in range(5000):
            env.step(np.zeros(2, int))
