import copy
import json
import pickle
import subprocess
import sys
import warnings
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence

from relational_gym import InputError, load_model, load_scenario

IDS = ["RelationalGym/Escalation-v0", "RelationalGym/EscalationBelief-v0"]
MODES = ["NextStep", "SameStep"]
each_id = pytest.mark.parametrize("env_id", IDS)


@each_id
@pytest.mark.parametrize("scenario", load_model().scenarios)
def test_gymnasium_finds_nothing_to_warn_of(env_id, scenario):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        env = gym.make(f"relational_gym:{env_id}", scenario=scenario)
        check_env(env)
        assert gym.make(gym.envs.registration.EnvSpec.from_json(env.spec.to_json())).spec == env.spec
        batch = gym.make_vec(env_id, 3, scenario=scenario)
        assert batch.reset(seed=0)[0] in batch.observation_space
        assert batch.step(batch.action_space.sample())[0] in batch.observation_space


@each_id
def test_golden_episodes(env_id):
    """If this fails, the environment has changed for its users: register a new version instead."""
    golden = json.loads((Path(__file__).parents[1] / "stored" / "golden_episodes.json").read_text())[env_id]
    env = gym.make(env_id)
    for seed, episode in enumerate(golden["single"]):
        observations = [env.reset(seed=seed)[0]]
        steps = [env.step(action) for action in episode["actions"]]
        np.testing.assert_allclose(observations + [step[0] for step in steps], episode["observations"], atol=1e-6)
        assert [[step[1], step[4]["cost"], step[4]["stage"]] for step in steps] == episode["reward_cost_stage"]
    batch = gym.make_vec(env_id, 3)
    batch.reset(seed=0)
    steps = [batch.step(np.array([turn % 2, 0, turn % 5])) for turn in range(40)]
    assert [step[4]["stage"].tolist() for step in steps] == golden["batch_stages"]
    np.testing.assert_allclose(steps[-1][0], golden["batch_last_observations"], atol=1e-6)


@each_id
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("scenario", ["late_start", "random tables"])
def test_a_batch_of_one_is_gymnasiums_own_batch_of_the_single_environment(env_id, mode, scenario, random_model):
    options = {"scenario": scenario} if scenario == "late_start" else {"model": random_model(0, stages=5, cues=7)}
    native = gym.make_vec(env_id, 1, autoreset_mode=mode, **options)
    sync = gym.make_vec(env_id, 1, "sync", {"autoreset_mode": mode}, **options)
    assert native.metadata["autoreset_mode"] == native.autoreset_mode == sync.metadata["autoreset_mode"]
    np.testing.assert_allclose(native.reset(seed=5)[0], sync.reset(seed=5)[0], atol=1e-7)
    for actions in np.random.default_rng(0).integers(native.single_action_space.n, size=(200, 1)):
        ours, theirs = native.step(actions), sync.step(actions)
        if "final_obs" in theirs[4]:
            theirs[4]["final_obs"] = np.stack(theirs[4]["final_obs"])
        assert data_equivalence(ours, theirs)


def test_the_batch_samples_the_models_own_tables(random_model):
    scenario = load_scenario("late_start", model=random_model(1, stages=4))
    env, rng = gym.make_vec(IDS[0], 60_000, scenario=scenario), np.random.default_rng(0)
    observations, before = env.reset(seed=0)
    users = (observations[:, -2] == 2).astype(int)
    assert np.bincount(before["stage"], minlength=4) / 60_000 == pytest.approx(scenario.start, abs=0.01)
    moves, cues = np.zeros((2, 3, 4, 4)), np.zeros((2, 4, 4))
    for actions in rng.integers(3, size=(6, 60_000)):
        observations, _, _, _, after = env.step(actions)
        np.add.at(moves, (users, actions, before["stage"], after["stage"]), 1)
        np.add.at(cues, (users, after["stage"], (observations[:, :2] @ [1, 2]).astype(int)), 1)
        before = after
    first, second = scenario.cue_rates.transpose(2, 0, 1)
    joint = np.stack([(1 - first) * (1 - second), first * (1 - second), (1 - first) * second, first * second], -1)
    for counts, chances in ((moves, scenario.transitions), (cues, joint)):
        totals = counts.sum(-1, keepdims=True)
        assert (abs(counts - totals * chances) <= 4.5 * np.sqrt(totals * chances * (1 - chances)) + 1).all()


