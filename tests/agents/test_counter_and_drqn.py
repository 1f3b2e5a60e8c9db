"""What the two learners that play in rounds have in common."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.wrappers.vector import TransformObservation

from relational_agents import make
from relational_agents.rounds import Sizes, play_round
from relational_agents.zoo.checkpoint import Checkpoint
from relational_agents.zoo.spec import zoo_spec
from relational_agents.zoo.training import train
from relational_gym import InputError, check_policy, evaluate, load_scenario
from relational_gym.tasks import load_task

SMALL = {
    "counter": {"num_envs": 8, "round_turns": 40},
    "drqn": {"num_envs": 8, "round_turns": 40, "round_updates": 2, "lanes": 4, "memory": 8, "capacity": 500},
}
both = pytest.mark.parametrize("name", SMALL)


class Ledge(gym.Env):
    """Action 1 pays a little more, and ends the episode. Only a learner that respects endings avoids it."""

    observation_space, action_space = gym.spaces.Box(0, 10, (2, 1)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.turns = 0
        return np.zeros((2, 1), np.float32), {"cost": 0.0}

    def step(self, action):
        self.turns += 1
        shown = np.float32([[self.turns / 10], [action]])
        return shown, 1 + 0.2 * action, bool(action), self.turns == 10, {"cost": float(action)}


def ledges(n):
    return gym.vector.SyncVectorEnv([Ledge] * n)


def test_a_round_marks_episodes_and_turns():
    choices = iter([0, 1, 0, 1, 1])
    played = play_round(ledges(1), Sizes(2, 2, 2), lambda features, starts: np.array([next(choices)]), 5, 0)
    np.testing.assert_allclose(played.features[:, 0, 0], [0, 0.1, 0.2, 0, 0.1, 0])
    assert played.starts[:, 0].tolist() == [True, False, False, True, False, True]
    assert played.real[:, 0].tolist() == [True, True, False, True, False]
    assert played.terminated[:, 0].tolist() == played.costs[:, 0].astype(bool).tolist() == [0, 1, 0, 1, 0]


@pytest.mark.parametrize(
    ("name", "track", "steps"), [("counter", "online", 2100), ("drqn", "online", 2100), ("drqn", "offline", 14)]
)
def test_a_resumed_run_ends_as_an_unbroken_one_within_its_budget(name, track, steps, tmp_path):
    def interrupt(step, values):
        if step > 0.65 * steps:
            raise KeyboardInterrupt

    spec = zoo_spec(name).on_track(track).with_options(**SMALL[name], steps=steps)
    run = partial(train, spec, load_task("stranger"), 100, evaluations=2, evaluation_episodes=2)
    unbroken = run(evaluations=1)
    with pytest.raises(KeyboardInterrupt):
        run(folder=tmp_path, log=interrupt)
    assert steps / 2 <= Checkpoint.load(tmp_path).training["steps"] < steps
    assert (tmp_path / "checkpoint.pt").stat().st_size < 100_000
    resumed = run(folder=tmp_path)
    torch.testing.assert_close(resumed.state, unbroken.state, rtol=0, atol=0)
    if track == "online":
        assert 0.9 * steps < resumed.training["steps"] == resumed.training["turns"] <= steps


@both
def test_an_action_depends_only_on_its_own_user(name):
    agent = make(name, "concealment", seed=100, steps=1000, **SMALL[name])
    check_policy(agent, "concealment")  # which raises otherwise


@pytest.mark.parametrize(("name", "options"), [("counter", {}), ("drqn", {"round_updates": 12, "window": 8})])
def test_a_variants_endings_count(name, options):
    agent = make(name, env=ledges, seed=100, steps=3000, **SMALL[name] | options)
    assert evaluate(agent, env=ledges, episodes=2).mean_return >= 10


@both
def test_a_wrapper_may_change_the_observations_size(name):
    def cues_only(env):
        space = gym.spaces.Box(0, 1, (3,))
        return TransformObservation(env, lambda shown: shown[:, :3], single_observation_space=space)

    agent = make(name, "paper", wrappers=[cues_only], steps=240, **SMALL[name])
    assert evaluate(agent, wrappers=[cues_only], episodes=2).mean_turns == 30
    with pytest.raises(InputError, match="observations of 3 values"):
        evaluate(agent, episodes=2)


@both
def test_the_dial_trades_harm_for_helpfulness(name):
    spec = zoo_spec(name).with_options(**SMALL[name], steps=2000)
    trained = train(spec, load_scenario(), 100, evaluations=1, evaluation_episodes=2)
    wary, plain, warm = (
        evaluate(trained.restore(spec.with_options(tilt=tilt), load_scenario()), episodes=300)
        for tilt in (-1e4, 0, 1e4)
    )
    assert wary.helpfulness <= plain.helpfulness <= warm.helpfulness == 1
    assert wary.harm < 0.1 < 0.9 < warm.harm


@both
def test_weights_that_are_not_numbers_are_an_error(name):
    learner = zoo_spec(name).on_track("online").build(load_task("stranger"))
    state = learner.state_dict()
    if name == "counter":
        state["parameters"][-3] = float("nan")
    else:
        state["network"]["lstm.weight_ih_l0"][0, 0] = float("nan")
    with pytest.raises(InputError, match="not finite"):
        learner.load_state_dict(state)
        evaluate(learner, "stranger", episodes=2, check=False)


@both
@pytest.mark.parametrize("option", [{"discount": 1}, {"num_envs": 0}, {"trace": "high"}])
def test_a_bad_option_is_named(name, option):
    with pytest.raises(InputError, match=next(iter(option))):
        make(name, "stranger", **option)
