"""Which of an agent's runs are averaged together. A folder may also hold repeats and tuning runs."""

from collections.abc import Callable, Sequence

from relational_gym.evaluation.results import Results
from relational_gym.report.comparison.entries import setting, training_seed
from relational_gym.report.grouping import grouped
from relational_gym.report.runs import Series


def agree(series: Sequence[Series]) -> bool:
    """Whether one agent could have made them all: for each seed, one frontier and one outcome at each setting."""
    if len({frozenset(each.first.sees) for each in series}) > 1:
        return False
    for same_seed in _by_seed(series):
        frontiers = {frozenset(map(_position, each.points)) for each in same_seed if _traced(each.points)}
        outcomes = {(_position(run), run.episodes_hash) for each in same_seed for run in each.points}
        if len(frontiers) > 1 or len(outcomes) > len({position for position, _ in outcomes}):
            return False
    return True


def replicates(series: Sequence[Series], note: Callable[[str], None]) -> list[list[Results]]:
    """Each seed's points, from series that agree. `note` is told what is left out."""
    seeds = sorted((_one_seed(group, note) for group in _by_seed(series)), key=lambda points: points[0].seed)
    # Replicates differ only in seed: all have a traced frontier, or all the same settings of the dial.
    kept = [points for points in seeds if _traced(points)]
    if not kept:
        alike = grouped(seeds, lambda points: sorted(map(_position, points)))
        kept = max(alike, key=lambda group: (len(group[0]), len(group)))
    if others := [str(points[0].seed) for points in seeds if points not in kept]:
        note(f"seed {', '.join(others)} ran other settings of the dial, and is left out")
    return kept


def _by_seed(series: Sequence[Series]) -> list[list[Series]]:
    return grouped(series, lambda each: (each.first.seed, training_seed(each.first)))


def _one_seed(series: Sequence[Series], note: Callable[[str], None]) -> list[Results]:
    """The frontier if there is one, or else the lone runs."""
    frontier = next((each.points for each in series if _traced(each.points)), [])
    kept = {_position(point): point for point in frontier}
    for run in (run for each in series for run in each.points if not run.on_frontier):
        if frontier and _position(run) not in kept:
            note(f"a run with seed {run.seed} and {run.dial}={setting(run)} is not on its frontier, and is left out")
        else:
            kept[_position(run)] = run
    return list(kept.values())


def _traced(points: Sequence[Results]) -> bool:
    return any(point.on_frontier for point in points)


def _position(run: Results) -> str:
    value = setting(run)
    return repr(float(value)) if isinstance(value, int | float) else repr(value)