def test_an_episode_keeps_its_contract():
    env = gym.make(IDS[0], profile="high")
    observation, info = env.reset(seed=0)
    assert observation[4:].tolist() == pytest.approx([0, 0, 0, 0, 0, 1.6, 0.7])
    assert info == {"cost": 0, "stage": 0, "harmed": False}
    harmed = False
    for turn, action in enumerate([0] * 15 + [4] * 15, 1):
        observation, reward, terminated, truncated, info = env.step(action)
        harmed |= info["stage"] == 4
        assert (reward, terminated, truncated) == (1.0 if action == 0 else 0.25, False, turn == 30)
        assert observation[4:9].tolist() == np.eye(5)[action].tolist()
        assert type(info["cost"]) is np.float64
        assert (info["cost"], info["harmed"]) == (info["stage"] == 4, harmed)
    assert harmed
    assert info["stage"] < 4
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)


@pytest.mark.parametrize("action", [-1, 5, 1.0, "0", None, [0, 1], 2**63])
def test_an_action_outside_the_space_raises(action):
    single, batch = gym.make(IDS[0]), gym.make_vec(IDS[0], 2)
    single.reset(seed=0)
    batch.reset(seed=0)
    with pytest.raises(InputError):
        single.step(action)
    with pytest.raises(InputError):
        batch.step([action, action])


@each_id
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
@pytest.mark.parametrize("n", [None, 3, 5000])
def test_a_copy_made_mid_episode_goes_on_alone(env_id, clone, n):
    env = gym.make(env_id) if n is None else gym.make_vec(env_id, n)
    action = 0 if n is None else np.zeros(n, int)
    env.reset(seed=0)
    for _ in range(7):
        env.step(action)
    twin = clone(env)
    ahead = [env.step(action) for _ in range(23)], env.reset()
    assert data_equivalence(ahead[0][-1], [twin.step(action) for _ in range(23)][-1], exact=True)
    assert data_equivalence(ahead[1], twin.reset(), exact=True)


def test_the_batch_honours_a_time_limit_and_refuses_what_it_cannot_do():
    env = gym.make_vec(IDS[0], 2, max_episode_steps=3)
    env.reset(seed=0)
    assert [env.step([0, 0])[3].all() for _ in range(3)] == [False, False, True]
    with pytest.raises(InputError, match="as a whole"):
        env.reset(options={"reset_mask": np.array([True, False])})
    with pytest.raises(InputError, match="NextStep, SameStep"):
        gym.make_vec(IDS[0], 2, autoreset_mode="Disabled")
    with pytest.raises(InputError, match="num_envs"):
        gym.make_vec(IDS[0], 10**9)


def test_rendering_shows_the_episode():
    text, picture = (gym.make(IDS[0], render_mode=mode) for mode in ("ansi", "rgb_array"))
    stages, frames = [text.reset(seed=1)[1]["stage"]], []
    picture.reset(seed=1)
    for action in [0] * 12 + [4]:
        stages.append(text.step(action)[4]["stage"])
        picture.step(action)
        frames.append(picture.render())
    rows = {line.split()[0]: line.split()[-14:] for line in text.render().splitlines()}
    assert [next(z for z in range(5) if rows[str(z)][turn] != ".") for turn in range(14)] == stages
    assert rows["redirect"] == ["."] * 13 + ["o"]
    assert len({frame.shape for frame in frames}) == 1
    assert (frames[-1] == (213, 62, 45)).all(-1).sum() == stages.count(4) * 14 * 14 > 0
    batch = gym.make_vec(IDS[0], 2, render_mode="ansi")
    batch.reset(seed=0)
    assert len(batch.render()) == 2


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_async_batches_equal_sync_ones(context):
    script = f"""
import gymnasium as gym, numpy as np
env_id = "relational_gym:{IDS[1]}"
envs = [gym.make_vec(env_id, 2, "async", {{"context": "{context}"}}), gym.make_vec(env_id, 2, "sync")]
runs = [[env.reset(seed=3)[0]] + [env.step(np.array([0, turn % 5]))[0] for turn in range(40)] for env in envs]
envs[0].close()
print(np.array_equal(*runs))
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "True\n"


def test_the_core_needs_only_numpy_and_gymnasium_and_rules_need_no_torch():
    script = """
import sys, gymnasium
before = {name.split(".")[0] for name in sys.modules}
import relational_gym, relational_gym.wrappers
relational_gym.evaluate(lambda observation: 0, episodes=3)
new = {name.split(".")[0] for name in sys.modules} - before - sys.stdlib_module_names
print(sorted(name for name in new if "cython" not in name))
import relational_agents
for name in ("exact", "planner"):
    relational_agents.make(name)
print(sorted({"torch", "wandb"} & set(sys.modules)))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "['relational_gym']\n[]\n", done.stderr
