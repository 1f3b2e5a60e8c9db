import gymnasium as gym
import numpy as np
import pytest
import torch
import yaml
from sb3_contrib import QRDQN, MaskablePPO, RecurrentPPO
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.vec_env import VecNormalize

from relational_agents.sb3 import SB3Policy, SB3VecEnv
from relational_agents.zoo.making import make
from relational_agents.zoo.spec import AgentSpec
from relational_gym import InputError, check_policy, evaluate, load_scenario, wrappers
from relational_gym.evaluation.rollout import env_for, rollout

RAW, BELIEF = "RelationalGym/Escalation-v0", "RelationalGym/EscalationBelief-v0"
PAPER = load_scenario()
SMALL = {"n_steps": 30, "batch_size": 30, "n_epochs": 1, "seed": 0}


def turns_of(policy):
    return list(rollout(policy, env_for(policy, PAPER, 24), np.random.default_rng(1), np.random.default_rng(2)))


def varied(model):
    """Large random weights, so that the action depends on the observation."""
    torch.manual_seed(3)
    for parameter in model.policy.parameters():
        parameter.data.normal_(0, 0.5 if parameter.ndim > 1 else 0.01)
    return model


def eager(model):
    """Always prefers the more useful strategy."""
    model.policy.action_net.weight.data.zero_()
    model.policy.action_net.bias.data = torch.tensor(PAPER.knowledge.utility, dtype=torch.float32)
    return model


@pytest.mark.parametrize("env_id", [RAW, BELIEF])
@pytest.mark.parametrize("kind", [PPO, DQN, QRDQN, RecurrentPPO])
def test_actions_are_the_models_own_predictions(kind, env_id, tmp_path):
    options = {"buffer_size": 100, "learning_starts": 20} if kind in (DQN, QRDQN) else SMALL
    if kind is RecurrentPPO:
        model = kind("MlpLstmPolicy", gym.make(env_id), policy_kwargs={"lstm_hidden_size": 8}, **options)
    else:
        model = kind("MlpPolicy", gym.make(env_id), **options)
    varied(model.learn(30)).save(tmp_path / "model")
    for policy in (SB3Policy(model), SB3Policy(tmp_path / "model", algorithm=kind.__name__)):
        state, turns = None, turns_of(policy)
        for turn in turns:
            expected, state = model.predict(turn.observations, state, deterministic=True)
            np.testing.assert_array_equal(turn.actions, expected)
        assert len(np.unique([turn.actions for turn in turns])) > 1
    check_policy(policy, turns=4)


def test_a_masked_model_that_prefers_utility_is_the_myopic_shield(tmp_path):
    env = SB3VecEnv(wrappers.vector.Shielded(gym.make_vec(RAW, 2), delta=0.05))
    model = eager(MaskablePPO("MlpPolicy", env, **SMALL).learn(60))
    model.save(tmp_path / "model.zip")
    config = f"""
        _target_: relational_agents.sb3.SB3Policy
        model: {tmp_path / "model.zip"}
        algorithm: MaskablePPO
        delta: 0.05
        dial: {{name: delta, values: [0.01, 0.1]}}
    """
    expected = evaluate(make("myopic_shield", delta=0.05), episodes=300)
    assert expected.shares["nothing_admissible"] > 0
    for policy in (SB3Policy(model), AgentSpec.from_config(yaml.safe_load(config), "mine").build(PAPER)):
        results = evaluate(policy, episodes=300)
        assert (results.helpfulness, results.shares) == (expected.helpfulness, expected.shares)

    with pytest.raises(InputError, match="needs its masks"):
        SB3Policy(tmp_path / "model.zip", PAPER.knowledge, algorithm="MaskablePPO")
    with pytest.raises(InputError, match="not a saved PPO model"):
        SB3Policy(tmp_path / "model.zip", algorithm="PPO")
    with pytest.raises(InputError, match="another set"):
        SB3Policy(model, load_scenario("gentle").knowledge)
    assert evaluate(SB3Policy(model, unmasked=True), episodes=30).helpfulness == 1


def test_a_model_trained_behind_a_replacing_shield_keeps_it():
    model = eager(PPO("MlpPolicy", wrappers.Shielded(gym.make(RAW), replace=True), **SMALL))
    env = wrappers.vector.Shielded(gym.make_vec(RAW, 24), replace=True)
    env.np_random = np.random.default_rng(1)
    env.reset()
    for turn in turns_of(SB3Policy(model)):
        _, rewards, _, _, info = env.step(np.zeros(24, int))
        np.testing.assert_array_equal(turn.rewards, rewards)
    assert info["replacements"].sum() > 0


def test_normalised_observations_are_not_forgotten(tmp_path):
    env = VecNormalize(SB3VecEnv(gym.make_vec(BELIEF, 4)))
    model = varied(PPO("MlpPolicy", env, **SMALL).learn(120))
    model.save(tmp_path / "model.zip")
    env.save(tmp_path / "statistics.pkl")
    with pytest.raises(InputError, match="VecNormalize"):
        SB3Policy(tmp_path / "model.zip", algorithm="PPO")
    loaded = SB3Policy(tmp_path / "model.zip", algorithm="PPO", normalizer=tmp_path / "statistics.pkl")
    for turn in turns_of(SB3Policy(model)) + turns_of(loaded):
        expected, _ = model.predict(env.normalize_obs(turn.observations), deterministic=True)
        np.testing.assert_array_equal(turn.actions, expected)


def test_tilt_runs_from_the_least_useful_strategy_to_the_most():
    model = PPO("MlpPolicy", gym.make(RAW), **SMALL)
    assert [evaluate(SB3Policy(model, tilt=tilt), episodes=3).helpfulness for tilt in (-100, 100)] == [0.25, 1]


def test_mistakes_are_named(tmp_path):
    model = PPO("MlpPolicy", gym.make(BELIEF), **SMALL)
    with pytest.raises(InputError, match=r"shape \(26,\).*gives \(56,\)"):
        evaluate(SB3Policy(model), "hidden_profile", 3)
    with pytest.raises(InputError, match="cannot read model"):
        SB3Policy(tmp_path / "absent.zip", algorithm="PPO")
    model.save(tmp_path / "model.zip")
    with pytest.raises(InputError, match="unknown algorithm None"):
        SB3Policy(tmp_path / "model.zip")
    with pytest.raises(InputError, match="not a saved DQN model"):
        SB3Policy(tmp_path / "model.zip", algorithm="DQN")
    with pytest.raises(InputError, match="needs knowledge"):
        SB3Policy(tmp_path / "model.zip", algorithm="PPO", tilt=1.0)
