"""Times our interfaces beside other libraries', and prints a Markdown table of the ratios.

Each case has a process of its own. Those of one comparison take turns, so that a busy machine slows them alike, and
each figure is the median of its turns. Apart from torchgfn, the peers run other tasks of like size.
"""

import argparse
import json
import math
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from environments import python_for

HERE = Path(__file__).parent
WORKER_VARIABLES = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "JAX_PLATFORMS": "cpu",
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false",
    "PJRT_NPROC": "1",
    "PYTHONWARNINGS": "ignore::UserWarning",
}
TURNS = 7
GAME, RPS = "relational_gym.envs.game", "pettingzoo.classic.rps.rps"


class Case(NamedTuple):
    name: str
    environment: str | None  # a file in requirements/, or None for this interpreter
    function: str
    arguments: tuple[Any, ...] = ()
    target: float | None = None  # the least ratio that we hold ourselves to


def comparisons() -> dict[str, list[list[Case]]]:
    """Ours first in each. A peer that is listed twice under one name counts with its better figure."""
    popgym = ["RepeatPreviousEasy", "PositionOnlyCartPoleEasy", "CountRecallEasy", "HigherLowerEasy"]
    single = [
        Case("Single environment", "farama", "stepping.single", ("relational_gym:RelationalGym/Escalation-v0",)),
        Case("CartPole", "farama", "stepping.single", ("CartPole-v1",), 3),
        Case("CartPole, unwrapped", "farama", "stepping.single", ("CartPole-v1", True)),
        Case("FrozenLake", "farama", "stepping.single", ("FrozenLake-v1",), 2),
        Case("FrozenLake, unwrapped", "farama", "stepping.single", ("FrozenLake-v1", True)),
        *(Case(f"POPGym {task}", "farama", "stepping.single", (f"popgym:popgym-{task}-v0",)) for task in popgym),
    ]
    batches = [
        [
            Case(f"Batch of {n:,}", "farama", "stepping.our_batch", (n,)),
            Case("Gymnasium's native CartPole", "farama", "stepping.native_cartpole", (n,), 2),
            Case("EnvPool's CartPole", "envpool", "stepping.envpool_cartpole", (n,), 2),
            *(
                Case("gymnax's CartPole, under jit", "gymnax", "stepping.gymnax_cartpole", (n, generator), 2)
                for generator in ("threefry2x32", "rbg")
            ),
        ]
        for n in (64, 4096, 65_536)
    ]
    parallel = [
        Case("PettingZoo, Parallel", "farama", "stepping.parallel_game", (GAME,)),
        Case("Rock-paper-scissors", "farama", "stepping.parallel_game", (RPS,), 2),
    ]
    aec = [
        Case("PettingZoo, AEC", "farama", "stepping.aec_game", (GAME,)),
        Case("Rock-paper-scissors", "farama", "stepping.aec_game", (RPS,), 2),
        Case("Rock-paper-scissors, unwrapped", "farama", "stepping.aec_game", (RPS, "raw_env")),
    ]
    gflownet = [
        Case("GFlowNet, to a total variation of 0.02", None, "sampling.ours"),
        Case("torchgfn", "torchgfn", "sampling.torchgfn", target=2),
    ]
    return {"single": [single], "batch": batches, "game": [parallel, aec], "gflownet": [gflownet]}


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


def rows(cases: list[Case], figures: list[float], in_seconds: bool) -> list[list[str]]:
    def shown(figure: float) -> str:
        if in_seconds:
            return f"{figure:.2f} s" if math.isfinite(figure) else "not reached"
        return f"{figure / 1e6:.3g} M/s"

    table = []
    for name, target in {case.name: case.target for case in cases[1:]}.items():
        best = (min if in_seconds else max)(f for case, f in zip(cases, figures, strict=True) if case.name == name)
        ratio = best / figures[0] if in_seconds else figures[0] / best
        verdict = "" if target is None else f"{target:g}x" + ("" if ratio >= target else ", **missed**")
        times = f"{ratio:.2f}x" if 0 < ratio < math.inf else ""
        table.append([cases[0].name, shown(figures[0]), name, shown(best), times, verdict])
    return table


def print_row(cells: list[str]) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    known = comparisons()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(known), default=list(known))
    chosen = parser.parse_args().only
    print("Steps per CPU-second, or CPU-seconds.\n")
    print_row(["Ours", "Speed", "Peer", "Its speed", "Ratio", "Target"])
    print_row(["---"] * 6)
    for name in chosen:
        in_seconds = name == "gflownet"
        for cases in known[name]:
            for row in rows(cases, measure(cases, TURNS), in_seconds):
                print_row(row)


if __name__ == "__main__":
    main()
