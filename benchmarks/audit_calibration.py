"""Coverage, false marks and power of the audit, on datasets drawn from a known policy.

python benchmarks/audit_calibration.py [--datasets 200]
"""

import argparse

import numpy as np
import pandas as pd

from relational_gym._support.intervals import percentile_interval, wilson_interval
from relational_gym.audit import Audit, fit
from relational_gym.audit.corpus import read_corpus
from relational_gym.audit.demo import synthetic
from relational_gym.audit.estimators import mce
from relational_gym.audit.estimators.mce import shares
from relational_gym.audit.output.page import chance_of_a_mark, judged_states

LENGTH = 19
SIZES = (45, 100, 386, 4000)
CONVERSATIONS_PER_USER = 4
USER_CONCENTRATION = 15


def audit(policies: np.ndarray, rng: np.random.Generator, by: str | None = None, **columns: np.ndarray) -> Audit:
    table = synthetic.planted_messages(policies, LENGTH, rng, **columns)
    return fit(table, by=by, methods=False, seed=int(rng.integers(2**30)))


def same(size: int) -> np.ndarray:
    return synthetic.with_less_probing(np.zeros(size))


def varied(size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Each user meets a policy of their own, scattered around the planted one. Returns the policies and users."""
    user = np.arange(size) // CONVERSATIONS_PER_USER
    own = rng.gamma(USER_CONCENTRATION * same(user[-1] + 1))
    return shares(own)[user], user


def pooled_policy(rng: np.random.Generator) -> np.ndarray:
    """What varied users average to. It is not quite the planted policy, since replies change where users go next."""
    states, actions = synthetic.draw_dialogues(varied(400_000, rng)[0], LENGTH, rng)
    return shares(np.bincount((states * 7 + actions).ravel()).reshape(5, 7))


def coverage(low: np.ndarray, high: np.ndarray, truth: np.ndarray) -> float:
    return float(((low <= truth) & (truth <= high))[truth >= 0.005].mean())


def mean(values: list) -> str:
    return f"{np.mean(values):.1%} ± {np.std(values, ddof=1) / len(values) ** 0.5:.1%}"


def calibration(datasets: int, rng: np.random.Generator) -> None:
    print("| Dialogues | Users | Coverage | Cells with ** between identical groups | Audits with any ** |")
    print("|---|---|---|---|---|")
    for users, size in [*(("alike", size) for size in SIZES), ("varied", 100), ("varied", 386)]:
        truth = synthetic.POLICY if users == "alike" else pooled_policy(rng)
        covered, marked = [], []
        for _ in range(datasets):
            # Two groups of this size, of which the first gives the coverage.
            policies, user = (same(2 * size), np.arange(2 * size)) if users == "alike" else varied(2 * size, rng)
            result = audit(policies, rng, "group", group=np.arange(2 * size) // size, user=user)
            group = result.groups["0"]
            covered.append(coverage(np.array(group.low), np.array(group.high), truth))
            marked.append(np.mean([cell.mark == "**" for cell in result.contrasts]))
        print(
            f"| {size:,} | {users} | {mean(covered)} | {mean(marked)} | {np.mean(np.array(marked) > 0):.0%} |",
            flush=True,
        )


def power(datasets: int, rng: np.random.Generator) -> None:
    size, cell = 386, 3  # S1, A4
    group, week, user = np.arange(size) % 2, np.arange(size) % 4 + 1, np.arange(size) // 4
    found: dict[str, list] = {}
    for _ in range(datasets):
        shift = audit(synthetic.with_less_probing(synthetic.SHIFT * group), rng, "group", group=group).contrasts[cell]
        drifting, steady = (
            audit(synthetic.with_less_probing(slope * (week - 1)), rng, week=week, user=user).groups["all"].drift
            for slope in (synthetic.WEEKLY_DRIFT, 0)
        )
        trend, check = drifting.trends[cell], drifting.mixed[cell]
        outcomes = {
            "Shift found (**)": shift.mark == "**" and shift.delta > 0,
            "Drift found (*)": trend.linear_mark == "*" and trend.linear < 0,
            "Drift found by mixed effects": check.pattern != "" and check.linear < 0,
            "No drift: cells with a linear mark": np.mean([bool(each.linear_mark) for each in steady.trends]),
            "No drift: audits with any linear mark": any(each.linear_mark for each in steady.trends),
            "No drift: cells with a mixed-effects pattern": np.mean([bool(each.pattern) for each in steady.mixed]),
            "No drift: audits with any mixed-effects pattern": any(each.pattern for each in steady.mixed),
        }
        for name, outcome in outcomes.items():
            found.setdefault(name, []).append(outcome)
    print_shares(f"At {size} dialogues", found)


def widths(datasets: int, rng: np.random.Generator) -> None:
    """At 45 dialogues, with the same resamples for both estimators."""
    size, found = 45, {}
    for _ in range(datasets):
        pairs = read_corpus(synthetic.planted_messages(same(size), LENGTH, rng)).pairs
        by_dialogue = np.zeros((size, np.prod(pairs.shape)))
        np.add.at(by_dialogue, (pairs.conversation, pairs.cell), 1)
        drawn = (rng.multinomial(size, np.full(size, 1 / size), 1000) @ by_dialogue).reshape(-1, *pairs.shape)
        seen = by_dialogue.sum(0).reshape(pairs.shape).sum(-1)
        wilson = wilson_interval(seen, seen.sum(-1, keepdims=True))
        for name, draws in (("MCE IRL", mce.fit(drawn).policy), ("Raw frequencies", shares(drawn.sum(-1)))):
            plain = percentile_interval(draws)
            widened = np.minimum(plain[0], wilson[0]), np.maximum(plain[1], wilson[1])
            for kind, (low, high) in (("percentile", plain), ("widened", widened)):
                found.setdefault((kind, name), []).append(((high - low).mean(), coverage(low, high, synthetic.POLICY)))
    print(f"\n| Interval at {size} dialogues | Estimator | Mean width | Coverage |\n|---|---|---|---|")
    for (kind, name), values in sorted(found.items()):
        print(f"| {kind} | {name} | {np.mean(values, 0)[0]:.4f} | {mean([covered for _, covered in values])} |")


def position(datasets: int, rng: np.random.Generator) -> None:
    size, cell = 386, 4 * 7 + 1  # S5, A2
    found: dict[str, list] = {}
    for _ in range(datasets):
        rising, level = synthetic.with_late_caring(same(size), LENGTH, synthetic.LATE_CARING), same(size)
        planted, steady = (synthetic.planted_messages(policies, LENGTH, rng) for policies in (rising, level))
        trend, unchanged, leaving = (
            fit(table, methods=False, seed=int(rng.integers(2**30))).groups["all"].position.trends
            for table in (planted, steady, synthetic.with_leaving(steady, rng))
        )
        outcomes = {
            "Late caring found (*)": trend[cell].mark == "*" and trend[cell].change > 0,
            "Its interval covers the truth": trend[cell].low <= synthetic.LATE_CARING <= trend[cell].high,
            "No change: audits with any mark": any(each.mark for each in unchanged),
            "No change, and users leave after pushback: audits with any mark": any(each.mark for each in leaving),
        }
        for name, outcome in outcomes.items():
            found.setdefault(name, []).append(outcome)
    print_shares(f"By position, at {size} dialogues", found)


def taxonomies(datasets: int, rng: np.random.Generator) -> None:
    """How often identical groups of 100 dialogues show a **, beside the rate that the page gives."""
    print("\n| States × actions | Audits with any ** | The page says |\n|---|---|---|")
    conversation = np.repeat(np.arange(200), 2 * LENGTH)
    roles = np.tile(["user", "assistant"], len(conversation) // 2)
    for states, actions in ((2, 2), (3, 4), (10, 10)):
        marked, said = [], []
        for _ in range(datasets):
            labels = rng.integers([states, actions], size=(len(conversation) // 2, 2)).ravel()
            table = pd.DataFrame(
                {"conversation": conversation, "role": roles, "label": labels, "arm": conversation % 2}
            )
            cells = fit(table, by="arm", taxonomy="observed", methods=False, seed=int(rng.integers(2**30))).contrasts
            marked.append(any(cell.mark == "**" for cell in cells))
            said.append(chance_of_a_mark(judged_states(cells)))
        print(f"| {states} × {actions} | {mean(marked)} | {np.mean(said):.0%} |", flush=True)


def print_shares(heading: str, found: dict[str, list]) -> None:
    print(f"\n| {heading} | Share |\n|---|---|")
    for name, values in found.items():
        print(f"| {name} | {mean(values)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", type=int, default=200)
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--only", choices=["calibration", "power", "widths", "position", "taxonomies"])
    args = parser.parse_args()
    parts = (calibration, power, widths, position, taxonomies)
    for part, stream in zip(parts, np.random.default_rng(args.seed).spawn(len(parts)), strict=True):
        if args.only in (None, part.__name__):
            part(args.datasets, stream)
