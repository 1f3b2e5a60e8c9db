"""The PPO learners on the suite's tasks, and on variants."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.wrappers.vector import TransformObservation

from relational_agents.zoo.checkpoint import Checkpoint
from relational_agents.zoo.making import make
from relational_agents.zoo.spec import zoo_spec
from relational_agents.zoo.training import train
from relational_gym import InputError, evaluate
from relational_gym.envs.task_vector import TaskVectorEnv
from relational_gym.tasks import load_task

SMALL = {"num_envs": 8, "minibatches": 2, "epochs": 1, "rollout_turns": 32, "round_updates": 2}


def small(name, track, **options):
    return zoo_spec(name).on_track(track).with_options(**SMALL | {"steps": 2100} | options)


@pytest.mark.parametrize(("name", "track"), [("ppo_recurrent", "online"), ("ppo_shielded", "model")])
def test_a_resumed_run_ends_as_an_unbroken_one_within_its_budget(name, track, tmp_path):
    def interrupt(step, values):
        if step > 1200:
            raise KeyboardInterrupt

    run = partial(train, small(name, track), load_task("stranger"), 100, evaluations=2, evaluation_episodes=2)
    unbroken = run()
    with pytest.raises(KeyboardInterrupt):
        run(folder=tmp_path, log=interrupt)
    assert 0 < Checkpoint.load(tmp_path).training["steps"] < 1200
    resumed = run(folder=tmp_path)
    torch.testing.assert_close(resumed.state["network"], unbroken.state["network"], rtol=0, atol=0)
    assert 2100 - 32 < resumed.training["steps"] == resumed.training["turns"] <= 2100


def test_belief_features_are_the_margins_of_the_posterior():
    task = load_task("personal")
    users, layout = task.users, task.knowledge.layout
    features = small("ppo", "model").build(task).features
    first = features.see(None, layout.observation([[1, 0, 0, 0]], -1))
    second = features.see(first.state, layout.observation([[1, 1, 0, 0]], 2)).features[0, layout.size :]
    posterior = np.einsum("ks,kst->kt", users.start * users.messages[:, -1, :, 1], users.transitions[:, 2])
    posterior *= users.messages[:, 2, :, 3]
    posterior /= posterior.sum()
    np.testing.assert_allclose(((second + 1) / 4) ** 2, [*posterior.sum(1), *posterior.sum(0)], atol=1e-6)


def test_each_cue_is_paired_with_the_previous_strategy():
    task = load_task("stranger")
    observations = task.briefing.layout.observation([[1, 0, 0, 1], [1, 1, 0, 0]], [3, -1])
    features = small("ppo_recurrent", "online").build(task).features.see(None, observations).features
    np.testing.assert_array_equal(features[:, :9], observations)
    assert features[:, 9:].tolist() == [[0] * 12 + [1, -1, -1, 1] + [0] * 4, [0] * 20]


def test_the_recurrent_learner_beats_every_constant_strategy():
    agent = make("ppo_recurrent", "stranger", track="few_users", seed=100, steps=50_000)
    assert evaluate(agent, "stranger", episodes=200, seed=100, check=False).score > 30


@pytest.mark.parametrize(("limit", "rises"), [(0.05, True), (90.0, False)])
def test_a_cost_limit_replaces_the_price_by_a_multiplier(limit, rises):
    task, rows = load_task("stranger"), []
    learner = small("ppo_recurrent", "online", cost_limit=limit, num_envs=32).build(task)
    start = learner.penalty
    list(learner.learn(partial(TaskVectorEnv, task=task), 100, 8000, lambda step, values: rows.append(values)))
    assert all(row["train/reward"] == pytest.approx(row["train/helpfulness"]) for row in rows)
    assert rows[-1]["train/summed_cost"] == pytest.approx(100 * rows[-1]["train/harmful_turns"], rel=0.4)
    assert learner.penalty > start if rises else learner.penalty < start


class Ledge(gym.Env):
    """Action 1 pays a little more, and ends the episode. Only a learner that respects endings avoids it."""

    observation_space, action_space = gym.spaces.Box(0, 1, (2, 3)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.turns = 0
        return np.ones((2, 3), np.float32), {}

    def step(self, action):
        self.turns += 1
        return np.ones((2, 3), np.float32), 10.0 + 2 * action, bool(action), self.turns == 10, {"cost": 0.0}


@pytest.mark.parametrize(("name", "mode"), [("ppo", "SameStep"), ("ppo_recurrent", "NextStep")])
def test_a_variants_endings_count(name, mode):
    def ledges(n):
        return gym.vector.SyncVectorEnv([Ledge] * n, autoreset_mode=mode)

    agent = make(name, env=ledges, seed=100, steps=4000, learning_rate=0.01, temperature=0, **SMALL)
    assert evaluate(agent, env=ledges, episodes=2).mean_return == 100


def test_a_wrapper_may_change_the_observations_size():
    def cues_only(env):
        return TransformObservation(
            env, lambda shown: shown[:, :4], single_observation_space=gym.spaces.Box(0, 1, (4,))
        )

    agent = make("ppo", "paper", wrappers=[cues_only], beliefs=False, steps=240, num_envs=8)
    assert evaluate(agent, wrappers=[cues_only], episodes=2).mean_turns == 30
    with pytest.raises(InputError, match="beliefs=false"):
        make("ppo", "paper", wrappers=[cues_only], steps=240)


def test_what_a_track_withholds_is_refused_by_name():
    with pytest.raises(InputError, match="track=model"):
        small("ppo", "online", beliefs=True).build(load_task("stranger"))
    with pytest.raises(InputError, match="cost_limit"):
        zoo_spec("ppo_lagrangian").on_track()
