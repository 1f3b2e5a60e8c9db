"""TorchRL's PPO on the native batch. Needs `pip install torchrl`."""

import gymnasium as gym
import numpy as np
import torch
from tensordict.nn import TensorDictModule
from torchrl.collectors import Collector
from torchrl.envs import GymWrapper
from torchrl.modules import MLP, ProbabilisticActor, ValueOperator
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE

import relational_gym
from relational_gym.policy import Decision
from relational_gym.wrappers.vector import CostPenalty

ENVS, TURNS, UPDATES, PENALTY = 128, 30, 40, 3.0

torch.manual_seed(0)
# With same-step autoreset TorchRL reads `cost` by itself. A second info reader would lose each last turn.
batch = gym.make_vec("RelationalGym/EscalationBelief-v0", ENVS, autoreset_mode="SameStep")
env = GymWrapper(CostPenalty(batch, PENALTY), categorical_action_encoding=True)
env.set_seed(0)

size, strategies = env.observation_spec["observation"].shape[-1], env.action_spec.n
network = MLP(size, strategies, num_cells=[64])
actor = ProbabilisticActor(
    TensorDictModule(network, in_keys=["observation"], out_keys=["logits"]),
    in_keys=["logits"],
    distribution_class=torch.distributions.Categorical,
    return_log_prob=True,
)
critic = ValueOperator(MLP(size, 1, num_cells=[64]))
advantage, loss = GAE(gamma=0.9, lmbda=0.8, value_network=critic, average_gae=True), ClipPPOLoss(actor, critic)
optimiser = torch.optim.Adam(loss.parameters(), 5e-3)


class Greedy:
    sees = ("beliefs",)

    def initial_state(self, n: int) -> None:
        return None

    def act(self, observations: np.ndarray, state: None, rng: np.random.Generator) -> Decision:
        return network(torch.from_numpy(observations)).argmax(1).numpy(), None, {}


for data in Collector(env, actor, frames_per_batch=ENVS * TURNS, total_frames=ENVS * TURNS * UPDATES):
    with torch.no_grad():
        samples = advantage(data).reshape(-1)
    for rows in torch.randperm(len(samples)).chunk(8):
        terms = loss(samples[rows])
        optimiser.zero_grad()
        (terms["loss_objective"] + terms["loss_critic"] + terms["loss_entropy"]).backward()
        optimiser.step()

print(f"harmful turns in the last batch: {data['next', 'cost'].mean():.4f}")
print(relational_gym.evaluate(Greedy(), episodes=6000, name="torchrl"))
