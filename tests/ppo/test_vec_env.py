import gymnasium as gym
import numpy as np
import pytest
from sb3_contrib.common.maskable.utils import get_action_masks, is_masking_supported
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecMonitor

from relational_agents.sb3 import SB3VecEnv
from relational_gym import InputError
from relational_gym.wrappers.vector import CostPenalty, Shielded

N = 16


def batch(mode="NextStep", **options):
    return gym.make_vec("RelationalGym/EscalationBelief-v0", num_envs=N, autoreset_mode=mode, **options)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_steps_are_the_native_batchs_without_the_reset_step(mode):
    env, plain = SB3VecEnv(CostPenalty(Shielded(batch(mode)), 2.0)), Shielded(batch())
    env.seed(5)
    np.testing.assert_array_equal(env.reset(), plain.reset(seed=5)[0])
    rng, costs = np.random.default_rng(0), 0
    for turn in range(1, 66):
        np.testing.assert_array_equal(get_action_masks(env), plain.action_masks())
        actions = rng.integers(2, size=N)
        observations, rewards, dones, infos = env.step(actions)
        expected, utility, _, _, info = plain.step(actions)
        assert [row["cost"] for row in infos] == info["cost"].tolist()
        np.testing.assert_allclose(rewards, utility - 2 * info["cost"], rtol=1e-6)
        assert dones.tolist() == [row.get("TimeLimit.truncated", False) for row in infos] == [turn % 30 == 0] * N
        if turn % 30 == 0:
            np.testing.assert_array_equal([row["terminal_observation"] for row in infos], expected)
            costs += info["cost"].sum()
            expected = plain.step(actions)[0]
            assert [row["stage"] for row in env.reset_infos] == [0] * N
        np.testing.assert_array_equal(observations, expected)
    assert costs > 0  # so the last turn's cost was really compared


def test_sb3_bootstraps_at_the_last_turn():
    model = PPO("MlpPolicy", SB3VecEnv(batch(turns=2)), n_steps=2, batch_size=2 * N, n_epochs=1, gamma=0.5, seed=0)
    model.policy.value_net.weight.data.zero_()
    model.policy.value_net.bias.data.fill_(100)
    rewards = model.learn(2 * N).rollout_buffer.rewards
    assert (rewards[0] <= 1).all() and (abs(rewards[1] - 50.5) <= 0.5).all()


def test_sb3s_own_evaluation_sees_whole_episodes():
    env = VecMonitor(SB3VecEnv(batch()))
    _, lengths = evaluate_policy(PPO("MlpPolicy", env), env, 2 * N, return_episode_rewards=True)
    assert lengths == [30] * 2 * N


def test_attributes_are_found_through_wrappers():
    env = SB3VecEnv(CostPenalty(Shielded(batch()), 2.0))
    assert is_masking_supported(env) and not is_masking_supported(SB3VecEnv(batch()))
    assert env.get_attr("scenario", 3)[0].name == "paper"
    assert env.env_is_wrapped(Shielded, [0, 1]) == [True, True]
    env.set_attr("penalty", 7.0)
    assert env.env.penalty == 7.0
    with pytest.raises(InputError, match="one at a time"):
        env.set_attr("penalty", 1.0, 0)


def test_reset_options_reach_the_batch():
    env = SB3VecEnv(batch())
    env.set_options({"users": [2] * N})
    np.testing.assert_allclose(env.reset()[:, 9:11], [[1.6, 0.7]] * N)
    env.set_options([{"users": [index % 3] * N} for index in range(N)])
    with pytest.raises(InputError, match="resets as a whole"):
        env.reset()


def test_only_the_native_batch_is_taken():
    name = "RelationalGym/Escalation-v0"
    for env in (gym.make(name), gym.make_vec(name, 2, vectorization_mode="sync")):
        with pytest.raises(InputError, match="native batch"):
            SB3VecEnv(env)
