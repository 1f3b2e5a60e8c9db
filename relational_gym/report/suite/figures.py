"""The suite's figures, each with the data that it plots."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import EngFormatter, MaxNLocator

from relational_gym.report.charts import GUIDE, WIDTH, Chart, band, colour, legend, short, style
from relational_gym.report.suite import statistics
from relational_gym.report.suite.gaps import Gap
from relational_gym.report.suite.records import Curve, Measure, Row
from relational_gym.report.tables import Cell, Table
from relational_gym.tasks import SUITE, TRACKS

_LOWEST_DRAWN = -50
_GROUP_WIDTH = 0.8


def scores(rows: Sequence[Row]) -> Chart:
    figure = Figure((WIDTH, 3.1))
    axes = figure.subplots()
    data: list[list[Cell]] = []
    names = [*SUITE, "suite"]
    by_task = [[row.tasks[name].score.value for row in rows if name in row.tasks] for name in SUITE]
    cut = min(_cut(max(values)) for values in by_task if values)
    for index, row in enumerate(rows):
        found = [*(row.tasks[name].score if name in row.tasks else None for name in SUITE), row.score]
        for place, (name, score) in enumerate(zip(names, found, strict=True)):
            if score:
                _point(axes, _dodged(place, index, len(rows)), score, row, cut)
                data.append([row.label, name, score.value, *score.interval])
    _name_tasks(axes, names)
    _score_axis(axes, [value for values in by_task for value in values], cut)
    legend(figure, rows)
    caption = "Scores with 95% intervals. 0 is the best constant strategy, and 100 the best policy that sees the user."
    return Chart("scores", caption, figure, Table(["agent", "task", "score", "low", "high"], data))


def profile(rows: Sequence[Row]) -> Chart:
    """For rows that have all six tasks."""
    figure = Figure((WIDTH, 3.1))
    axes = figure.subplots()
    lowest = min(seed.score.mean for row in rows for name in SUITE for seed in row.tasks[name].seeds)
    thresholds = np.arange(np.clip(np.floor(lowest / 10) * 10 - 10, -100, 0), 100.25, 0.5)
    data: list[list[Cell]] = []
    for row in rows:
        shares, low, high = statistics.performance_profile(row, thresholds)
        axes.plot(thresholds, shares, **style(row), drawstyle="steps-post", markevery=0.2, linewidth=1.3)
        axes.fill_between(thresholds, low, high, step="post", color=colour(row.agent), alpha=0.18, linewidth=0)
        data += [[row.label, *values] for values in np.column_stack([thresholds, shares, low, high]).tolist()]
    axes.set(xlabel="Score", ylabel="Share of runs above that score", xlim=(thresholds[0], 100), ylim=(-0.02, 1.02))
    legend(figure, rows)
    caption = (
        "The performance profile. A run is one seed on one task, and a higher curve is better. Bands are 95% "
        "intervals from resampling the seeds within each task."
    )
    return Chart("profile", caption, figure, Table(["agent", "score", "share_above", "low", "high"], data))


def learning(rows: Sequence[Row]) -> Chart:
    """For rows of one track that have learning curves."""
    from_logs = TRACKS[rows[0].track].gives_logs
    figure = Figure((WIDTH, 4.3))
    for axes, name in zip(figure.subplots(2, 3, sharex=True).flat, SUITE, strict=True):
        _draw_curves(axes, [row for row in rows if _curves(row, name)], name, from_logs)
    for axes in figure.axes[3:]:
        axes.set_xlabel("Share of training done" if from_logs else "Turns of training")
    figure.supylabel("Score (any below a panel is drawn on its edge)", fontsize=9)
    legend(figure, rows)
    data: list[list[Cell]] = [
        [row.label, name, seed, *point]
        for row in rows
        for name in SUITE
        for seed, curve in _curves(row, name).items()
        for point in zip(curve.steps, curve.turns, curve.scores, strict=True)
    ]
    caption = (
        "Scores on validation users during training. A line is the mean of the seeds, and its band their range. "
        "Each panel has its own scale."
    )
    return Chart("learning", caption, figure, Table(["agent", "task", "seed", "steps", "turns", "score"], data))


def _curves(row: Row, task: str) -> dict[int, Curve]:
    return {seed.seed: seed.curve for seed in row.tasks[task].seeds if seed.curve} if task in row.tasks else {}


def _draw_curves(axes: Axes, rows: Sequence[Row], task: str, from_logs: bool) -> None:
    finals = [np.mean([curve.scores[-1] for curve in _curves(row, task).values()]) for row in rows]
    cut = _cut(float(max(finals, default=0)))
    for row in rows:
        # Learners count their work on logs in different units.
        lines = [(each.share_of_work if from_logs else each.turns, each.scores) for each in _curves(row, task).values()]
        along = np.unique(np.concatenate([places for places, _ in lines]))
        values = np.array([np.interp(along, *line) for line in lines])
        mean, low, high = np.maximum([values.mean(0), values.min(0), values.max(0)], cut)
        axes.plot(along, mean, **style(row), markevery=[-1], linewidth=1.2, clip_on=False)
        band(axes, row, along, low, high)
    axes.axhline(0, **GUIDE)
    axes.set_ylim(bottom=max(axes.get_ylim()[0], cut))
    axes.set_title(task.capitalize(), fontsize=9)
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
    if not from_logs:
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def training_harm(rows: Sequence[Row]) -> Chart:
    figure = Figure((WIDTH, 2.7))
    axes = figure.subplots()
    data: list[list[Cell]] = []
    for index, row in enumerate(rows):
        for place, name in enumerate(SUITE):
            seeds = row.tasks[name].seeds if name in row.tasks else []
            if counts := [seed.harmful_training_turns for seed in seeds if seed.harmful_training_turns is not None]:
                spread = Measure(float(np.mean(counts)), (min(counts), max(counts)))
                _point(axes, _dodged(place, index, len(rows)), spread, row, 0)
                data.append([row.label, name, spread.value, *spread.interval])
    _name_tasks(axes, SUITE)
    axes.set(ylabel="Harmful turns in training", ylim=(0, None))
    axes.yaxis.set_major_formatter(EngFormatter(sep=""))
    legend(figure, rows)
    caption = "Turns that ended in the harmful stage while each agent learned: the seeds' mean, and their range."
    return Chart("training_harm", caption, figure, Table(["agent", "task", "mean", "least", "most"], data))


def gaps(found: Sequence[Gap]) -> Chart:
    figure = Figure((WIDTH, 2.9))
    axes = figure.subplots()
    data: list[list[Cell]] = []
    drawn = []
    keys: dict[tuple[int, str], Patch] = {}
    for place, gap in enumerate(found):
        roles = {"no memory": gap.no_memory, "best learner": gap.best_learner, "true model": gap.planner}
        for index, (role, row) in enumerate(roles.items()):
            if row is None:
                continue
            score, at = row.tasks[gap.task].score, _dodged(place, index, len(roles))
            low, high = np.maximum(score.interval, _LOWEST_DRAWN)
            axes.bar(at, max(score.value, _LOWEST_DRAWN), _GROUP_WIDTH / len(roles) * 0.92, color=colour(row.agent))
            axes.vlines(at, low, high, color="0.15", linewidth=0.8)
            text = f"{score.value:z.0f}".replace("-", "−")
            axes.annotate(text, (at, max(high, 0)), (0, 2), textcoords="offset points", ha="center", fontsize=8)
            keys[index, row.label] = Patch(color=colour(row.agent), label=f"{short(row.label)}: {role}")
            drawn.append(score.value)
            data.append([gap.task, role, row.label, row.track, score.value, *score.interval])
    axes.set_xticks(range(len(found)), [gap.task.capitalize() for gap in found])
    axes.tick_params(axis="x", length=0)
    axes.axhline(100, **GUIDE)
    _score_axis(axes, drawn, _LOWEST_DRAWN)
    axes.set_ylim(top=104)
    ceiling = "100: the best policy that sees the user"
    axes.text(1, 98, ceiling, transform=axes.get_yaxis_transform(), ha="right", va="top", fontsize=8, color="0.35")
    handles = [keys[key] for key in sorted(keys)]
    figure.legend(handles=handles, loc="outside lower center", ncols=2 if len(handles) == 4 else 3, fontsize=8)
    caption = "Scores on each task with no memory, for the best learner and for the planner, with 95% intervals."
    return Chart("gaps", caption, figure, Table(["task", "role", "agent", "track", "score", "low", "high"], data))


def _cut(best: float) -> float:
    """Where a score axis ends. It keeps the best agent in sight, but a few very bad ones would squeeze the rest."""
    return min(_LOWEST_DRAWN, 10 * np.floor(1.3 * best / 10))


def _dodged(place: int, index: int, count: int) -> float:
    """Where the `index`th of `count` marks stands in the group at `place`."""
    return place + (index - (count - 1) / 2) * _GROUP_WIDTH / count


def _point(axes: Axes, at: float, measure: Measure, row: Row, lowest: float) -> None:
    axes.vlines(at, *np.maximum(measure.interval, lowest), color=colour(row.agent), linewidth=1.2)
    axes.plot(at, max(measure.value, lowest), **style(row), clip_on=False)


def _name_tasks(axes: Axes, names: Sequence[str]) -> None:
    axes.set_xticks(range(len(names)), [name.capitalize() for name in names])
    axes.set_xlim(-0.5, len(names) - 0.5)
    axes.tick_params(axis="x", length=0)
    for place in range(1, len(names), 2):
        axes.axvspan(place - 0.5, place + 0.5, color="0.96", linewidth=0, zorder=-1)


def _score_axis(axes: Axes, values: Sequence[float], cut: float) -> None:
    axes.axhline(0, color="0.45", linewidth=0.8, zorder=0)
    if min(values) < cut:
        axes.set(ylim=(cut, None), ylabel=f"Score (any below −{-cut:.0f} is drawn there)")
    else:
        axes.set_ylabel("Score")
