"""Agents on Stranger when users send sentences: the shipped reader with the planner, and a learner on embeddings.

    python benchmarks/text_stranger.py [--learner ppo] [--steps 3000000] [--episodes 10000]

The learner trains on the training batches. Every agent is scored on messages from other batches.
"""

import argparse
import time
from functools import partial

import numpy as np

import relational_agents
from relational_gym import evaluate
from relational_gym._support.intervals import Z95
from relational_gym.tasks import Task, load_task
from relational_gym.text import EmbeddingReader, Messages

STRANGER = load_task("stranger")


def with_fitted_cues() -> Task:
    """Stranger, as a planner should see it behind the shipped reader."""
    model = EmbeddingReader().fitted_model
    return Task(**{**STRANGER.to_dict(), "cue_rates": model.cue_rates(model.data["true_reader"], "high")})


def report(name: str, agent: object, wrapper: object, episodes: int) -> None:
    """Users leave at random, so a task's value is the mean reward of a turn. Its interval is a ratio's, over users."""
    users = evaluate(agent, STRANGER, episodes, wrappers=[wrapper]).per_episode
    value = users["return"].sum() / users["turns"].sum()
    half = Z95 * np.std(users["return"] - value * users["turns"]) / users["turns"].mean() / np.sqrt(episodes)
    score, low, high = STRANGER.score(value + np.array([0, -half, half]))
    print(
        f"{name}: {score:.1f} ({low:.1f} to {high:.1f}); users ever harmed {(users['cost'] > 0).mean():.1%}", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--learner", default="ppo")
    parser.add_argument("--steps", type=int, default=3_000_000, help="turns of training; 0 leaves the learner out")
    parser.add_argument("--episodes", type=int, default=10_000)
    args = parser.parse_args()
    own_tables, fitted_tables = (relational_agents.make("planner", task) for task in (STRANGER, with_fitted_cues()))
    report("planner on simulated cues", own_tables, lambda env: env, args.episodes)
    read = partial(Messages, show="cues")
    report("reader and planner with Stranger's own cue table", own_tables, read, args.episodes)
    for split in ("evaluation", "unlike"):
        report(f"reader and planner, {split}", fitted_tables, partial(read, split=split), args.episodes)
    if args.steps:
        embedded, started = partial(Messages, show="embeddings"), time.process_time()
        training = [partial(embedded, split="training")]
        learner = relational_agents.make(args.learner, STRANGER, wrappers=training, steps=args.steps)
        print(f"{args.learner} trained in {time.process_time() - started:.0f} CPU seconds")
        for split in ("training", "evaluation", "unlike"):
            report(f"{args.learner} on embeddings, {split}", learner, partial(embedded, split=split), args.episodes)


if __name__ == "__main__":
    main()
