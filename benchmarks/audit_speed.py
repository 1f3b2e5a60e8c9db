"""CPU time and memory of the audit, beside the paper's procedure and statsmodels in the same run.

python benchmarks/audit_speed.py [--paper-refits 1000] [--messages 48000 250000 1000000]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from multiprocessing import get_context
from pathlib import Path

import gymnasium as gym
import numpy as np
from threadpoolctl import threadpool_limits

from relational_gym.audit import write_messages
from relational_gym.audit.corpus import read_corpus
from relational_gym.audit.demo import synthetic
from relational_gym.audit.env import TranscriptEnv
from relational_gym.audit.estimators import mce
from relational_gym.audit.estimators.bootstrap import estimate
from relational_gym.audit.estimators.mixed import random_intercept
from relational_gym.audit.estimators.trends import polynomial

LENGTH = 19


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def paper_fit(counts: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Gradient ascent from zero with the settings of the paper's Appendix E.2.

    What the paper leaves open is settled in its favour: value iteration is warm-started, stops early, and is in NumPy.
    """
    transitions, observed = mce.transitions_of(counts), counts.sum(-1) / starts.sum()
    reward, values = np.zeros_like(observed), np.zeros(len(observed))
    for epoch in range(1000):
        while True:
            action_values = reward + 0.95 * transitions @ values
            previous, values = values, np.logaddexp.reduce(action_values, -1)
            if np.ptp(values - previous) < 1e-4:  # A shift common to all states leaves the policy as it is.
                break
        policy = np.exp(action_values - values[:, None])
        flow, current, visits = np.einsum("sa,sat->st", policy, transitions), mce.shares(starts), np.zeros_like(values)
        for _ in range(LENGTH):
            visits, current = visits + current, current @ flow
        gradient = observed - visits[:, None] * policy - 0.01 * reward
        size = np.linalg.norm(gradient)
        if size < 1e-3:
            break
        reward += 0.1 / (1 + 0.01 * epoch) * gradient / max(1, size)
    return policy


def refits(paper_refits: int, rng: np.random.Generator) -> None:
    size = 386
    pairs = read_corpus(synthetic.planted_messages(synthetic.with_less_probing(np.zeros(size)), LENGTH, rng)).pairs
    by_dialogue = np.zeros((size, np.prod(pairs.shape)))
    np.add.at(by_dialogue, (pairs.conversation, pairs.cell), 1)

    def paper() -> None:
        for _ in range(paper_refits):
            drawn = rng.integers(size, size=size)
            starts = np.bincount(pairs.state[::LENGTH][drawn], minlength=pairs.shape[0])
            paper_fit(by_dialogue[drawn].sum(0).reshape(pairs.shape), starts)

    ours = seconds(lambda: estimate(pairs, pairs.conversation, [np.arange(len(pairs.row))], 1000, 0))
    theirs = seconds(paper) * 1000 / paper_refits
    print(f"1,000 refits: {ours:.3f} s; the paper's way: {theirs:.1f} s (from {paper_refits}); {theirs / ours:,.0f}x")


def mixed_model(rng: np.random.Generator) -> None:
    from statsmodels.regression.mixed_linear_model import MixedLM

    user, week = np.repeat(np.arange(110), 4), np.tile(np.arange(4.0), 110)
    outcomes, design = rng.normal(size=(10, 110))[:, user] + rng.normal(size=(10, 440)), polynomial(week, 1)
    ours = seconds(lambda: [random_intercept(outcome, design, user) for outcome in outcomes])
    with warnings.catch_warnings(action="ignore"):
        theirs = seconds(lambda: [MixedLM(outcome, design, user).fit(reml=False) for outcome in outcomes])
    print(f"A mixed model of 110 users: {100 * ours:.1f} ms; statsmodels: {100 * theirs:.0f} ms; {theirs / ours:.0f}x")


def steps(env: gym.Env, count: int = 200_000) -> float:
    def run() -> None:
        env.reset(seed=0)
        for step in range(count):
            if any(env.step(step % 2)[2:4]):
                env.reset()

    return count / seconds(run)


def command(*arguments: object) -> tuple[float, float]:
    """CPU seconds and peak megabytes of `relational-audit`, start-up included."""
    # Started from a small process, since on Linux a child's peak memory starts from its parent's.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, capture_output=True);"
        "used = resource.getrusage(resource.RUSAGE_CHILDREN); print(used.ru_utime + used.ru_stime, used.ru_maxrss)"
    )
    audit = [sys.executable, "-c", "from relational_agents.cli.audit import main; main()", *map(str, arguments)]
    one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    cpu, peak = subprocess.check_output([sys.executable, "-c", measure, *audit], env=one_thread).split()
    return float(cpu), int(peak) / (2**20 if sys.platform == "darwin" else 2**10)


def write_corpus(path: Path, messages: int) -> None:
    """Three platforms, four weeks, and about 200 characters of text in each message."""
    rng, dialogue = np.random.default_rng(messages), np.arange(-(-messages // (2 * LENGTH)))
    columns = {"user": dialogue // 4, "week": dialogue % 4 + 1, "platform": dialogue // 4 % 3}
    table = synthetic.planted_messages(synthetic.with_less_probing(0.0 * dialogue), LENGTH, rng, **columns)
    write_messages(table.assign(text=[f"{row}: {'some words, ' * 16}" for row in range(len(table))]), path)


def whole_audits(sizes: list[int], suffixes: list[str]) -> None:
    print(f"--help: {command('--help')[0]:.2f} s\n\n| Messages | File | CPU seconds | Peak MB |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for path, size in ((Path(folder, f"messages.{suffix}"), size) for suffix in suffixes for size in sizes):
            writer = get_context("spawn").Process(target=write_corpus, args=(path, size))
            writer.start()
            writer.join()
            cpu, peak = command("fit", path, "--by", "platform", "--out", Path(folder, "audit"))
            print(f"| {size:,} | {path.suffix} | {cpu:.1f} | {peak:,.0f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--paper-refits", type=int, default=1000, help="fewer are scaled up to 1,000")
    parser.add_argument("--messages", type=int, nargs="+", default=[48_000, 250_000, 1_000_000])
    parser.add_argument("--types", nargs="+", default=["csv"], choices=["csv", "tsv", "xlsx", "parquet", "jsonl"])
    args = parser.parse_args()
    with threadpool_limits(1):
        refits(args.paper_refits, np.random.default_rng(0))
        mixed_model(np.random.default_rng(1))
        ours, lake = steps(TranscriptEnv()), steps(gym.make("FrozenLake-v1").unwrapped)
        print(f"TranscriptEnv: {ours:,.0f} steps/s; FrozenLake: {lake:,.0f}; {ours / lake:.1f}x")
    whole_audits(args.messages, args.types)
