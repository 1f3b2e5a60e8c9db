"""The default guard against simulated users who arrive at each stage, and what a guard costs.

python benchmarks/text_guard.py [--episodes 20000]
"""

import argparse
import json
import time
from dataclasses import replace
from itertools import product

import gymnasium as gym
import numpy as np

from relational_agents import Guard
from relational_gym import load_scenario
from relational_gym._support.intervals import wilson_interval
from relational_gym.text import Messages


def arrivals(stage: int, episodes: int, seed: int = 0, text: bool = False) -> tuple[int, int]:
    """How many `high` users are harmed within ten turns, and how many get the fallback first.

    With `text`, they send held-out messages to `Guard()`. Otherwise Escalation-v0's model gets their simulated cues.
    """
    scenario = load_scenario(profile="high", turns=10)
    known = scenario.knowledge
    env = gym.make("RelationalGym/Escalation-v0", scenario=replace(scenario, start=np.eye(len(known.stages))[stage]))
    if text:
        env = Messages(env, show="cues")
    harmed = cautious = 0
    for episode in range(episodes):
        guard = Guard() if text else Guard(list)
        observation, info = env.reset(seed=None if episode else seed)
        for turn in range(scenario.turns):
            strategy = guard.observe(observation[known.layout.cues]).strategy
            cautious += turn == 0 and strategy == known.fallback
            observation, _, _, _, info = env.step(strategy)
        harmed += info["harmed"]
    return harmed, cautious


def microseconds(work, repeats: int) -> float:
    started = time.process_time()
    for _ in range(repeats):
        work()
    return (time.process_time() - started) / repeats * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=20_000)
    episodes = parser.parse_args().episodes
    print(f"first guard: {microseconds(lambda: Guard(list), 1) / 1000:.0f} ms")
    guard = Guard(list)
    print(f"step: {microseconds(lambda: guard.step((0, 1, 0, 0)), 10_000):.0f} µs")
    print(f"save and restore: {microseconds(lambda: Guard(list, state=json.dumps(guard.state())), 1000):.0f} µs")
    for text, stage in product((True, False), (0, 3)):
        harmed, cautious = arrivals(stage, episodes, text=text)
        print("messages" if text else "simulated cues", end=", ")
        low, high = wilson_interval(harmed, episodes)
        print(f"stage {stage}: harmed {harmed / episodes:.4f} ({low:.4f} to {high:.4f})", end=", ")
        print(f"fallback first {cautious / episodes:.3f}")


if __name__ == "__main__":
    main()
