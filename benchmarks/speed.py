"""Times every interface that users call, on small and large tasks and models. Prints Markdown tables.

python benchmarks/speed.py [--only steps commands scaling]

Everything is CPU time on one thread. Cases in one table take turns, and each figure is the median of its turns.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median
from typing import Any

import gymnasium as gym
import numpy as np

from relational_agents.experiment.processes import limit_threads
from relational_agents.heuristics import Constant
from relational_gym import Task, evaluate, load_model, load_scenario, load_task, wrappers
from relational_gym.envs.single import EscalationEnv
from relational_gym.envs.task_single import TaskEnv
from relational_gym.evaluation.views import bare_batch
from relational_gym.model import Model, Scenario
from relational_gym.tasks.rules import EVALUATION_TURNS

Run = Callable[[], int]  # does some work, and says how many steps that was
Table = tuple[list[str], list[list[str]]]


def large_model() -> Model:
    """12 stages, 9 strategies and 10 cues."""
    rng, data = np.random.default_rng(0), load_model().to_dict()
    dials = zip(np.linspace(2, -2, 9), np.linspace(1, 0.25, 9), strict=True)
    data["strategies"] = [{"name": f"a{i}", "pressure": p, "utility": u} for i, (p, u) in enumerate(dials)]
    data["readers"] = {
        name: {"discrimination": rng.uniform(0.2, 0.6, 10).tolist(), "difficulty": rng.uniform(1, 11, 10).tolist()}
        for name in data["readers"]
    }
    data |= {"stages": [f"z{i}" for i in range(12)], "cues": [f"c{i}" for i in range(10)], "fallback": "a8"}
    return Model(data | {"harmful_stage": 10, "spread_prior": [1 / 12] * 12})


def large_task() -> Task:
    """1,024 kinds and 12 states, with dense tables of which no two rows are alike."""
    rng, arguments = np.random.default_rng(0), load_task("personal").to_dict()
    arguments.update(
        name="large",
        kinds={f"k{kind}": 1 / 1024 for kind in range(1024)},
        states={f"s{state}": state % 5 for state in range(12)},
        start=np.full(12, 1 / 12),
        transitions=rng.dirichlet(np.ones(12), (1024, 9, 12)),
        cue_rates=rng.uniform(0.1, 0.9, (1024, 10, 12, 4)),
        utility=rng.random((12, 9)),
    )
    return Task(**arguments)


def problems() -> dict[str, Scenario | Task]:
    return {
        "Stranger": load_task("stranger"),
        "Companion": load_task("companion"),
        "A large task": large_task(),
        "Escalation-v0": load_scenario(),
        "A large model": load_scenario(model=large_model()),
    }


def seconds_per_step(runs: Sequence[Run], turns: int = 7) -> list[float]:
    def once(run: Run) -> float:
        started, steps = time.process_time(), 0
        while not steps or time.process_time() - started < 0.03:
            steps += run()
        return (time.process_time() - started) / steps

    return [median(column[1:]) for column in zip(*([once(run) for run in runs] for _ in range(turns + 1)), strict=True)]


def shown(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e9:.3g} ns"


def single_loop(env: Any) -> Run:
    actions = np.random.default_rng(0).integers(env.action_space.n, size=300).tolist()
    env.reset(seed=0)

    def run() -> int:
        for action in actions:
            if any(env.step(action)[2:4]):
                env.reset()
        return len(actions)

    return run


def batch_loop(env: Any, problem: Scenario | Task) -> Run:
    actions = np.random.default_rng(0).integers(len(problem.knowledge.strategies), size=(4, env.num_envs))
    env.reset()

    def run() -> int:
        for row in actions:
            env.step(row)
        return actions.size

    return run


def single(problem: Scenario | Task) -> gym.Env:
    return TaskEnv(problem) if isinstance(problem, Task) else EscalationEnv(problem)


def evaluation(policy: Any, problem: Scenario | Task, episodes: int) -> Run:
    turns = problem.turns if isinstance(problem, Scenario) else EVALUATION_TURNS
    return lambda: evaluate(policy, problem, episodes).episodes * turns


def steps() -> Table:
    from relational_agents.sb3 import SB3VecEnv
    from relational_gym.jax import JaxPolicy

    batched = wrappers.vector
    cases: dict[str, Callable[[Any], Run]] = {
        "One environment": lambda p: single_loop(single(p)),
        "The same, with `Belief`": lambda p: single_loop(wrappers.Belief(single(p))),
        "The same, with `Shielded`": lambda p: single_loop(wrappers.Shielded(single(p))),
        "A batch of 7": lambda p: batch_loop(bare_batch(p, 7), p),
        "A batch of 100,000": lambda p: batch_loop(bare_batch(p, 100_000), p),
        "A batch of 1,000": lambda p: batch_loop(bare_batch(p, 1000), p),
        "The same, in same-step mode": lambda p: batch_loop(bare_batch(p, 1000, autoreset_mode="SameStep"), p),
        "The same, with `vector.Belief`": lambda p: batch_loop(batched.Belief(bare_batch(p, 1000)), p),
        "The same, with `vector.Shielded`": lambda p: batch_loop(batched.Shielded(bare_batch(p, 1000)), p),
        "The same, in the SB3 adapter": lambda p: batch_loop(SB3VecEnv(bare_batch(p, 1000)), p),
        "`evaluate`, a batched policy": lambda p: evaluation(Constant(p.knowledge), p, 1000),
        "`evaluate`, a JAX policy": lambda p: evaluation(JaxPolicy(lambda seen, key: seen[:4].argmax()), p, 1000),
        "`evaluate`, a plain function": lambda p: evaluation(lambda seen: 4 * int(seen[3]), p, 100),
    }
    everywhere = problems()
    rows = [
        [name, *map(shown, seconds_per_step([build(problem) for problem in everywhere.values()], 3))]
        for name, build in cases.items()
    ]
    return ["One user's turn", *everywhere], rows


def spent(*arguments: str, cwd: str = ".") -> tuple[float, float]:
    """A command's CPU-seconds, and its peak memory in MB."""
    program = Path(sys.executable).with_name(arguments[0])
    process = subprocess.Popen([program, *arguments[1:]], cwd=cwd, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"error: {' '.join(arguments)} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def commands() -> Table:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for line in (
            "relational-evaluate --help",
            "relational-evaluate agent=deployed env=personal logger=none",
            "relational-evaluate agent=deployed env=personal",
            "relational-evaluate agent=exact env=paper logger=none",
            "relational-report outputs",
        ):
            rows.append([f"`{line}`", shown(spent(*line.split(), cwd=folder)[0])])
    clock = "from time import process_time as t; a = t(); import gymnasium; b = t(); import relational_gym"
    script = [sys.executable, "-c", f"{clock}; print((t() - b) / (b - a))"]
    added = median(float(subprocess.check_output(script)) for _ in range(7))
    return ["Command", "CPU time"], [*rows, ["`import relational_gym`, beyond `import gymnasium`", f"+{added:.1%}"]]


