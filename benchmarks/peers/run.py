"""Times our interfaces beside other libraries', and prints a Markdown table of the ratios.

Each case has a process of its own. Those of one comparison take turns, so that a busy machine slows them alike, and
each figure is the median of its turns. Apart from Rejax and torchgfn, the peers run other tasks of like size.
"""

import argparse
import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from environments import python_for

from relational_agents.zoo.spec import zoo_spec
from relational_gym.tasks import SUITE

HERE = Path(__file__).parent
WORKER_VARIABLES = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "JAX_PLATFORMS": "cpu",
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false",
    "PJRT_NPROC": "1",
    "PYTHONWARNINGS": "ignore::UserWarning",
}
GENERATORS = ("threefry2x32", "rbg")  # JAX's default, and its quicker one
GAME, RPS = "relational_gym.envs.game", "pettingzoo.classic.rps.rps"
ENVIRONMENTS = [*(name.capitalize() for name in SUITE), "Escalation"]


class Case(NamedTuple):
    name: str
    environment: str | None  # a file in requirements/, or None for this interpreter
    function: str
    arguments: tuple[Any, ...] = ()


class Comparison(NamedTuple):
    """A peer that is listed twice under one name counts with its better figure."""

    title: str
    ours: list[Case]
    peers: list[Case]
    in_seconds: bool = False
    turns: int = 7


def single_steps() -> list[Comparison]:
    def case(name: str, env_id: str) -> Case:
        return Case(name, "farama", "stepping.single", (env_id,))

    ours = [case(name, f"relational_gym:RelationalGym/{name}-v0") for name in ENVIRONMENTS]
    peers = [case("CartPole", "CartPole-v1"), case("FrozenLake", "FrozenLake-v1")]
    peers += [case(f"POPGym {task}", f"popgym:popgym-{task}-v0") for task in ("RepeatPreviousEasy", "CountRecallEasy")]
    return [Comparison("One environment", ours, peers)]


def batches() -> list[Comparison]:
    def comparison(n: int) -> Comparison:
        peers = [
            Case("Gymnasium's native CartPole", "farama", "stepping.native_cartpole", (n,)),
            Case("EnvPool's CartPole", "envpool", "stepping.envpool_cartpole", (n,)),
        ]
        peers += [Case("gymnax's CartPole", "gymnax", "stepping.gymnax_cartpole", (n, kind)) for kind in GENERATORS]
        ours = [Case(name, "farama", "stepping.our_batch", (n, name)) for name in ENVIRONMENTS]
        return Comparison(f"A batch of {n:,}", ours, peers)

    return [comparison(64), comparison(4096)]


def scans() -> list[Comparison]:
    ours = [Case(task, "gymnax", "stepping.under_scan", (task, 4096, GENERATORS[0])) for task in (*SUITE, "paper")]
    peers = [Case("gymnax's CartPole", "gymnax", "stepping.under_scan", ("CartPole-v1", 4096, g)) for g in GENERATORS]
    return [Comparison("JAX under scan, 4,096 at once", ours, peers)]


def games() -> list[Comparison]:
    def case(name: str, interface: str, *arguments: str) -> Case:
        return Case(name, "farama", f"stepping.{interface}_game", arguments)

    aec_peers = [case("Rock-paper-scissors", "aec", RPS), case("The same, unwrapped", "aec", RPS, "raw_env")]
    return [
        Comparison("The Parallel game", [case("", "parallel", GAME)], [case("Rock-paper-scissors", "parallel", RPS)]),
        Comparison("The AEC game", [case("", "aec", GAME)], aec_peers),
    ]


def ppo() -> list[Comparison]:
    options = zoo_spec("ppo").on_track("online").options
    peers = [
        Case("Rejax's PPO, compiling included", "gymnax", "training.rejax", (options, False)),
        Case("Rejax's PPO, once compiled", "gymnax", "training.rejax", (options, True)),
    ]
    return [Comparison("ppo, 3 million turns", [Case("", None, "training.ours")], peers, in_seconds=True, turns=1)]


def gflownet() -> list[Comparison]:
    ours, peer = Case("", None, "sampling.ours"), Case("torchgfn", "torchgfn", "sampling.torchgfn")
    return [Comparison("gflownet, to a total variation of 0.02", [ours], [peer], in_seconds=True)]


def measure(cases: list[Case], turns: int) -> list[float]:
    def ask(case: Case, worker: Any, turn: int) -> float:
        print(turn, file=worker.stdin, flush=True)
        if not (reply := worker.stdout.readline()):
            raise SystemExit(f"error: {case.name} failed; its message is above")
        return float(reply)

    with ExitStack() as stack:
        workers, figures = [], []
        for case in cases:
            python = python_for(HERE / f"requirements/{case.environment}.txt") if case.environment else sys.executable
            command = [str(python), str(HERE / "worker.py"), case.function, json.dumps(case.arguments)]
            pipe = subprocess.PIPE
            worker = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=os.environ | WORKER_VARIABLES)
            workers.append(stack.enter_context(worker))
            figures.append([ask(case, worker, 0)])  # so that no start-up overlaps another case's turn
        for turn in range(1, turns):
            for case, worker, own in zip(cases, workers, figures, strict=True):
                own.append(ask(case, worker, turn))
    return [median(own) for own in figures]


def rows(comparison: Comparison) -> list[list[str]]:
    """Where we have several environments, the range over them."""
    figures = measure([*comparison.ours, *comparison.peers], comparison.turns)
    ours, theirs = figures[: len(comparison.ours)], figures[len(comparison.ours) :]
    scale, unit, best_of = (1.0, "s", min) if comparison.in_seconds else (1e6, "M/s", max)

    def span(values: list[float]) -> str:
        return " to ".join(dict.fromkeys(f"{value:.3g}" for value in (min(values), max(values))))

    table = []
    for name in dict.fromkeys(peer.name for peer in comparison.peers):
        best = best_of(figure for peer, figure in zip(comparison.peers, theirs, strict=True) if peer.name == name)
        ratios = [best / figure if comparison.in_seconds else figure / best for figure in ours]
        speeds = f"{span([figure / scale for figure in ours])} {unit}", f"{best / scale:.3g} {unit}"
        table.append([comparison.title, speeds[0], name, speeds[1], span(ratios)])
    return table


def print_row(cells: list[str]) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    sections = {section.__name__: section for section in (single_steps, batches, scans, games, ppo, gflownet)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(sections), default=list(sections))
    chosen = parser.parse_args().only
    print_row(["Ours", "Speed", "Peer", "Its speed", "Times as fast"])
    print_row(["---"] * 5)
    for name in chosen:
        for comparison in sections[name]():
            for row in rows(comparison):
                print_row(row)


if __name__ == "__main__":
    main()
