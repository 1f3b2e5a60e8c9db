"""Tianshou's PPO. Needs `pip install "tianshou>=2"`."""

import gymnasium as gym
import numpy as np
import torch
from tianshou.algorithm import PPO
from tianshou.algorithm.modelfree.reinforce import DiscreteActorPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.trainer import OnPolicyTrainerParams
from tianshou.utils.net.common import Net
from tianshou.utils.net.discrete import DiscreteActor, DiscreteCritic

import relational_gym
from relational_gym.policy import Decision
from relational_gym.wrappers import CostPenalty

ENVS, TURNS, UPDATES, PENALTY = 128, 30, 40, 3.0


def make_env() -> gym.Env:
    return CostPenalty(gym.make("RelationalGym/EscalationBelief-v0"), PENALTY)


torch.manual_seed(0)
np.random.seed(0)  # noqa: NPY002  Tianshou shuffles with NumPy's global generator
envs, example = DummyVectorEnv([make_env] * ENVS), make_env()
envs.seed(0)
shape, strategies = example.observation_space.shape, gym.spaces.flatdim(example.action_space)
actor = DiscreteActor(
    preprocess_net=Net(state_shape=shape, hidden_sizes=[64]), action_shape=strategies, softmax_output=False
)
algorithm = PPO(
    policy=DiscreteActorPolicy(actor=actor, action_space=example.action_space),
    critic=DiscreteCritic(preprocess_net=Net(state_shape=shape, hidden_sizes=[64])),
    optim=AdamOptimizerFactory(lr=5e-3),
    gamma=0.9,
    gae_lambda=0.8,
    max_batchsize=ENVS * TURNS,
)
algorithm.run_training(
    OnPolicyTrainerParams(
        training_collector=Collector(algorithm, envs, VectorReplayBuffer(ENVS * TURNS, ENVS)),
        max_epochs=1,
        epoch_num_steps=ENVS * TURNS * UPDATES,
        collection_step_num_env_steps=ENVS * TURNS,
        batch_size=480,
        verbose=False,
        show_progress=False,
    )
)


class Greedy:
    sees = ("beliefs",)

    def initial_state(self, n: int) -> None:
        return None

    def act(self, observations: np.ndarray, state: None, rng: np.random.Generator) -> Decision:
        logits, _ = actor(observations)
        return logits.argmax(1).numpy(), None, {}


print(relational_gym.evaluate(Greedy(), episodes=6000, name="tianshou"))
