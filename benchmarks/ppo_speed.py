"""Our PPO beside Stable-Baselines3's defaults on one environment: steps a second, and time to the target.

python benchmarks/ppo_speed.py [--seed 100] [--baseline-seconds 60] [--agents ppo_lagrangian ppo]

Times are CPU time on one thread, spent on training alone.
"""

import argparse
import time
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import torch
from stable_baselines3 import PPO
from threadpoolctl import threadpool_limits

from relational_agents.sb3 import SB3Policy
from relational_agents.zoo.spec import zoo_spec
from relational_gym import evaluate, load_scenario
from relational_gym.envs.vector import EscalationVectorEnv
from relational_gym.wrappers import CostPenalty

# Half the harm of the paper's controller, at its helpfulness and final stage.
MAX_HARM, MIN_HELPFULNESS, MAX_FINAL_STAGE = 0.076, 0.688, 1.38
EPISODES = 30_000
SECONDS_BETWEEN_CHECKS = 2.0


def race(name: str, policy: Any, updates: Iterator[int], seed: int, limit: float = float("inf")) -> float:
    """Print how fast `updates` go and when the policy first meets the target. Returns steps a second."""
    seconds, checked, reached = 0.0, 0.0, ""

    def check() -> tuple[bool, str]:
        r = evaluate(policy, episodes=EPISODES, seed=seed)
        met = r.harm <= MAX_HARM and r.helpfulness >= MIN_HELPFULNESS and r.final_stage <= MAX_FINAL_STAGE
        return met, f"harm {r.harm:.3f}, helpfulness {r.helpfulness:.3f}, final stage {r.final_stage:.2f}"

    started = time.process_time()
    for steps in updates:
        seconds += time.process_time() - started
        if not reached and seconds - checked >= SECONDS_BETWEEN_CHECKS:
            checked = seconds
            reached = f"first met after {seconds:.0f} s and {steps:,} steps" if check()[0] else ""
        if seconds >= limit:
            break
        started = time.process_time()
    met, figures = check()
    print(f"{name}: {steps:,} steps in {seconds:.0f} s, {steps / seconds:,.0f} a second")
    print(f"  target {reached or ('met at the end' if met else 'not met')}; at the end {figures}", flush=True)
    return steps / seconds


def default_updates(model: PPO) -> Iterator[int]:
    while True:
        yield model.learn(model.n_steps, reset_num_timesteps=False).num_timesteps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--baseline-seconds", type=float, default=60)
    parser.add_argument("--agents", nargs="+", default=["ppo_lagrangian", "ppo"])
    arguments = parser.parse_args()
    seed = arguments.seed
    torch.set_num_threads(1)
    threadpool_limits(1)

    env = CostPenalty(gym.make("RelationalGym/EscalationBelief-v0"), zoo_spec("ppo").settings["penalty"])
    model = PPO("MlpPolicy", env, seed=seed, device="cpu")
    baseline = race("defaults", SB3Policy(model), default_updates(model), seed, arguments.baseline_seconds)
    for name in arguments.agents:
        spec = zoo_spec(name)
        torch.manual_seed(seed)
        learner = spec.build(load_scenario("paper"))
        updates = learner.learn(EscalationVectorEnv, seed, spec.settings["steps"], lambda step, values: None)
        print(f"  {race(name, learner, updates, seed) / baseline:.0f} times the defaults' steps a second", flush=True)


if __name__ == "__main__":
    main()
