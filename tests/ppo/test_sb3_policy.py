from itertools import islice

import gymnasium as gym
import numpy as np
import pytest
import torch
import yaml
from sb3_contrib import QRDQN, MaskablePPO, RecurrentPPO
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack, VecNormalize

from relational_agents.sb3 import SB3Policy, SB3VecEnv
from relational_agents.zoo.making import make
from relational_agents.zoo.spec import AgentSpec
from relational_gym import InputError, check_policy, evaluate, load_scenario, wrappers
from relational_gym.evaluation.rollout import env_for, rollout
from relational_gym.tasks import load_task

RAW, BELIEF = "RelationalGym/Escalation-v0", "RelationalGym/EscalationBelief-v0"
PAPER = load_scenario()
SMALL = {"n_steps": 30, "batch_size": 30, "n_epochs": 1, "seed": 0}


def turns_of(policy, problem=PAPER):
    turns = rollout(policy, env_for(policy, problem, 24), np.random.default_rng(1), np.random.default_rng(2))
    return list(islice(turns, 30))


def actions_of(policy):
    return np.array([turn.actions for turn in turns_of(policy)])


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


def test_a_saved_model_is_never_scored_without_its_shield_or_its_rescaling(tmp_path):
    model = eager(PPO("MlpPolicy", wrappers.Shielded(gym.make(RAW), delta=0.05, replace=True), **SMALL))
    model.save(tmp_path / "shielded")
    with pytest.raises(InputError, match=r"replacing shield; give delta=0\.05, plan_horizon=2"):
        SB3Policy(PPO.load(tmp_path / "shielded"))
    loaded = SB3Policy(PPO.load(tmp_path / "shielded"), PAPER.knowledge, delta=0.05)
    assert np.array_equal(actions_of(loaded), actions_of(SB3Policy(model)))
    PPO("MlpPolicy", gym.wrappers.NormalizeObservation(gym.make(RAW)), **SMALL).save(tmp_path / "scaled")
    with pytest.raises(InputError, match="other bounds"):
        SB3Policy(PPO.load(tmp_path / "scaled"))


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


def test_a_shield_in_another_process_is_kept():
    def shielded():
        return wrappers.Shielded(gym.make(RAW), delta=0.05, replace=True)

    env = SubprocVecEnv([shielded] * 2, start_method="fork")
    model = eager(PPO("MlpPolicy", env, **SMALL))
    try:
        policy = SB3Policy(model)
    finally:
        env.close()
    expected = actions_of(SB3Policy(eager(PPO("MlpPolicy", DummyVecEnv([shielded] * 2), **SMALL))))
    np.testing.assert_array_equal(actions_of(policy), expected)
    assert expected.any()  # so the shield did replace something
    with pytest.raises(InputError, match="have closed"):
        SB3Policy(model)


def test_a_shield_inside_a_sync_batch_is_kept():
    batch = gym.make_vec(RAW, 2, vectorization_mode="sync", wrappers=[lambda env: wrappers.Shielded(env, replace=True)])
    assert actions_of(SB3Policy(eager(PPO("MlpPolicy", SB3VecEnv(batch), **SMALL)))).any()


@pytest.mark.parametrize("kind", [PPO, DQN])
def test_a_model_loaded_with_a_new_environment_is_never_shown_raw_observations(kind, tmp_path):
    def raw():
        return SB3VecEnv(gym.make_vec(RAW, 4))

    env, saved, statistics = VecNormalize(raw()), tmp_path / "model.zip", tmp_path / "statistics.pkl"
    model = varied(kind("MlpPolicy", env, **SMALL if kind is PPO else {"buffer_size": 200}).learn(120))
    model.save(saved)
    env.save(statistics)
    for wrong in (raw(), VecNormalize(raw())):
        with pytest.raises(InputError, match="VecNormalize"):
            SB3Policy(kind.load(saved, env=wrong))
    expected = actions_of(SB3Policy(model))
    restored = SB3Policy(kind.load(saved, env=VecNormalize.load(statistics, raw())))
    for policy in (restored, SB3Policy(kind.load(saved, env=raw()), normalizer=statistics)):
        np.testing.assert_array_equal(actions_of(policy), expected)


@pytest.mark.parametrize("stack_first", [True, False])
def test_stacked_and_normalised_frames_are_those_of_sb3s_own_wrappers(stack_first, tmp_path):
    batch = gym.make_vec(RAW, 24)
    if stack_first:
        env = normalizer = VecNormalize(VecFrameStack(SB3VecEnv(batch), 3))
    else:
        normalizer = VecNormalize(SB3VecEnv(batch))
        env = VecFrameStack(normalizer, 3)
    model = varied(PPO("MlpPolicy", env, **SMALL | {"batch_size": 720}).learn(1))
    model.save(tmp_path / "model.zip")
    normalizer.save(tmp_path / "statistics.pkl")
    normalizer.training = False
    saved = {"model": tmp_path / "model.zip", "algorithm": "PPO", "normalizer": tmp_path / "statistics.pkl"}
    for policy in (SB3Policy(model), SB3Policy(**saved, frames=3)):
        shown, state = env.reset(), policy.initial_state(24)
        for _ in range(8):
            raw = normalizer.get_original_obs()[:, -11:]
            actions, state, _ = policy.act(raw, state, None)
            np.testing.assert_array_equal(actions, model.predict(shown, deterministic=True)[0])
            shown = env.step(actions)[0]
    with pytest.raises(InputError, match="frames"):
        evaluate(SB3Policy(**saved), episodes=3)


def test_wrappers_that_cannot_be_repeated_are_refused(tmp_path):
    env = gym.wrappers.TransformObservation(gym.make(RAW), lambda shown: 1 - 2 * shown, None)
    model = PPO("MlpPolicy", env, **SMALL).learn(30)
    model.save(tmp_path / "model.zip")
    with pytest.raises(InputError, match="wrapper"):
        SB3Policy(tmp_path / "model.zip", algorithm="PPO")
    with pytest.raises(InputError, match="TransformObservation"):
        SB3Policy(model)
    assert SB3Policy(model, trust_wrappers=True).sees == ()
    with pytest.raises(InputError, match="StickyAction"):
        SB3Policy(PPO("MlpPolicy", gym.wrappers.StickyAction(gym.make(RAW), 0.5), **SMALL))


@pytest.mark.parametrize("kind", [PPO, DQN])
def test_weights_that_are_not_numbers_are_an_error(kind):
    model = kind("MlpPolicy", gym.make(RAW), **SMALL if kind is PPO else {"buffer_size": 10})
    policy = SB3Policy(model)
    for parameter in model.policy.parameters():
        parameter.data.fill_(float("nan"))
    with pytest.raises(InputError, match="not finite"):
        SB3Policy(model)
    with pytest.raises(ValueError, match=r"not finite|invalid values"):
        evaluate(policy, episodes=3)


@pytest.mark.parametrize("with_beliefs", [False, True])
def test_a_model_trained_on_a_task_is_shown_what_it_saw(with_beliefs, tmp_path):
    env = gym.make("RelationalGym/Concealment-v0")
    model = varied(PPO("MlpPolicy", wrappers.Belief(env) if with_beliefs else env, **SMALL).learn(30))
    model.save(tmp_path / "model.zip")
    for policy in (SB3Policy(model), SB3Policy(tmp_path / "model.zip", algorithm="PPO")):
        for turn in turns_of(policy, load_task("concealment")):
            np.testing.assert_array_equal(turn.actions, model.predict(turn.observations, deterministic=True)[0])
