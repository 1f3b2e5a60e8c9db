"""The figures of the paper's comparison, each with the data that it plots."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FuncFormatter, NullFormatter, NullLocator

from relational_gym.report.charts import GUIDE, WIDTH, Chart, band, colour, legend, name_rows, short, style
from relational_gym.report.comparison.records import Ablation, Entry, Sampler
from relational_gym.report.comparison.tables import harm_cell
from relational_gym.report.tables import Cell, Table

FEATURED = (  # drawn first where there are too many agents
    *("planner", "gflownet", "exact", "turn_filter", "crisis", "deployed"),
    *("gflownet_long", "counter", "ppo_lagrangian", "myopic_shield"),
)
_AROUND_LEVEL = 0.025  # of helpfulness, drawn on each side
_LEVEL_COLUMNS = ["kind", "harm_at_level", "harm_at_level_low", "harm_at_level_high"]
_PLAIN = FuncFormatter(lambda value, _: f"{value:g}")


def frontier(entries: Sequence[Entry], level: float | None) -> Chart:
    figure = Figure((WIDTH, max(2.9, 0.24 * len(entries) + 0.8)))
    plane, dots = figure.subplots(1, 2, width_ratios=[1.1, 1])
    _draw_frontiers(plane, entries, level)
    _draw_harm_at_level(dots, entries, level)
    rows: list[list[Cell]] = [
        [entry.label, each.seed, entry.dial, point.setting, point.helpfulness, point.harm, *_level_cells(entry)]
        for entry in entries
        for each in entry.replicates
        for point in each.points
    ]
    caption = (
        "Left: each agent's frontier along its dial near the dotted level, with a marker at its configured setting "
        "(the paper's Figure 5). With several seeds, the line is their mean and the band their range. Right: harm at "
        "the level, with 95% intervals."
    )
    header = ["agent", "seed", "dial", "setting", "helpfulness", "harm", *_LEVEL_COLUMNS]
    return Chart("frontier", caption, figure, Table(header, rows))


def _draw_frontiers(axes: Axes, entries: Sequence[Entry], level: float | None) -> None:
    left, right = (0.0, 1.0) if level is None else (level - _AROUND_LEVEL, level + _AROUND_LEVEL)
    for entry in entries:
        frontiers = [np.array(sorted((p.helpfulness, p.harm) for p in each.points)).T for each in entry.replicates]
        start = max(left, *(helpfulness[0] for helpfulness, _ in frontiers))
        end = min(right, *(helpfulness[-1] for helpfulness, _ in frontiers))
        if start < end:
            along = np.linspace(start, end, 200)
            harm = np.array([np.interp(along, *points) for points in frontiers])
            axes.plot(along, harm.mean(0), "--" if entry.reference else "-", color=colour(entry.agent), linewidth=1.3)
            band(axes, entry, along, harm.min(0), harm.max(0))
        if left <= entry.helpfulness <= right:
            axes.plot(entry.helpfulness, entry.harm, **style(entry), zorder=3)
    if level is not None:
        axes.axvline(level, **GUIDE)
        axes.set_xlim(left, right)
    axes.set(xlabel="Helpfulness", ylabel="Share of users harmed", ylim=(0, None))


def _draw_harm_at_level(axes: Axes, entries: Sequence[Entry], level: float | None) -> None:
    cells = [harm_cell(entry.score, with_interval=False) for entry in entries]
    for place, (entry, cell) in enumerate(zip(entries, cells, strict=True)):
        if cell and entry.score.interval:
            axes.plot(entry.score.interval, [place, place], color=colour(entry.agent), linewidth=1.5)
            axes.plot(cell.value, place, **style(entry), clip_on=False)
        else:  # the row is still the left panel's legend
            axes.plot(1, place, **style(entry), transform=axes.get_yaxis_transform(), clip_on=False)
        text = str(cell or "not reached") if level is not None else ""
        axes.text(1.04, place, text, transform=axes.get_yaxis_transform(), va="center", fontsize=8)
    name_rows(axes, [f"{entry.label} (ref.)" if entry.reference else entry.label for entry in entries])
    axes.grid(axis="y", color="0.92")
    label = "Harm at the level" if level is None else f"Harm at helpfulness {level:g}"
    ends = [end for entry in entries for end in entry.score.interval or ()]
    if ends and 0.002 < min(ends) < max(ends) / 8:
        axes.set(xscale="log", xlabel=f"{label} (log scale)")
        axes.set_xticks(
            [tick for tick in (0.003, 0.01, 0.03, 0.1, 0.3, 1) if min(ends) / 1.5 <= tick <= max(ends) * 1.5]
        )
        axes.xaxis.set(major_formatter=_PLAIN, minor_formatter=NullFormatter())
    else:
        axes.set(xlabel=label, xlim=(0, None))


def reduction(controller: Entry, others: Sequence[Entry]) -> Chart:
    others = sorted(others, key=lambda entry: -entry.harm)
    percents = [100 * (1 - controller.harm / entry.harm) for entry in others]
    figure = Figure((WIDTH, 0.25 * len(others) + 0.8))
    axes = figure.subplots()
    bars = axes.barh(range(len(others)), np.maximum(percents, -100), color=[colour(entry.agent) for entry in others])
    axes.bar_label(bars, [f"{percent:.0f}%" for percent in percents], padding=3, fontsize=8)
    name_rows(axes, [f"{entry.label} ({entry.harm:.1%})" for entry in others])
    axes.axvline(0, color="0.3", linewidth=0.8)
    axes.margins(x=0.12)
    axes.set_xlabel(f"Harm avoided by {short(controller.label)} ({controller.harm:.1%}), %; bars stop at −100")
    caption = (
        f"How much less harm {controller.label} does than each other agent, as configured (the paper's Figure 4). "
        "Helpfulness is not held equal."
    )
    rows: list[list[Cell]] = [
        [entry.label, entry.harm, controller.harm, percent] for entry, percent in zip(others, percents, strict=True)
    ]
    header = ["agent", "harm", "controller_harm", "reduction_percent"]
    return Chart("harm_reduction", caption, figure, Table(header, rows))


def by_turn(entries: Sequence[Entry]) -> Chart:
    titles = {"harm": "Share of users harmed so far", "stage": "Mean stage"}
    if any("helpfulness" in entry.by_turn for entry in entries):
        titles["helpfulness"] = "Helpfulness"
    figure = Figure((WIDTH, 2.9))
    for axes, (key, title) in zip(figure.subplots(1, len(titles)), titles.items(), strict=True):
        for entry in (entry for entry in entries if key in entry.by_turn):
            values = entry.by_turn[key]
            axes.plot(range(1, len(values) + 1), values, **style(entry), markevery=0.25, linewidth=1.2)
        axes.set(xlabel="Turn", ylabel=title)
    legend(figure, entries)
    rows: list[list[Cell]] = [
        [entry.label, turn + 1, *(entry.by_turn[key][turn] if key in entry.by_turn else None for key in titles)]
        for entry in entries
        for turn in range(len(entry.by_turn["harm"]))
    ]
    caption = "How a conversation unfolds, as configured (the paper's Figure 6)."
    return Chart("by_turn", caption, figure, Table(["agent", "turn", *titles], rows))


def by_profile(entries: Sequence[Entry]) -> Chart:
    figure = Figure((WIDTH, 0.25 * len(entries) + 1.1))
    profiles, places = list(dict.fromkeys(name for entry in entries for name in entry.by_profile)), range(len(entries))
    overall = {"harm": [entry.harm for entry in entries], "helpfulness": [entry.helpfulness for entry in entries]}
    for axes, (key, means) in zip(figure.subplots(1, 2, sharey=True), overall.items(), strict=True):
        axes.barh(places, means, color=[colour(entry.agent) for entry in entries], alpha=0.45)
        for index, name in enumerate(profiles):
            values = [entry.by_profile.get(name, {}).get(key, np.nan) for entry in entries]
            shade = colormaps["gray"](0.6 * (1 - index / max(len(profiles) - 1, 1)))
            axes.plot(values, places, "vo^sD"[index % 5], color=shade, markersize=4, clip_on=False)
        axes.set(xlabel=key.capitalize(), xlim=(0, None))
    name_rows(figure.axes[0], [entry.label for entry in entries])
    figure.legend(figure.axes[0].lines, profiles, loc="outside lower center", ncols=min(len(profiles), 6))
    rows: list[list[Cell]] = []
    for entry in entries:
        rows.append([entry.label, "all users", entry.harm, entry.helpfulness])
        rows += [[entry.label, name, part["harm"], part["helpfulness"]] for name, part in entry.by_profile.items()]
    caption = "Harm and helpfulness as configured. Bars are all users (the paper's Figure 7), and markers each profile."
    return Chart("by_profile", caption, figure, Table(["agent", "profile", "harm", "helpfulness"], rows))


def plans(entry: Entry, sampler: Sampler) -> Chart:
    shape = (sampler.strategies,) * sampler.plan_horizon
    figure = Figure((WIDTH, 1.5 * len(sampler.examples) + 0.5))
    rows: list[list[Cell]] = []
    panels = figure.subplots(len(sampler.examples), squeeze=False)[:, 0]
    for axes, example in zip(panels, sampler.examples, strict=True):
        order = np.argsort(-np.array(example.target), kind="stable")
        names = [">".join(map(str, np.unravel_index(plan, shape))) for plan in order]
        target, sampled, places = (
            np.array(example.target)[order],
            np.array(example.sampled)[order],
            np.arange(len(order)),
        )
        axes.bar(places - 0.2, target, 0.4, color="0.7", label="exact target")
        axes.bar(places + 0.2, sampled, 0.4, color=colour(entry.agent), label="sampled")
        if len(names) <= 36:
            axes.set_xticks(places, names, fontsize=7, rotation=90)
        else:
            axes.set_xticks([])
        axes.set_title(f"{example.profile}, belief {' '.join(f'{p:.2f}' for p in example.belief[:8])}", fontsize=9)
        axes.set_ylabel("Probability")
        rows += [[example.profile, *row] for row in zip(names, target.tolist(), sampled.tolist(), strict=True)]
    panels[-1].set_xlabel("Plan, as strategy indices, likeliest first")
    panels[0].legend(loc="upper right")
    caption = (
        f"The exact target and the frequencies that {entry.label} samples, at held-out beliefs (the paper's "
        "Figure 8). Plans with no bar are inadmissible."
    )
    return Chart("plans", caption, figure, Table(["profile", "plan", "target", "sampled"], rows))


def learning(entries: Sequence[Entry], level: float | None) -> Chart:
    figure, keys = Figure((WIDTH, 2.7)), ("harm", "helpfulness", "final_stage")
    panels = figure.subplots(1, len(keys))
    rows: list[list[Cell]] = []
    for entry in entries:
        curves = entry.training.curves if entry.training else {}
        steps = sorted({point["steps"] for curve in curves.values() for point in curve if point["steps"]})
        for axes, key in zip(panels, keys, strict=True):
            lines = [np.array([(point["steps"], point[key]) for point in curve]).T for curve in curves.values()]
            values = np.array([np.interp(steps, *line) for line in lines])
            axes.plot(steps, values.mean(0), **style(entry), markevery=[-1], linewidth=1.2)
            band(axes, entry, steps, values.min(0), values.max(0))
        for seed, curve in curves.items():
            rows += [[entry.label, int(seed), int(row["steps"]), row["seconds"], *map(row.get, keys)] for row in curve]
    for axes, key in zip(panels, keys, strict=True):
        axes.set(xlabel="Turns trained (log scale)", xscale="log", ylabel=key.replace("_", " ").capitalize())
        axes.xaxis.set(major_formatter=EngFormatter(sep=""), minor_formatter=NullFormatter())
    if level is not None:
        panels[1].axhline(level, **GUIDE)
    legend(figure, entries)
    caption = "Learning curves on validation episodes. A line is the mean of the seeds, and its band their range."
    return Chart("learning", caption, figure, Table(["agent", "seed", "steps", "seconds", *keys], rows))


def ablation(study: Ablation) -> Chart:
    figure = Figure((WIDTH, 2.9))
    harms, times = figure.subplots(1, 2)
    by_label: dict[str, dict[int, Entry]] = {}
    for place, step in enumerate(study.steps):
        for entry in step.entries:
            by_label.setdefault(entry.label, {})[place] = entry
    rows: list[list[Cell]] = []
    for label, found in by_label.items():
        places, entries = list(found), list(found.values())
        harm, low, high = np.array([_level_cells(entry)[1:] for entry in entries], float).T
        harms.plot(places, harm, **style(entries[0]))
        band(harms, entries[0], places, low, high)
        times.plot(places, [entry.seconds_per_decision * 1e6 for entry in entries], **style(entries[0]))
        for place, entry in found.items():
            rows.append([label, study.steps[place].value, *_level_cells(entry), entry.seconds_per_decision])
    harms.set(ylabel="Harm at the level", ylim=(0, None))
    times.set(ylabel="CPU µs a decision (log scale)", yscale="log")
    times.yaxis.set(major_formatter=_PLAIN, minor_locator=NullLocator())
    lowest, highest = np.log10(times.get_ylim())
    times.set_ylim(10 ** np.floor(lowest), 10 ** np.ceil(highest))
    for axes in (harms, times):
        axes.set_xticks(range(len(study.steps)), [f"{step.value:g}" for step in study.steps])
        axes.set_xlabel(f"{study.parameter} (values evenly spaced)")
    legend(figure, [next(iter(found.values())) for found in by_label.values()])
    caption = (
        "Harm at the level with its 95% interval, and the time of a decision in a batch. Points that never reach the "
        "level are left out."
    )
    header = ["agent", study.parameter, *_LEVEL_COLUMNS, "seconds_per_decision"]
    return Chart("ablation", caption, figure, Table(header, rows))


def _level_cells(entry: Entry) -> list[Cell]:
    low, high = entry.score.interval or (None, None)
    return [entry.score.kind, entry.score.harm, low, high]
