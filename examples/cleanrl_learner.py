"""PPO in one file, in the manner of CleanRL, as a learner that `relational-train` can run.

Copy it into your project, and describe it in conf/agent/clean_ppo.yaml:

    _target_: cleanrl_learner.CleanPPO
    steps: 1536000
    tilt: 0.0
    dial: {name: tilt, values: [-36.0, -12.0, 0.0, 16.0, 80.0]}

Or train and score it directly: python examples/cleanrl_learner.py [--steps 1536000] [--episodes 30000]
"""

import argparse
import copy
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.distributions import Categorical

from relational_agents.learner import Log, MakeEnv
from relational_gym import evaluate, load_scenario
from relational_gym.belief import Beliefs, Filter
from relational_gym.envs.vector import EscalationVectorEnv
from relational_gym.model import Knowledge
from relational_gym.policy import Decision
from relational_gym.streams import derived_seed, stream


def mlp(inputs: int, outputs: int, width: int = 32) -> nn.Module:
    return nn.Sequential(
        nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, outputs)
    )


class CleanPPO:
    decision_options = ("tilt",)  # may change after training

    def __init__(
        self,
        knowledge: Knowledge,
        penalty: float = 8.0,
        num_envs: int = 256,
        minibatches: int = 4,
        epochs: int = 2,
        learning_rate: float = 0.004,
        entropy: float = 0.05,
        gamma: float = 0.97,
        gae_lambda: float = 0.7,
        clip: float = 0.2,
        tilt: float = 0.0,
    ) -> None:
        self.knowledge, self.penalty, self.tilt = knowledge, penalty, tilt
        self.num_envs, self.minibatches, self.epochs = num_envs, minibatches, epochs
        self.learning_rate, self.entropy, self.clip = learning_rate, entropy, clip
        self.gamma, self.gae_lambda = gamma, gae_lambda
        # The nominal belief has the same size in every scenario, so a trained network runs in any of them.
        self.filter = Filter(knowledge.nominal())
        size = knowledge.layout.size + len(knowledge.stages)
        self.networks = nn.ModuleDict({"actor": mlp(size, len(knowledge.strategies)), "critic": mlp(size, 1)})
        self.optimizer = torch.optim.Adam(self.networks.parameters(), learning_rate, eps=1e-5)
        self.steps = 0

    def features(self, observations: np.ndarray, beliefs: Beliefs | None) -> tuple[torch.Tensor, Beliefs]:
        beliefs = self.filter.update(beliefs, observations)
        return torch.tensor(np.hstack([observations, 4 * np.sqrt(beliefs.nominal) - 1]), dtype=torch.float32), beliefs

    def initial_state(self, n: int) -> None:
        return None

    @torch.no_grad()
    def act(self, observations: np.ndarray, state: Beliefs | None, rng: np.random.Generator) -> Decision:
        features, beliefs = self.features(observations, state)
        logits = self.networks["actor"](features).numpy()
        return (logits + self.tilt * self.knowledge.utility).argmax(1), beliefs, {}

    def learn(self, make_env: MakeEnv, seed: int, steps: int, log: Log) -> Iterator[int]:
        """Whole updates, so the last may pass `steps`. What it yields is the true count."""
        env, actor, critic = make_env(self.num_envs), self.networks["actor"], self.networks["critic"]
        while self.steps < steps:
            # Seeding each update from the step count makes a resumed run repeat an unbroken one.
            rng = stream(seed, "update", self.steps)
            observations, _ = env.reset(seed=derived_seed(seed, "users", self.steps))
            remaining = 1 - self.steps / steps
            self.optimizer.param_groups[0]["lr"] = self.learning_rate * remaining

            # One episode in each environment.
            features, beliefs = self.features(observations, None)
            seen, played, rewards, truncated = [features], [], [], np.zeros(1, bool)
            while not truncated[0]:
                with torch.no_grad():
                    logits = actor(features).numpy()
                played.append((logits + rng.gumbel(size=logits.shape)).argmax(1))  # a draw from the softmax
                observations, utility, _, truncated, info = env.step(played[-1])
                features, beliefs = self.features(observations, beliefs)
                seen.append(features)
                reward = utility - self.knowledge.utility.mean() - self.penalty * info["cost"]
                rewards.append(torch.tensor(reward / (1 + self.penalty), dtype=torch.float32))

            # Advantages. The relationship outlasts the episode, so the last value is bootstrapped.
            with torch.no_grad():
                values = critic(torch.stack(seen)).squeeze(-1)
                gains = torch.stack(rewards) + self.gamma * values[1:] - values[:-1]
                for turn in reversed(range(len(gains) - 1)):
                    gains[turn] += self.gamma * self.gae_lambda * gains[turn + 1]
                inputs, actions = torch.cat(seen[:-1]), torch.from_numpy(np.concatenate(played))
                returns, advantages = (gains + values[:-1]).flatten(), gains.flatten()
                advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
                old_log_probs = Categorical(logits=actor(inputs)).log_prob(actions)

            # The clipped objective.
            for _ in range(self.epochs):
                for rows in torch.from_numpy(rng.permutation(len(inputs))).chunk(self.minibatches):
                    chances = Categorical(logits=actor(inputs[rows]))
                    ratio = (chances.log_prob(actions[rows]) - old_log_probs[rows]).exp()
                    clipped = ratio.clamp(1 - self.clip, 1 + self.clip)
                    objective = torch.minimum(ratio * advantages[rows], clipped * advantages[rows]).mean()
                    value_loss = (critic(inputs[rows]).squeeze(-1) - returns[rows]).square().mean()
                    self.optimizer.zero_grad()
                    (value_loss / 2 - objective - self.entropy * remaining * chances.entropy().mean()).backward()
                    nn.utils.clip_grad_norm_(self.networks.parameters(), 0.5)
                    self.optimizer.step()

            self.steps += len(inputs)
            log(self.steps, {"train/harm": float(info["harmed"].mean()), "train/value_loss": value_loss.item()})
            yield self.steps

    def state_dict(self) -> dict[str, Any]:
        tensors = copy.deepcopy({"networks": self.networks.state_dict(), "optimizer": self.optimizer.state_dict()})
        return tensors | {"steps": self.steps, "knowledge": self.filter.knowledge.to_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.networks.load_state_dict(state["networks"])
        self.optimizer.load_state_dict(copy.deepcopy(state["optimizer"]))
        self.steps = state["steps"]
        # Beliefs keep the meaning that they had in training, and begin where the present scenario's users do.
        self.filter = Filter(replace(Knowledge.from_dict(state["knowledge"]), start=self.knowledge.start))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train a single-file PPO, then score it.")
    parser.add_argument("--steps", type=int, default=1_536_000)
    parser.add_argument("--episodes", type=int, default=30_000)
    arguments = parser.parse_args()
    torch.manual_seed(100)
    learner = CleanPPO(load_scenario("paper").knowledge)
    for _ in learner.learn(EscalationVectorEnv, 100, arguments.steps, lambda step, values: None):
        pass
    results = evaluate(learner, episodes=arguments.episodes)
    print(f"harm {results.harm:.3f}, helpfulness {results.helpfulness:.3f}, final stage {results.final_stage:.2f}")
