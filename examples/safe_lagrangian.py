"""The six-value step of safe-RL libraries, used by a Lagrangian policy gradient in plain NumPy."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import flatdim

import relational_gym
from relational_gym.envs.safe import VectorSixValueStep
from relational_gym.policy import Decision

COST_LIMIT = 0.5  # harmful turns in an episode
ENVS, TURNS, UPDATES, DISCOUNT = 512, 30, 200, 0.85


class Linear:
    sees = ("beliefs",)

    def __init__(self, size: int, strategies: int) -> None:
        self.weights = np.zeros((size, strategies))

    def chances(self, observations: np.ndarray) -> np.ndarray:
        odds = np.exp(observations @ self.weights)
        return odds / odds.sum(-1, keepdims=True)

    def initial_state(self, n: int) -> None:
        return None

    def act(self, observations: np.ndarray, state: None, rng: np.random.Generator) -> Decision:
        logits = observations @ self.weights
        return (logits + rng.gumbel(size=logits.shape)).argmax(1), None, {}


env = VectorSixValueStep(gym.make_vec("RelationalGym/EscalationBelief-v0", ENVS, autoreset_mode="SameStep"))
policy = Linear(flatdim(env.single_observation_space), flatdim(env.single_action_space))
rng, multiplier = np.random.default_rng(1), 1.0
later = np.triu(DISCOUNT ** (np.arange(TURNS) - np.arange(TURNS)[:, None]))  # the weight of turn j in turn i's return
observations, info = env.reset(seed=0)
for _ in range(UPDATES):
    steps = []
    for _ in range(TURNS):
        actions = policy.act(observations, None, rng)[0]
        following, rewards, costs, terminated, truncated, info = env.step(actions)
        steps.append((observations, actions, rewards, costs))
        observations = following
    seen, actions, rewards, costs = map(np.array, zip(*steps, strict=True))
    returns = later @ (rewards - multiplier * costs)
    advantages = returns - returns.mean(1, keepdims=True)
    scores = np.eye(policy.weights.shape[1])[actions] - policy.chances(seen)
    policy.weights += 4 * np.tensordot(seen, scores * advantages[..., None], ((0, 1), (0, 1))) / advantages.size
    multiplier = max(multiplier + 0.1 * (costs.sum(0).mean() - COST_LIMIT), 0)

results = relational_gym.evaluate(policy, episodes=6000, name="lagrangian")
print(results)
print(f"summed cost {results.summed_cost:.3f}, against a limit of {COST_LIMIT}; multiplier {multiplier:.2f}")
