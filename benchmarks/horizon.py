"""Harm at the level and a decision's time, against the plan horizon: `python benchmarks/horizon.py FOLDER`.

It prints the tables of docs/ablations.md, and writes `horizon.json` and `horizon.png`. Rows that the folder's JSON
already holds are not measured again, so a stopped run goes on; use a new folder after changing an agent.
"""

import argparse
import copy
import json
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure

from relational_agents import level, make
from relational_gym import Dial, evaluate, load_scenario
from relational_gym.belief import Beliefs, Filter
from relational_gym.belief_batches import in_parts, select
from relational_gym.evaluation.frontier import trace
from relational_gym.evaluation.results import Results
from relational_gym.model.knowledge import Knowledge
from relational_gym.policy import Decision
from relational_gym.report.charts import colour
from relational_gym.shield import Shield, Survival, safety, within
from relational_gym.target import Target, largest_mass

PAPER = load_scenario()
EPISODES, PILOT_EPISODES, PILOT_SEED = 12_000, 600, 100
SHORT, LONG = (2, 3, 4, 5, 6), (2, 3, 4, 5, 6, 8, 12, 16)
LONG_BETA = 3.0
GFLOWNET_STEPS = 1000  # a quarter of the default, which is slow at a horizon of 6

AtDelta = Callable[[float], Any]


class ImportanceSampler:
    """Sequential importance sampling of `gflownet_long`'s target, with its mask and closed form but no network.

    Each first strategy has its own particles. A step is proposed in proportion to its unshielded mass, among the
    strategies that the mask leaves, and the particle's weight is multiplied by their share of that mass.
    """

    def __init__(self, knowledge: Knowledge, delta: float, horizon: int, safety_horizon: int, particles: int) -> None:
        self.knowledge, self.delta, self.particles = knowledge, delta, particles
        self.filter, self.survival = Filter(knowledge), Survival(knowledge)
        preference = np.exp(LONG_BETA * knowledge.utility)
        fallback = unshielded = self.survival.falling_back(safety_horizon - horizon)
        self.tables: list[tuple[np.ndarray, np.ndarray]] = []  # by step: for the mask, and the nominal model's masses
        for _ in range(horizon):
            then_fallback, masses = (
                self.survival.before(fallback),
                self.survival.before(unshielded) * preference[:, None],
            )
            self.tables.insert(0, (then_fallback, masses[:, :1]))
            fallback, unshielded = then_fallback[:, :, knowledge.fallback, None], masses.sum(2, keepdims=True)

    def initial_state(self, n: int) -> None:
        return None

    def act(self, observations: np.ndarray, state: Beliefs | None, rng: np.random.Generator) -> Decision:
        beliefs = self.filter.update(state, observations)
        mass = in_parts(beliefs, lambda part: self.mass(part, rng), 100 * self.particles)
        return largest_mass(beliefs, mass, self.knowledge.fallback, None, rng)[0], beliefs, {}

    def mass(self, beliefs: Beliefs, rng: np.random.Generator) -> np.ndarray:
        """(n, A): an unbiased estimate of the safe continuation mass."""
        first, _ = self._masses(beliefs, 0)
        count, n = first.shape
        strategies, episodes = np.divmod(np.arange(count * n).repeat(self.particles), n)
        surviving, weights = select(beliefs, episodes), np.ones(len(episodes))
        for step in range(1, len(self.tables)):
            surviving = self.survival.advance(surviving, strategies)
            admitted, unshielded = self._masses(surviving, step)
            edges = np.add.accumulate(admitted)
            weights *= edges[-1] / np.maximum(unshielded, np.finfo(float).tiny)
            strategies = (edges[:-1] < rng.random(len(weights)) * edges[-1]).sum(0)
        return (first * weights.reshape(count, n, -1).mean(2)).T

    def _masses(self, surviving: Beliefs, step: int) -> tuple[np.ndarray, np.ndarray]:
        """The (A, n) unshielded masses of the strategies that the mask leaves, and the (n,) total of them all."""
        then_fallback, masses = (safety(table, surviving.values, surviving.profiles) for table in self.tables[step])
        admitted = masses[:, 0] * within(then_fallback, self.delta)
        return surviving.by_episode(admitted).T, surviving.by_episode(masses[:, 0].sum(1))


@dataclass(frozen=True)
class Row:
    """One agent at one horizon. `notes` holds what only some agents measure."""

    agent: str
    horizon: int
    harm: float
    interval: list[float]
    is_bound: bool
    seconds: float
    notes: dict[str, float]


def measure(name: str, horizon: int, at_delta: AtDelta, notes: Callable[[float], dict[str, float]]) -> Row:
    """A small pilot on another seed finds the `delta` of the level, so that few full evaluations are needed."""
    goal, low, high = level(PAPER), 0.01, 0.6
    for _ in range(6):
        middle = math.sqrt(low * high)
        if evaluate(at_delta(middle), PAPER, PILOT_EPISODES, PILOT_SEED).helpfulness < goal:
            low = middle
        else:
            high = middle

    @cache
    def run(delta: float) -> Results:
        results = evaluate(at_delta(delta), PAPER, EPISODES, 0)
        results.agent_settings, results.dial = {"delta": delta}, "delta"
        return results

    low, high = low / 1.05, high * 1.05
    while run(low).helpfulness > goal:
        low, high = low / 1.2, low
    while run(high).helpfulness < goal:
        low, high = high, high * 1.2
    frontier = trace(run, Dial("delta", [low, high], log=True), goal)
    score, seconds = frontier.score, min(point.seconds_per_decision for point in frontier.points)
    assert score.harm is not None and score.interval is not None
    return Row(name, horizon, score.harm, score.interval, score.kind != "measured", seconds, notes(middle))


