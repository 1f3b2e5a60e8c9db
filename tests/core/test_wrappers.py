import copy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence

from relational_gym import InputError, load_scenario, wrappers
from relational_gym.shield import safety_table

ID = "RelationalGym/Escalation-v0"


def stacked(env, kind):
    return kind.CostPenalty(kind.Shielded(kind.TrueStage(kind.Belief(env)), delta=0.05, replace=True), penalty=3.0)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_batched_wrappers_equal_the_single_ones(mode):
    native = stacked(gym.make_vec(ID, 1, scenario="shift", autoreset_mode=mode), wrappers.vector)
    sync = gym.vector.SyncVectorEnv([lambda: stacked(gym.make(ID, scenario="shift"), wrappers)], autoreset_mode=mode)
    assert native.observation_space == sync.observation_space
    assert data_equivalence(native.reset(seed=1), sync.reset(seed=1))
    penalised = 0
    for turn in range(900):
        ours, theirs = native.step(np.array([turn % 7 // 6])), sync.step(np.array([turn % 7 // 6]))
        if "final_obs" in theirs[4]:
            theirs[4]["final_obs"] = np.stack(theirs[4]["final_obs"])
        assert data_equivalence(ours, theirs)
        penalised += ours[1][0] < 0
    assert penalised


def test_the_wrappers_do_what_they_say():
    known, n = load_scenario().knowledge, 300
    table = safety_table(known, 2, 8)
    env = stacked(gym.make_vec(ID, n), wrappers.vector)
    observations, info = env.reset(seed=0)
    replacements = np.zeros(n)
    for _ in range(30):
        beliefs = observations[:, 11:26].reshape(n, 3, 5)
        value = np.einsum("nmpz,nmz->nmp", table[known.profile_of(observations)], beliefs).min(1)
        expected = (value >= 0.95).reshape(n, 5, 5).any(2)
        assert np.array_equal(info["nothing_admissible"], ~expected.any(1))
        expected[~expected.any(1), 4] = True
        assert np.array_equal(info["action_mask"], expected)
        assert np.array_equal(env.env.action_masks(), expected)
        observations, rewards, _, _, info = env.step(np.zeros(n, int))
        played = observations[:, 4:9].argmax(1)
        replacements += played != 0
        assert np.array_equal(played, np.where(expected[:, 0], 0, 4))
        assert np.array_equal(info["replacements"], replacements)
        assert np.array_equal(observations[:, 26:].argmax(1), info["stage"])
        assert np.array_equal(rewards, known.utility[played] - 3 * (info["stage"] == 4))
    assert replacements.all()


def test_the_belief_id_is_the_belief_wrapper():
    wrapped, registered = wrappers.Belief(gym.make(ID)), gym.make("RelationalGym/EscalationBelief-v0")
    assert wrapped.observation_space == registered.observation_space
    assert wrapped.observation_space.shape == (26,)
    assert data_equivalence(wrapped.reset(seed=2), registered.reset(seed=2), exact=True)
    assert all(data_equivalence(wrapped.step(0), registered.step(0), exact=True) for _ in range(30))


def test_a_wrapped_environment_is_rebuilt_from_its_spec_and_copied():
    env = stacked(gym.make(ID), wrappers)
    rebuilt = gym.make(gym.envs.registration.EnvSpec.from_json(env.spec.to_json()))
    assert data_equivalence(env.reset(seed=0), rebuilt.reset(seed=0), exact=True)
    twin = copy.deepcopy(env)
    runs = [tuple(each.step(0) for _ in range(30)) for each in (env, rebuilt, twin)]
    assert data_equivalence(runs[0], runs[1], exact=True)
    assert data_equivalence(runs[0], runs[2], exact=True)


def test_a_wrapper_refuses_another_environment():
    with pytest.raises(InputError, match="one of relational-gym's environments"):
        wrappers.Belief(gym.make("CartPole-v1"))
    with pytest.raises(InputError, match="wrap each environment"):
        wrappers.vector.Belief(gym.make_vec(ID, 2, "sync"))
