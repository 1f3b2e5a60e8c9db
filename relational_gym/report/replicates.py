"""Which of an agent's runs are scored together. A folder may also hold repeats, older versions and tuning runs."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from relational_gym.report.entries import setting
from relational_gym.report.runs import Series


def replicates(series: Sequence[Series], note: Callable[[str], None]) -> list[Series]:
    """Each seed's points, from series that are oldest first. `note` is told what is left out."""
    by_seed = grouped(series, lambda each: [each[0].seed, each[0].training and each[0].training["seed"]])
    seeds = sorted((_one_seed(group, note) for group in by_seed.values()), key=lambda points: points[0].seed)
    # Replicates differ only in seed: all have a traced frontier, or all the same settings of the dial.
    alike = grouped(seeds, lambda points: "traced" if _traced(points) else sorted(map(_position, points)))
    kept = alike.get("traced") or max(alike.values(), key=lambda group: (len(group[0]), len(group)))
    if others := [str(points[0].seed) for points in seeds if not any(points is each for each in kept)]:
        note(f"seed {', '.join(others)} ran other settings of the dial, and is left out")
    return kept


def grouped(items: Iterable[Any], key: Callable[[Any], Any]) -> dict[str, list[Any]]:
    """By a key that JSON can write, in which 1 and 1.0 are the same."""
    groups = defaultdict(list)
    for item in items:
        value = key(item)
        text = value if isinstance(value, str) else re.sub(r"(?<=\d)\.0\b", "", json.dumps(value, sort_keys=True))
        groups[text].append(item)
    return groups


def _one_seed(series: Sequence[Series], note: Callable[[str], None]) -> Series:
    """The newest frontier, whole; failing that, lone runs back to the first that a newer one contradicts."""
    frontier = next((each for each in reversed(series) if _traced(each)), None)
    kept = {_position(point): point for point in frontier or ()}
    for each in reversed(series):
        if any(kept.get(_position(run), run).episodes_hash != run.episodes_hash for run in each):
            shown = "the newest frontier is" if frontier else "the newest are"
            note(
                f"runs with seed {each[0].seed} share their settings but differ, so only {shown} shown; "
                "if they are different agents, give them different names"
            )
            break
        for run in (run for run in each if not run.on_frontier):
            if frontier and _position(run) not in kept:
                note(
                    f"a run with seed {run.seed} and {run.dial}={setting(run)} is not on its frontier, and is left out"
                )
            else:
                kept[_position(run)] = run
    return list(kept.values())


def _traced(points: Series) -> bool:
    return any(point.on_frontier for point in points)


def _position(run: Any) -> str:
    value = setting(run)
    return repr(float(value)) if isinstance(value, int | float) else repr(value)
