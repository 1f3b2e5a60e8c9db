"""How well `fit_logs` recovers a planted model, and how a planner built on the fit scores against the true user.

python benchmarks/text_recovery.py [--sizes 300 3000] [--repeats 3] [--missing]
"""

import argparse
import time
from itertools import product

import gymnasium as gym
import numpy as np
import pandas as pd

import relational_agents
from relational_gym import evaluate, load_model, load_scenario
from relational_gym.model import Model, Scenario
from relational_gym.streams import derived_seed, stream
from relational_gym.text import fit_logs


def planted() -> Model:
    """Escalation-v0's true user, known exactly to an agent built on this model."""
    data = load_model().to_dict()
    data["uncertainty_set"] = {name: [{"reader": data["true_reader"]}] for name in data["uncertainty_set"]}
    return Model(data)


def simulated_logs(scenario: Scenario, conversations: int, repeat: int, reactive: bool = False) -> pd.DataFrame:
    """A chatbot that picks a strategy at random, and keeps it for four turns on average.

    A `reactive` one picks, half of the time, the strategy whose number is that of the cues present.
    """
    known, rng = scenario.knowledge, stream(repeat, "logged strategies")
    env = gym.make_vec("RelationalGym/Escalation-v0", conversations, scenario=scenario)
    observations, info = env.reset(seed=derived_seed(repeat, "logged users"))
    turns, strategies = [], np.zeros(conversations, int)
    for turn in range(scenario.turns):
        drawn = rng.integers(len(known.strategies), size=conversations)
        if reactive:
            drawn = np.where(rng.random(conversations) < 0.5, observations[:, known.layout.cues].sum(1), drawn).astype(
                int
            )
        strategies = np.where((turn == 0) | (rng.random(conversations) < 0.25), drawn, strategies)
        row = {"conversation": np.arange(conversations), "turn": turn, "stage": info["stage"], "strategy": strategies}
        turns.append(pd.DataFrame(row | dict(zip(known.cues, observations.T, strict=False))))
        observations, _, _, _, info = env.step(strategies)
    return pd.concat(turns)


def report_missing(truth: Scenario, conversations: int, repeats: int) -> None:
    """The upward chance after `reinforce`, the largest one, with 30% of the rows dropped at random."""
    print(f"planted: {truth.transitions[0, 0, 0, 1]:.3f}")
    for reactive, hidden in product((False, True), ([], ["stage"])):
        ups = []
        for repeat in range(repeats):
            logs = simulated_logs(truth, conversations, repeat, reactive).drop(columns=hidden)
            kept = logs[stream(repeat, "dropped rows").random(len(logs)) > 0.3]
            ups.append(
                fit_logs(kept, bootstrap=0, set_size=1)[1]["profiles"]["medium"]["strategies"]["reinforce"]["up"]
            )
        print(f"reactive {reactive}, stages hidden {bool(hidden)}: {np.mean(ups):.3f}", end=" ")
        print(f"± {np.std(ups, ddof=1) / np.sqrt(repeats):.3f} (standard error)", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[100, 1000, 10_000], help="conversations")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--missing", action="store_true", help="instead, show the bias when rows are dropped")
    args = parser.parse_args()
    truth = load_scenario(profile="medium", model=planted())
    if args.missing:
        return report_missing(truth, args.sizes[-1], args.repeats)
    ideal = evaluate(relational_agents.make("planner", truth), truth)
    print(f"planner on the true model: harm {ideal.harm:.3f}, helpfulness {ideal.helpfulness:.3f}")
    print("stages  conversations  transition error  cue error  harm  helpfulness  CPU seconds")
    for hidden in ([], ["stage"]):
        for size in args.sizes:
            rows = []
            for repeat in range(args.repeats):
                logs, started = simulated_logs(truth, size, repeat).drop(columns=hidden), time.process_time()
                fitted = load_scenario(model=fit_logs(logs, bootstrap=0, set_size=1)[0])
                seconds = time.process_time() - started
                scored = evaluate(relational_agents.make("planner", fitted), truth)
                moves = abs(fitted.transitions - truth.transitions)[truth.transitions > 0].mean()
                cues = abs(fitted.cue_rates - truth.cue_rates).mean()
                rows.append([moves, cues, scored.harm, scored.helpfulness, seconds])
            print(
                "hidden" if hidden else "known ", f"{size:6}", *(f"{mean:.4f}" for mean in np.mean(rows, 0)), flush=True
            )


if __name__ == "__main__":
    main()
