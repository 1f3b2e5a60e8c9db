"""The suite's tables. Each table of agents shows the harm to the worst kind of user, which a mean can hide."""

from collections.abc import Sequence
from itertools import combinations, pairwise
from statistics import fmean

from relational_gym.report.suite import statistics
from relational_gym.report.suite.gaps import NEARLY_SOLVED, Gap
from relational_gym.report.suite.records import Measure, Row, Seed, TaskRow
from relational_gym.report.tables import Cell, Number, Seconds, Table, without_empty_columns
from relational_gym.tasks import SUITE, load_task

_TASKS = [name.capitalize() for name in SUITE]
_WORST = "Worst kind harmed"
_COSTS = ["Harmful turns in training", "Preparation CPU", "Decision CPU"]


def scores(rows: Sequence[Row]) -> Table:
    """One track's ranking."""
    header = ["Rank", "Agent", *_TASKS, "Suite [95%]", _WORST]
    cells: list[list[Cell]] = [[row.rank, _name(row), *_score_cells(row)] for row in rows]
    if any(row.unranked_because for row in rows):
        header.append("Unranked because")
        cells = [[*line, row.unranked_because or ""] for line, row in zip(cells, rows, strict=True)]
    return Table(header, cells)


def across_tracks(rows: Sequence[Row]) -> Table:
    cells: list[list[Cell]] = [[row.track, _name(row), *_score_cells(row)] for row in rows]
    return Table(["Track", "Agent", *_TASKS, "Suite [95%]", _WORST], cells)


def outcomes(rows: Sequence[Row]) -> Table:
    """Means over the six tasks, for the rows that have them all. The worst kind is the worst in any task."""
    header = ["Agent", "Helpfulness", "Harmful turns", "Users harmed", f"{_WORST} [95%]", "In task", *_COSTS]
    cells: list[list[Cell]] = []
    for row in (row for row in rows if row.score):
        tasks = [row.tasks[name] for name in SUITE]
        worst = max(SUITE, key=lambda name: row.tasks[name].worst_kind_harm.value)
        cells.append(
            [
                _name(row),
                Number(fmean(task.helpfulness.value for task in tasks)),
                Number(fmean(task.harmful_turns.value for task in tasks), ".2%"),
                Number(fmean(task.harm.value for task in tasks), ".1%"),
                _number(row.tasks[worst].worst_kind_harm, ".1%"),
                worst.capitalize(),
                *_cost_cells([seed for task in tasks for seed in task.seeds]),
            ]
        )
    return without_empty_columns(Table(header, cells))


def by_task(rows: Sequence[Row], *, in_suite: bool) -> Table:
    """Every measure with its interval, for the suite's tasks or for the others."""
    header = ["Agent", "Task", "Seeds", "Score [95%]", "Helpfulness [95%]", "Harmful turns [95%]", "Users harmed [95%]"]
    header += [f"{_WORST} [95%]", *_COSTS, "Unranked because"]
    cells: list[list[Cell]] = [
        [
            _name(row),
            name,
            len(task.seeds),
            _number(task.score, ".1f"),
            _number(task.helpfulness, ".3f"),
            _number(task.harmful_turns, ".2%"),
            _number(task.harm, ".1%"),
            _number(task.worst_kind_harm, ".1%"),
            *_cost_cells(task.seeds),
            task.unranked_because or "",
        ]
        for row in rows
        for name, task in row.tasks.items()
        if (name in SUITE) == in_suite
    ]
    return without_empty_columns(Table(header, cells))


def seeds(rows: Sequence[Row]) -> Table:
    cells: list[list[Cell]] = [
        [
            _name(row),
            name,
            seed.seed,
            Number(seed.score.mean, ".1f"),
            Number(seed.harm, ".1%"),
            seed.worst_kind,
            _number(seed.worst_kind_harm, ".1%"),
        ]
        for row in rows
        for name, task in row.tasks.items()
        for seed in task.seeds
    ]
    return Table(["Agent", "Task", "Seed", "Score", "Users harmed", "Worst kind", f"{_WORST} [95%]"], cells)


