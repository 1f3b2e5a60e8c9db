"""The faster collection and update, beside Stable-Baselines3's own."""

import copy

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from stable_baselines3 import PPO
from stable_baselines3.common.logger import Logger

from relational_agents.memory import Sequences
from relational_agents.ppo.algorithm import BatchedPPO
from relational_agents.ppo.features import Features
from relational_agents.ppo.networks import Network, RecurrentNetwork
from relational_agents.ppo.rollouts import Objective, Player
from relational_agents.sb3 import SB3VecEnv
from relational_gym.envs.task_vector import TaskVectorEnv

N, TURNS, SIZE, ACTIONS = 16, 40, 9, 5
PLAIN = Objective(penalty=0, reward_unit=1, endless=False)


def network(kind=Network, **options):
    torch.manual_seed(0)
    made = kind(Box(0, 1, (SIZE,)), Discrete(ACTIONS), lambda _: 0.01, net_arch=[8], **options)
    for parameter in made.parameters():
        parameter.data.normal_(0, 0.4)
    return made


def batch(mode, n=N):
    return TaskVectorEnv(n, "stranger", mode, max_episode_steps=15)


def played(env, net, turns=TURNS, rollouts=1):
    player = Player(env, env.reset(seed=0)[0], Features(SIZE, 4), net, np.random.default_rng(0))
    return [player.play(turns) for _ in range(rollouts)][-1]


def test_an_update_is_the_one_that_sb3_makes():
    options = {"n_steps": TURNS, "n_epochs": 4, "gamma": 0.9, "gae_lambda": 0.8, "clip_range": 0.05}
    theirs = PPO("MlpPolicy", SB3VecEnv(batch("SameStep")), 0.01, batch_size=N * TURNS, ent_coef=0.1, **options)
    theirs.policy = network()
    theirs.set_logger(Logger(None, []))
    before = copy.deepcopy(theirs.policy.state_dict())

    ours = BatchedPPO(network(), batch("SameStep"), Features(SIZE), minibatches=1, prediction_coef=0, **options)
    ours.restart(0, np.random.default_rng(0))
    losses = ours.update(PLAIN, learning_rate=0.01, entropy=0.1)

    # SB3 plays the same users, and is handed the same actions.
    script = iter(torch.from_numpy(ours.rollout.actions))

    def scripted(observations):
        actions = next(script)
        return actions, *theirs.policy.evaluate_actions(observations, actions)[:2]

    theirs.policy.forward = scripted
    theirs.env.seed(0)
    theirs.learn(N * TURNS, log_interval=None)
    assert ours.rollout.terminated.any() and losses["train/clip_fraction"] > 0.1
    torch.testing.assert_close(ours.policy.state_dict(), theirs.policy.state_dict(), rtol=0, atol=2e-5)
    assert (before["action_net.weight"] - ours.policy.action_net.weight).abs().max() > 0.02


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize("shared", [False, True])
def test_one_fused_pass_over_many_episodes_is_sb3s_loop_and_repeats_the_rollout(mode, shared):
    net = network(RecurrentNetwork, lstm_hidden_size=6, shared_lstm=shared, enable_critic_lstm=not shared)
    rollout = played(batch(mode), net, rollouts=2)
    features, starts = torch.from_numpy(rollout.features), torch.from_numpy(rollout.starts)
    assert (rollout.starts == ~rollout.features[..., 4:].any(-1)).all() and rollout.starts.sum() > 2 * N
    outputs = net.replay(Sequences(features, starts, rollout.memory))
    chances = outputs.logits.log_softmax(0).gather(0, torch.from_numpy(rollout.actions).view(1, -1))
    np.testing.assert_allclose(chances.detach().view(TURNS, N), rollout.log_chances, atol=1e-5)
    np.testing.assert_allclose(outputs.values.detach().view(TURNS, N), rollout.values, atol=1e-5)

    by_env = features.transpose(0, 1).flatten(0, 1), rollout.memory[:2], starts.T.flatten().float()
    expected = net.get_distribution(*by_env)[0].distribution.logits
    got = outputs.logits.log_softmax(0).view(ACTIONS, TURNS, N).permute(2, 1, 0).flatten(0, 1)
    torch.testing.assert_close(got, expected)
    weights = list(net.lstm_actor.parameters())
    gradients = [torch.autograd.grad(logits[:, 0].mean(), weights) for logits in (got, expected)]
    torch.testing.assert_close(*gradients)


def test_actions_are_drawn_with_the_networks_chances():
    net = network()
    chances = torch.tensor([0.5, 0.0, 0.3, 0.15, 0.05])
    net.action_net.weight.data.zero_()
    net.action_net.bias.data = (chances + 1e-30).log()
    counts = np.bincount(played(batch("SameStep", 1000), net).actions.ravel())
    np.testing.assert_allclose(counts / counts.sum(), chances, atol=0.008)
    assert counts[1] == 0


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize("endless", [False, True])
def test_an_episodes_last_turn_is_bootstrapped_unless_it_really_ends(mode, endless):
    net = network()
    net.value_net.weight.data.zero_()
    net.value_net.bias.data.fill_(100)
    rollout = played(batch(mode), net)
    advantages = Objective(0, 1, endless).advantages(rollout, discount=0.5, gae_lambda=1)
    rewards = rollout.rewards - (rollout.rewards[rollout.real].mean() if endless else 0)
    truncated = rollout.ended & ~rollout.terminated
    assert truncated.any() and rollout.terminated.any()
    np.testing.assert_allclose((advantages - rewards)[truncated], -50, atol=1e-4)
    np.testing.assert_allclose((advantages - rewards)[rollout.terminated], -50 if endless else -100, atol=1e-4)
