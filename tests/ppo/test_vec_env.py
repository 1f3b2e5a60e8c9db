import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers.vector import RecordEpisodeStatistics
from sb3_contrib.common.maskable.utils import get_action_masks, is_masking_supported
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor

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


def test_a_single_environment_is_refused():
    with pytest.raises(InputError, match="takes a batch"):
        SB3VecEnv(gym.make("RelationalGym/Escalation-v0"))


def personal(mode):
    return gym.make_vec("RelationalGym/Personal-v0", N, autoreset_mode=mode, max_episode_steps=40)


def sync_personal(mode):
    options = {"vector_kwargs": {"autoreset_mode": mode}, "max_episode_steps": 40}
    return gym.make_vec("RelationalGym/Personal-v0", N, vectorization_mode="sync", **options)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
@pytest.mark.parametrize("make", [personal, sync_personal])
def test_episodes_that_end_one_by_one_keep_their_last_turn_and_their_statistics(make, mode):
    env = SB3VecEnv(RecordEpisodeStatistics(make(mode)))
    env.seed(1)
    env.reset()
    returns, lengths, endings = np.zeros(N), np.zeros(N, int), set()
    for _ in range(90):
        observations, rewards, dones, infos = env.step(np.zeros(N, int))
        returns, lengths = returns + rewards, lengths + 1
        np.testing.assert_allclose(rewards, [1 - 10 * info["cost"] for info in infos])  # so no step is a mere reset
        assert observations[:, 4].tolist() == (~dones).tolist()  # a new user has no previous strategy
        assert ["episode" in info for info in infos] == dones.tolist()
        for row in np.flatnonzero(dones):
            info = infos[row]
            assert info["terminal_observation"][4] == 1 and env.reset_infos[row]["cost"] == 0
            assert (info["episode"]["r"], info["episode"]["l"]) == (returns[row], lengths[row])
            assert lengths[row] == 40 or not info["TimeLimit.truncated"]
            endings.add((info["TimeLimit.truncated"], info["cost"]))
        returns[dones] = lengths[dones] = 0
    assert endings >= {(True, 1), (False, 1)}


def test_another_librarys_batch_steps_as_sb3s_own_does():
    ours = SB3VecEnv(gym.make_vec("CartPole-v1", 3, vectorization_mode="sync"))
    theirs = DummyVecEnv([lambda: gym.make("CartPole-v1")] * 3)
    ours.seed(4)
    theirs.seed(4)
    np.testing.assert_array_equal(ours.reset(), theirs.reset())
    endings = 0
    for actions in np.random.default_rng(0).integers(2, size=(80, 3)):
        (*got, infos), (*expected, expected_infos) = ours.step(actions), theirs.step(actions)
        np.testing.assert_equal(got, expected)
        for row in np.flatnonzero(got[2]):
            np.testing.assert_equal(infos[row], expected_infos[row])
            endings += 1
    assert endings > 5


def test_a_batch_that_ignores_reset_masks_is_refused():
    env = SB3VecEnv(gym.make_vec("CartPole-v1", 8, vectorization_mode="vector_entry_point"))
    env.seed(0)
    env.reset()
    with pytest.raises(InputError, match="cannot reset some episodes"):
        for _ in range(50):
            env.step(np.zeros(8, int))