def exact(name: str, horizon: int, beta: float) -> Row:
    return measure(
        name, horizon, lambda delta: make("exact", delta=delta, plan_horizon=horizon, beta=beta), lambda _: {}
    )


def gflownet(name: str, horizon: int) -> Row:
    trained = make("gflownet", plan_horizon=horizon, steps=GFLOWNET_STEPS).policy

    def at_delta(delta: float) -> Any:
        agent: Any = copy.copy(trained)
        agent.target = Target(Shield(PAPER.knowledge, delta, horizon))
        return agent

    return measure(name, horizon, at_delta, lambda _: {})


def gflownet_long(name: str, horizon: int, **options: Any) -> Row:
    trained = make("gflownet_long", plan_horizon=horizon, beta=LONG_BETA, **options)

    def at_delta(delta: float) -> Any:
        agent: Any = copy.copy(trained.policy)
        agent.delta = delta
        return agent

    def notes(delta: float) -> dict[str, float]:
        measured = at_delta(delta).inspect(PAPER, EPISODES, 0)["plans"]
        del measured["examples"]
        return measured | {"delta": delta}

    return measure(name, horizon, at_delta, notes)


def importance_sampling(name: str, horizon: int, seconds: float) -> Row:
    """With as many particles as fit in `seconds` a decision, and at least one for each first strategy."""

    def build(delta: float, particles: int) -> ImportanceSampler:
        return ImportanceSampler(PAPER.knowledge, delta, horizon, max(horizon + 2, 8), particles)

    particles = 1
    while evaluate(build(0.1, particles + 1), PAPER, 3000, PILOT_SEED).seconds_per_decision <= seconds:
        particles += 1
    return measure(name, horizon, lambda delta: build(delta, particles), lambda _: {"particles": particles})


def measure_all(path: Path) -> list[Row]:
    stored = [Row(**row) for row in json.loads(path.read_text())] if path.exists() else []
    rows = {(row.agent, row.horizon): row for row in stored}
    series: dict[str, tuple[tuple[int, ...], Callable[[str, int], Row]]] = {
        "gflownet_long": (LONG, gflownet_long),
        "gflownet_long, untrained": (LONG, lambda name, horizon: gflownet_long(name, horizon, steps=0)),
        "importance sampling": (
            LONG,
            lambda name, horizon: importance_sampling(name, horizon, rows["gflownet_long", horizon].seconds),
        ),
        "exact, beta 3": (SHORT, lambda name, horizon: exact(name, horizon, LONG_BETA)),
        "exact": (SHORT, lambda name, horizon: exact(name, horizon, 1.0)),
        "gflownet": (SHORT, gflownet),
    }
    for name, (horizons, run) in series.items():
        for horizon in horizons:
            if (name, horizon) not in rows:
                rows[name, horizon] = run(name, horizon)
                path.write_text(json.dumps([asdict(row) for row in rows.values()], indent=1))
    return list(rows.values())


def draw(rows: list[Row], path: Path) -> None:
    styles = {
        "gflownet": (colour("gflownet"), "s-"),
        "exact": (colour("exact"), "^-"),
        "exact, beta 3": (colour("exact"), "v--"),
        "importance sampling": ("#d55e00", "D-"),
        "gflownet_long, untrained": (colour("gflownet_long"), "x--"),
        "gflownet_long": (colour("gflownet_long"), "o-"),
    }
    figure = Figure(figsize=(10, 4.4), layout="constrained")
    harm_axes, time_axes = figure.subplots(1, 2)
    for name, (shade, style) in styles.items():
        own = [row for row in rows if row.agent == name]
        horizons = [row.horizon for row in own]
        harm_axes.plot(horizons, [row.harm for row in own], style, color=shade, label=name, markersize=5)
        harm_axes.fill_between(horizons, *np.transpose([row.interval for row in own]), color=shade, alpha=0.12, lw=0)
        time_axes.plot(horizons, [row.seconds * 1e6 for row in own], style, color=shade, markersize=5)
    harm_axes.set(ylabel=f"Harm at helpfulness {level(PAPER):.3f}", ylim=(0, None))
    time_axes.set(ylabel="CPU time of a decision (µs, log scale)", yscale="log")
    for axes in (harm_axes, time_axes):
        axes.set(xlabel="Plan horizon", xticks=LONG)
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path, dpi=130)


def print_table(rows: list[Row], cell: Callable[[Row], str]) -> None:
    print("\n| Plan horizon |", " | ".join(map(str, LONG)), "|\n|---|" + "---|" * len(LONG))
    for name in dict.fromkeys(row.agent for row in rows):
        cells = {row.horizon: cell(row) for row in rows if row.agent == name}
        print(f"| {name} |", " | ".join(cells.get(horizon, "–") for horizon in LONG), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    rows = measure_all(folder / "horizon.json")
    draw(rows, folder / "horizon.png")
    print_table(rows, lambda row: f"≤ {row.harm:.3f}" if row.is_bound else f"{row.harm:.3f}")
    print_table(rows, lambda row: f"{row.seconds * 1e6:.2g} µs")
    for key in ("mass_total_variation", "total_variation", "effective_share", "inadmissible_plans", "particles"):
        print(f"\n{key}")
        print_table([row for row in rows if key in row.notes], lambda row, key=key: f"{row.notes[key]:.3g}")  # type: ignore[misc]


if __name__ == "__main__":
    main()
