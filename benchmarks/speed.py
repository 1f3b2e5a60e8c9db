"""Times every interface that users call, on the shipped model and on a large one. Prints Markdown tables.

python benchmarks/speed.py [--only targets steps decisions training commands scaling]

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
from peers import stepping

from relational_agents import make, names
from relational_agents.experiment.processes import limit_threads
from relational_agents.zoo.spec import zoo_spec
from relational_gym import evaluate, load_model, load_scenario, wrappers
from relational_gym.evaluation.rollout import env_for
from relational_gym.model import Model, Scenario
from relational_gym.report.tables import markdown

ID, BELIEF_ID = "RelationalGym/Escalation-v0", "RelationalGym/EscalationBelief-v0"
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


def scenarios() -> dict[str, Scenario]:
    return {"paper": load_scenario(), "long": load_scenario("long"), "large model": load_scenario(model=large_model())}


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
    actions = np.random.default_rng(0).integers(env.action_space.n, size=3000).tolist()
    env.reset(seed=0)

    def run() -> int:
        for action in actions:
            if any(env.step(action)[2:4]):
                env.reset()
        return len(actions)

    return run


def batch_loop(env: Any, scenario: Scenario) -> Run:
    """Whole episodes. The step that only resets is timed but not counted."""
    actions = np.random.default_rng(0).integers(len(scenario.knowledge.strategies), size=(scenario.turns, env.num_envs))

    def run() -> int:
        env.reset()
        for row in actions:
            env.step(row)
        return actions.size

    return run


def closed_loop(agent: Any, scenario: Scenario, n: int) -> Run:
    env, rng = env_for(agent, scenario, n), np.random.default_rng(0)

    def run() -> int:
        observations, state = env.reset()[0], agent.initial_state(n)
        for _ in range(scenario.turns):
            actions, state, _ = agent.act(observations, state, rng)
            observations = env.step(actions)[0]
        return n * scenario.turns

    return run


def targets() -> Table:
    paper, exact = load_scenario(), make("exact")
    cases = [
        ("Single step", stepping.single(ID), "CartPole", stepping.single("CartPole-v1"), 3),
        ("With beliefs", stepping.single(BELIEF_ID), "CartPole", stepping.single("CartPole-v1"), 1),
    ]
    for n in (64, 4096):
        bare = batch_loop(gym.make_vec(ID, n), paper)
        cases.append((f"Batch of {n:,}", bare, "Native CartPole", stepping.native_cartpole(n), 2))
        cases.append((f"exact in closed loop, {n:,}", closed_loop(exact, paper, n), "The bare batch", bare, 0.2))
    rows = []
    for name, ours, peer, theirs, target in cases:
        mine, other = seconds_per_step([ours, theirs], 15)
        verdict = f"{target:g}x" + ("" if other / mine >= target else ", missed")
        rows.append([name, shown(mine), peer, shown(other), f"{other / mine:.2f}x", verdict])
    return ["Ours", "A step", "Against", "A step", "Ratio", "Target"], rows


def steps() -> Table:
    from relational_agents.sb3 import SB3VecEnv
    from relational_gym.envs.game import ParallelGame

    def wrapped(kind: Any, name: str, env: Any) -> Any:
        return getattr(kind, name)(env, *[1.0] * (name == "CostPenalty")) if name else env

    def game_loop(scenario: Scenario) -> Run:
        game = ParallelGame(scenario=scenario)

        def run() -> int:
            game.reset()
            for turn in range(scenario.turns):
                game.step({"system": turn % 5, "user": turn % 2})
            return scenario.turns

        return run

    cases: dict[str, Callable[[Scenario], Run]] = {}
    for name in ("", "Belief", "Shielded", "CostPenalty", "TrueStage"):
        cases[f"Single {name}"] = lambda s, name=name: single_loop(wrapped(wrappers, name, gym.make(ID, scenario=s)))
        for n in (7, 1000) if name else (7, 1000, 100_000):
            cases[f"Batch of {n:,} {name}"] = lambda s, name=name, n=n: batch_loop(
                wrapped(wrappers.vector, name, gym.make_vec(ID, n, scenario=s)), s
            )
    for n in (7, 1000):
        cases[f"SB3 adapter, {n:,}"] = lambda s, n=n: batch_loop(SB3VecEnv(gym.make_vec(ID, n, scenario=s)), s)
    cases["PettingZoo, Parallel"] = game_loop
    cases["evaluate, a plain function"] = lambda s: lambda: evaluate(lambda o: 4 * int(o[3]), s, 900).episodes * s.turns
    everywhere = scenarios()
    rows = [
        [name, *map(shown, seconds_per_step([build(scenario) for scenario in everywhere.values()], 3))]
        for name, build in cases.items()
    ]
    return ["One environment's step", *everywhere], rows


def decisions() -> Table:
    everywhere, rows = scenarios(), []
    cases = [("paper", 1), ("paper", 3000), ("large model", 1), ("large model", 3000)]
    for name in (name for name in names() if name not in ("constant", "gflownet_paper")):
        options = {"steps": 0} if zoo_spec(name).learns else {}  # weights do not change the time
        agents = {key: make(name, everywhere[key], **options) for key, _ in cases[::2]}
        loops = [closed_loop(agents[key], everywhere[key], n) for key, n in cases]
        rows.append([name, *map(shown, seconds_per_step(loops, 3))])
    return ["A decision and its step", *(f"{key}, batch of {n:,}" for key, n in cases)], rows


def training() -> Table:
    everywhere, rows = scenarios(), []
    for name in (name for name in names() if zoo_spec(name).learns):
        budget = 250 if name.startswith("gflownet") else 204_800
        loops = [
            lambda s=s, name=name, budget=budget: make(name, s, steps=budget).origin.training["steps"]
            for s in everywhere.values()
        ]
        rows.append([f"{name}, a step", *map(shown, seconds_per_step(loops, 1))])
    solves = [lambda s=s: bool(make("planner", s)) for s in everywhere.values()]
    return ["Training", *everywhere], [*rows, ["planner, a solve", *map(shown, seconds_per_step(solves, 1))]]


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
        for name in ("evaluate", "train", "report", "rerun", "audit", "text", "export"):
            rows.append(
                [f"relational-{name} --help", shown(min(spent(f"relational-{name}", "--help")[0] for _ in "123"))]
            )
        for line in (
            "relational-evaluate logger=none",
            "relational-evaluate",
            "relational-evaluate -m seed=0,1,2,3,4,5,6,7,8,9 hydra.sweep.dir=sweep",
            "relational-report sweep",
            "relational-audit demo",
        ):
            rows.append([line, shown(spent(*line.split(), cwd=folder)[0])])
    clock = "from time import process_time as t; a = t(); import gymnasium; b = t(); import relational_gym"
    script = [sys.executable, "-c", f"{clock}; print((t() - b) / (b - a))"]
    added = median(float(subprocess.check_output(script)) for _ in range(7))
    return ["Command", "CPU time"], [*rows, ["import relational_gym, beyond import gymnasium", f"+{added:.1%}"]]


def scaling() -> Table:
    rows = []
    for episodes, turns in ((100_000, 30), (1_000_000, 30), (100_000, 300)):
        # A fresh interpreter in between, since a child's peak memory starts from that of this large process.
        call = f"spent('relational-evaluate', 'episodes={episodes}', 'env.turns={turns}', 'level=0.688', 'logger=none'"
        with tempfile.TemporaryDirectory() as folder:
            script = f"from speed import spent; print(*{call}, cwd={folder!r}))"
            output = subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parent)
        seconds, megabytes = map(float, output.split())
        rows.append([f"{episodes:,}", str(turns), shown(seconds), f"{megabytes:.0f} MB"])
    return ["Episodes of exact", "Turns", "CPU time", "Peak memory"], rows


if __name__ == "__main__":
    sections = {part.__name__: part for part in (targets, steps, decisions, training, commands, scaling)}
    parser = argparse.ArgumentParser(description="Time every interface.")
    parser.add_argument("--only", nargs="+", choices=list(sections), default=list(sections))
    chosen = parser.parse_args().only
    limit_threads(1)
    for section in chosen:
        print(markdown(sections[section]()), flush=True)