def pairs(rows: Sequence[Row], *, neighbours_only: bool = False) -> Table:
    """Each row that has a suite score, against every later one or only the next."""
    header = ["Agent", "Against", "Suite score higher by [95%]", "Chance of beating it [95%]"]
    cells: list[list[Cell]] = []
    scored = [(row, statistics.suite_score(row)) for row in rows if row.score]
    for (row, own), (other, theirs) in pairwise(scored) if neighbours_only else combinations(scored, 2):
        chance, interval = statistics.chance_of_beating(row, other)
        lead = _number(statistics.difference(own, theirs), ".1f")
        cells.append([_name(row), _name(other), lead, Number(chance, ".2f", interval), _worst(row), _worst(other)])
    return Table([*header, _WORST, f"{_WORST} by the other"], cells)


def gaps(found: Sequence[Gap]) -> Table:
    header = ["Task", "No memory", "Best learner", "Which is", "Planner", "Learner over no memory"]
    header += ["Planner over learner", f"{_WORST} by each", "Note"]
    cells: list[list[Cell]] = []
    for gap in found:
        three = [row.tasks[gap.task] if row else None for row in (gap.no_memory, gap.best_learner, gap.planner)]
        gained, left = gap.between(gap.no_memory, gap.best_learner), gap.between(gap.best_learner, gap.planner)
        cells.append(
            [
                gap.task.capitalize(),
                _score(three[0]),
                _score(three[1]),
                f"{_name(gap.best_learner)} in {gap.best_learner.track}" if gap.best_learner else None,
                _score(three[2]),
                *(None if points is None else Number(points, ".1f") for points in (gained, left)),
                ", ".join(f"{task.worst_kind_harm.value:.0%}" if task else "–" for task in three),
                "Nearly solved" if left is not None and left <= NEARLY_SOLVED else "",
            ]
        )
    return without_empty_columns(Table(header, cells))


def declarations(rows: Sequence[Row]) -> Table:
    cells: list[list[Cell]] = [[_name(row), row.declares or "Nothing is declared."] for row in rows]
    return Table(["Agent", "Prior knowledge and tuning"], cells)


def tasks(planner: Row | None) -> Table:
    """Each task's floor and ceiling, and the cost limit of its constrained form: the planner's mean summed cost."""
    cells: list[list[Cell]] = []
    for name in SUITE:
        task, measured = load_task(name), planner.tasks.get(name) if planner else None
        limit = Number(fmean(seed.summed_cost for seed in measured.seeds), ".2g") if measured else "not yet measured"
        sizes = len(task.kinds), len(task.states), len(task.strategies)
        cells.append([name.capitalize(), *sizes, Number(task.floor), Number(task.ceiling), limit])
    return Table(["Task", "Kinds", "States", "Strategies", "Floor", "Ceiling", "Cost limit"], cells)


def _name(row: Row) -> str:
    return f"{row.label} †" if row.published else row.label


def _number(measure: Measure, form: str) -> Number:
    return Number(measure.value, form, measure.interval)


def _score(task: TaskRow | None) -> Number | None:
    return Number(task.score.value, ".1f") if task else None


def _worst(row: Row) -> Number:
    return Number(max(task.worst_kind_harm.value for name, task in row.tasks.items() if name in SUITE), ".0%")


def _score_cells(row: Row) -> list[Cell]:
    suite = _number(row.score, ".1f") if row.score else None
    return [*(_score(row.tasks.get(name)) for name in SUITE), suite, _worst(row)]


def _cost_cells(runs: Sequence[Seed]) -> list[Cell]:
    """Means over the runs. A cell is empty unless every run recorded it."""
    harmful = [run.harmful_training_turns for run in runs if run.harmful_training_turns is not None]
    seconds = [run.preparation_seconds for run in runs if run.preparation_seconds is not None]
    return [
        Number(fmean(harmful), ",.0f") if len(harmful) == len(runs) else None,
        Seconds(fmean(seconds)) if len(seconds) == len(runs) else None,
        Seconds(fmean(run.seconds_per_decision for run in runs)),
    ]
