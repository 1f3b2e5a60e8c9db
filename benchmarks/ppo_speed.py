"""Our PPO learners on a task, beside Stable-Baselines3's and sb3-contrib's own with the same settings.

python benchmarks/ppo_speed.py [--task personal] [--turns 3000000] [--peer-updates 12] [--seed 100]

Times are CPU time on one thread, spent on building the learner and training it. Imports are not counted.
"""

import argparse
import time
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch._dynamo  # which torch would otherwise import when the first optimiser is built
from gymnasium.spaces import Box
from gymnasium.wrappers.vector import TransformObservation
from sb3_contrib import RecurrentPPO
from stable_baselines3 import PPO
from threadpoolctl import threadpool_limits

from relational_agents.sb3 import SB3VecEnv
from relational_agents.zoo.spec import zoo_spec
from relational_gym.envs.task_vector import TaskVectorEnv
from relational_gym.tasks import load_task


@dataclass(frozen=True)
class Timing:
    turns: int
    seconds: float

    @property
    def rate(self) -> float:
        """Turns for each CPU-second."""
        return self.turns / self.seconds


def online_settings(agent: str) -> dict[str, Any]:
    """The agent's options in the online track, for a peer to copy."""
    return zoo_spec(agent).on_track("online").options


def time_ours(agent: str = "ppo", task: str = "personal", turns: int = 3_000_000, seed: int = 100) -> Timing:
    """Build one of our learners with its options for the online track, and train it on one thread."""
    problem, spec = load_task(task), zoo_spec(agent).on_track("online")
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    with threadpool_limits(1):
        started = time.process_time()
        learner = spec.build(problem)
        *_, spent = learner.learn(partial(TaskVectorEnv, task=problem), seed, turns, lambda step, values: None)
        return Timing(spent, time.process_time() - started)


def time_sb3(agent: str, task: str, updates: int, seed: int) -> Timing:
    """The library's own algorithm on our adapter, with the agent's inputs, layers, batch and epochs."""
    options = online_settings(agent)
    rollout = options["num_envs"] * options["rollout_turns"]
    algorithm: Any = partial(PPO, "MlpPolicy")
    network = {"net_arch": [options["width"]] * 2}
    if "memory" in options:
        algorithm = partial(RecurrentPPO, "MlpLstmPolicy")
        shared = options["shared_memory"]
        network = {
            "net_arch": [options["width"]],
            "lstm_hidden_size": options["memory"],
            "shared_lstm": shared,
            "enable_critic_lstm": not shared,
        }
    features = zoo_spec(agent).on_track("online").build(load_task(task)).features
    env = TransformObservation(
        TaskVectorEnv(options["num_envs"], task),
        lambda observations: features.see(None, observations).features,
        single_observation_space=Box(-1, 1, (features.size,)),
    )
    with threadpool_limits(1):
        model = algorithm(
            SB3VecEnv(env),
            n_steps=options["rollout_turns"],
            batch_size=rollout // options["minibatches"],
            n_epochs=options["epochs"],
            policy_kwargs=network | {"activation_fn": torch.nn.ReLU},
            seed=seed,
            device="cpu",
        )
        started = time.process_time()
        model.learn(updates * rollout)
        return Timing(model.num_timesteps, time.process_time() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", default="personal")
    parser.add_argument("--turns", type=int, default=3_000_000)
    parser.add_argument("--peer-updates", type=int, default=12)
    parser.add_argument("--seed", type=int, default=100)
    arguments = parser.parse_args()
    for agent, peer in (("ppo", "SB3's PPO"), ("ppo_recurrent", "sb3-contrib's RecurrentPPO")):
        ours = time_ours(agent, arguments.task, arguments.turns, arguments.seed)
        theirs = time_sb3(agent, arguments.task, arguments.peer_updates, arguments.seed)
        print(
            f"{agent}: {ours.turns:,} turns in {ours.seconds:.1f} s, {ours.rate:,.0f} a second; "
            f"{peer}: {theirs.rate:,.0f} a second; {ours.rate / theirs.rate:.1f} times",
            flush=True,
        )


if __name__ == "__main__":
    main()