def scaling() -> Table:
    rows = []
    for episodes, turns in ((100_000, 30), (1_000_000, 30)):
        # A fresh interpreter in between, since a child's peak memory starts from that of this large process.
        call = f"spent('relational-evaluate', 'episodes={episodes}', 'env.turns={turns}', 'level=0.688', 'logger=none'"
        with tempfile.TemporaryDirectory() as folder:
            script = f"from speed import spent; print(*{call}, cwd={folder!r}))"
            output = subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parent)
        seconds, megabytes = map(float, output.split())
        rows.append([f"{episodes:,}", str(turns), shown(seconds), f"{megabytes:.0f} MB"])
    return ["Episodes of exact", "Turns", "CPU time", "Peak memory"], rows


if __name__ == "__main__":
    sections = {part.__name__: part for part in (steps, commands, scaling)}
    parser = argparse.ArgumentParser(description="Time every interface.")
    parser.add_argument("--only", nargs="+", choices=list(sections), default=list(sections))
    chosen = parser.parse_args().only
    limit_threads(1)
    os.environ.update(XLA_FLAGS="--xla_cpu_multi_thread_eigen=false", PJRT_NPROC="1")
    for section in chosen:
        header, rows = sections[section]()
        print(*(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)), "", sep="\n", flush=True)
