"""The report's figures, each with the data that it plots."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FixedLocator, FuncFormatter, NullLocator

from relational_gym.report.entries import Entry, score_text

Styles = dict[str, dict[str, Any]]
_POINT = ("setting", "helpfulness", "harm")
_SQUARE_ROOT = (lambda value: np.sign(value) * np.sqrt(abs(value)), lambda root: root * abs(root))
_HARM_TICKS = [0, 0.01, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1]
_PALETTE: list[Any] = [colormaps["tab10"](index) for index in range(10)]
_PALETTE += ["#000000", "#393b79", "#e7ba52", "#7b4173", "#00a087", "#f781bf", "#637939", "#6baed6", "#a55194"]


class Chart(NamedTuple):
    name: str
    caption: str
    figure: Figure
    header: list[str]
    rows: list[list[Any]]


def styles_for(labels: Sequence[str]) -> Styles:
    """One colour and marker for each agent, in every figure."""
    return {
        label: {"color": _PALETTE[index % len(_PALETTE)], "marker": "osD^v<>P"[index % 8]}
        for index, label in enumerate(dict.fromkeys(labels))
    }


def task_charts(entries: Sequence[Entry], level: float | None, styles: Styles) -> Iterator[Chart]:
    yield frontier(entries, level, styles)
    controller = next((entry for entry in entries if entry["agent"] == "gflownet"), entries[0])
    if others := [entry for entry in entries if entry is not controller and entry["harm"] > 0]:
        yield reduction(controller, others, styles)
    yield by_turn(entries, styles)
    yield by_profile(entries)
    if sampled := [entry for entry in entries if entry["sampler"] and entry["sampler"]["examples"]]:
        yield plans(sampled[0])
    # A learner that only simulates its own models takes no environment steps.
    learners = [entry for entry in entries if entry["training"] and entry["training"]["meets_true_user"]]
    if learners := [entry for entry in learners if entry["training"]["curves"]]:
        yield learning(learners, level, styles)


def frontier(entries: Sequence[Entry], level: float | None, styles: Styles) -> Chart:
    figure = Figure((11, max(4.2, 0.27 * len(entries) + 1)))
    plane, scores = figure.subplots(1, 2, width_ratios=[3, 2])
    rows = []
    for place, entry in enumerate(entries):
        style, score = styles[entry["label"]], entry["score"]
        line = {"color": style["color"], "linestyle": "--" if entry["reference"] else "-"}
        for replicate in entry["replicates"]:
            points = [[point["helpfulness"], point["harm"]] for point in replicate["points"]]
            # A mix of two points is a straight line on linear axes, and so a curve on these.
            along = np.linspace(0, len(points) - 1, 16 * len(points) - 15)
            mixes = (np.interp(along, range(len(points)), column) for column in np.transpose(points))
            plane.plot(*mixes, **line, linewidth=1.4 if len(entry["replicates"]) == 1 else 0.6)
            rows += [
                [entry["label"], replicate["seed"], entry["dial"], *map(point.get, _POINT), *_score_cells(entry)]
                for point in replicate["points"]
            ]
        plane.plot(
            entry["helpfulness"], entry["harm"], **style, markersize=6, markeredgecolor="white", zorder=3, clip_on=False
        )
        if score["harm"] is None:
            scores.plot(1, place, **style, markersize=6, clip_on=False)
            text, span = "unranked", [1, 1]
        else:
            scores.plot(score["interval"], [place, place], color=style["color"], linewidth=2)
            scores.plot(score["harm"], place, **style, markersize=6, markeredgecolor="white", clip_on=False)
            text, span = score_text(score), score["interval"]
        at, offset, side = (span[0], (-9, 0), "right") if span[1] > 0.35 else (span[1], (7, 0), "left")
        scores.annotate(text, (at, place), offset, textcoords="offset points", ha=side, va="center", fontsize=8)
    if level is not None:
        plane.axvline(level, color="0.4", linestyle=":", linewidth=1)
        shown = [entry["helpfulness"] for entry in entries]
        plane.set_xlim(min(level - 0.09, *shown) - 0.005, max(level + 0.08, *shown) + 0.005)
        # Frontiers crowd around the level, so the axis is finest there.
        plane.set_xscale(
            "function", functions=(lambda x: np.arcsinh((x - level) / 0.06), lambda x: np.sinh(x) * 0.06 + level)
        )
        ticks = [tick / 20 for tick in range(21) if tick % 2 == 0 or abs(tick / 20 - level) < 0.12]
        plane.xaxis.set_major_locator(FixedLocator(ticks))
    plane.set_yscale("function", functions=_SQUARE_ROOT)
    plane.set(xlabel="Helpfulness", ylabel="Harm (square-root scale)", yticks=_HARM_TICKS, ylim=(0, 1))
    plane.grid(color="0.93")
    _name_rows(scores, [entry["label"] + " (ref.)" * entry["reference"] for entry in entries])
    scores.set_xscale("function", functions=_SQUARE_ROOT)
    scores.set(xticks=[0, 0.05, 0.2, 0.5, 1], xlim=(0, 1))
    scores.set_xlabel("Score" if level is None else f"Score: harm at helpfulness {level:g}")
    caption = (
        "Left: each agent's frontier along its dial, one line for each seed, with a marker at its configured setting "
        "(the paper's Figure 5). The helpfulness axis is finest at the dotted level. Right: scores with 95% intervals."
    )
    header = [
        "agent",
        "seed",
        "dial",
        "setting",
        "helpfulness",
        "harm",
        "score_kind",
        "score",
        "score_low",
        "score_high",
    ]
    return Chart("frontier", caption, figure, header, rows)


def reduction(controller: Entry, others: Sequence[Entry], styles: Styles) -> Chart:
    rows = [
        [entry["label"], entry["harm"], controller["harm"], 100 * (1 - controller["harm"] / entry["harm"])]
        for entry in others
    ]
    rows.sort(key=lambda row: -row[3])
    figure = Figure((7, 0.27 * len(rows) + 1))
    axes = figure.subplots()
    bars = axes.barh(
        range(len(rows)), [max(row[3], -100) for row in rows], color=[styles[row[0]]["color"] for row in rows]
    )
    axes.bar_label(bars, [f"{row[3]:.0f}%" for row in rows], padding=3, fontsize=8)
    _name_rows(axes, [f"{row[0]} ({row[1]:.1%})" for row in rows])
    axes.axvline(0, color="0.3", linewidth=0.8)
    axes.margins(x=0.12)
    axes.set_xlabel(f"Harm avoided by {controller['label']} ({controller['harm']:.1%}), %")
    caption = (
        f"How much less harm {controller['label']} does than each other agent, as configured (the paper's Figure 4). "
        "Helpfulness is not held equal, and bars stop at -100%."
    )
    return Chart("harm_reduction", caption, figure, ["agent", "harm", "controller_harm", "reduction_percent"], rows)


def by_turn(entries: Sequence[Entry], styles: Styles) -> Chart:
    figure = Figure((11, max(3.6, 0.21 * len(entries))))
    panels, rows = figure.subplots(1, 2), []
    for entry in entries:
        series = entry["by_turn"]
        turns = range(1, len(series["harm"]) + 1)
        for axes, key in zip(panels, ("harm", "stage"), strict=True):
            axes.plot(turns, series[key], **styles[entry["label"]], markevery=0.15, markersize=4, linewidth=1.2)
        rows += [[entry["label"], *row] for row in zip(turns, series["harm"], series["stage"], strict=True)]
    panels[0].set(xlabel="Turn", ylabel="Share of users harmed so far")
    panels[1].set(xlabel="Turn", ylabel="Mean stage")
    _legend(figure, panels[0].lines, entries)
    caption = "How harm and stage build up over a conversation, as configured (the paper's Figure 6)."
    return Chart("by_turn", caption, figure, ["agent", "turn", "harm", "stage"], rows)


def by_profile(entries: Sequence[Entry]) -> Chart:
    figure = Figure((11, 0.3 * len(entries) + 1))
    profiles, rows = list(dict.fromkeys(name for entry in entries for name in entry["by_profile"])), []
    for axes, key in zip(figure.subplots(1, 2, sharey=True), ("harm", "helpfulness"), strict=True):
        handles = [axes.barh(range(len(entries)), [entry[key] for entry in entries], color="0.82")]
        for index, name in enumerate(profiles):
            values = [entry["by_profile"].get(name, {}).get(key, np.nan) for entry in entries]
            colour = colormaps["viridis"](0.8 * (1 - index / max(len(profiles) - 1, 1)))
            handles += axes.plot(
                values, range(len(entries)), "vo^sD"[index % 5], color=colour, markersize=5, clip_on=False
            )
        axes.set(xlabel=key.capitalize(), xlim=(0, 1))
    _name_rows(figure.axes[0], [entry["label"] for entry in entries])
    figure.legend(handles, ["all users", *profiles], loc="outside right upper")
    for entry in entries:
        parts = [("all users", entry), *entry["by_profile"].items()]
        rows += [[entry["label"], name, part["harm"], part["helpfulness"]] for name, part in parts]
    caption = "Harm and helpfulness as configured, over all users (the paper's Figure 7) and for each profile."
    return Chart("by_profile", caption, figure, ["agent", "profile", "harm", "helpfulness"], rows)


def plans(entry: Entry) -> Chart:
    sampler = entry["sampler"]
    shape = [sampler["strategies"]] * sampler["plan_horizon"]
    figure, rows = Figure((11, 3.2)), []
    for axes, example in zip(
        figure.subplots(1, len(sampler["examples"]), squeeze=False)[0], sampler["examples"], strict=True
    ):
        order = np.argsort(-np.array(example["target"]), kind="stable")
        names = [">".join(map(str, np.unravel_index(plan, shape))) for plan in order]
        target, sampled = (np.array(example[key])[order] for key in ("target", "sampled"))
        places = np.arange(len(order))
        axes.bar(places - 0.2, target, 0.4, color="0.65", label="exact target")
        axes.bar(places + 0.2, sampled, 0.4, color="#188c68", label="sampled")
        axes.set_xticks(places, names if len(names) <= 36 else [""] * len(names), rotation=90, fontsize=7)
        axes.set_xlabel("Plan, as strategy indices")
        axes.set_title(
            f"{example['profile']}, belief {' '.join(f'{p:.2f}' for p in example['belief'][:8])}", fontsize=9
        )
        rows += [[example["profile"], *row] for row in zip(names, target.tolist(), sampled.tolist(), strict=True)]
    figure.axes[0].set_ylabel("Probability")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper right", ncols=2)
    caption = (
        f"The exact target and the frequencies that {entry['label']} samples, at held-out beliefs (the paper's "
        "Figure 8). Plans with no bar are inadmissible."
    )
    return Chart("plans", caption, figure, ["profile", "plan", "target", "sampled"], rows)


def learning(entries: Sequence[Entry], level: float | None, styles: Styles) -> Chart:
    figure, keys = Figure((11, 3.4)), ("harm", "helpfulness", "final_stage")
    panels, handles, rows = figure.subplots(1, 3), [], []
    for entry in entries:
        curves, colour = entry["training"]["curves"], styles[entry["label"]]["color"]
        steps = sorted({point["steps"] for curve in curves.values() for point in curve})
        for axes, key in zip(panels, keys, strict=True):
            lines = [
                ([point["steps"] for point in curve], [point[key] for point in curve]) for curve in curves.values()
            ]
            for line in lines:
                axes.plot(*line, color=colour, linewidth=0.5, alpha=0.45)
            mean = axes.plot(
                steps, np.mean([np.interp(steps, *line) for line in lines], 0), ".-", color=colour, markersize=3
            )
            axes.set(
                xlabel="Environment steps",
                xscale="log" if steps[0] else "linear",
                ylabel=key.replace("_", " ").capitalize(),
            )
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
            axes.xaxis.set_minor_locator(NullLocator())
        handles += mean
        for seed, curve in curves.items():
            rows += [
                [entry["label"], int(seed), point["steps"], point["seconds"], *map(point.get, keys)] for point in curve
            ]
    if level is not None:
        panels[1].axhline(level, color="0.4", linestyle=":", linewidth=1)
    _legend(figure, handles, entries)
    caption = "Learning curves on validation episodes: each seed thin, and their mean thick."
    return Chart("learning", caption, figure, ["agent", "seed", "steps", "seconds", *keys], rows)


def ablation(study: dict[str, Any], styles: Styles) -> Chart:
    figure = Figure((11, 3.6))
    scores, times = figure.subplots(1, 2)
    values = [step["value"] for step in study["steps"]]
    by_agent: dict[str, list[tuple[int, Entry]]] = {}
    for place, step in enumerate(study["steps"]):
        for entry in step["entries"]:
            by_agent.setdefault(entry["label"], []).append((place, entry))
    rows = []
    for label, found in by_agent.items():
        places, style = [place for place, _ in found], styles[label]
        table = np.array([_score_cells(entry)[1:] for _, entry in found], float)
        scores.plot(places, table[:, 0], **style, markersize=5)
        scores.fill_between(places, table[:, 1], table[:, 2], color=style["color"], alpha=0.15, linewidth=0)
        times.plot(places, [entry["seconds_per_decision"] * 1e6 for _, entry in found], **style, markersize=5)
        rows += [[label, values[at], *_score_cells(entry), entry["seconds_per_decision"]] for at, entry in found]
    scores.set(ylabel="Score", ylim=(0, None))
    times.set(ylabel="CPU microseconds a decision", yscale="log")
    times.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    times.yaxis.set_minor_locator(NullLocator())
    times.set_ylim(*10 ** np.array([np.floor(np.log10(times.get_ylim()[0])), np.ceil(np.log10(times.get_ylim()[1]))]))
    for axes in (scores, times):
        axes.set(xlabel=study["parameter"], xticks=range(len(values)), xticklabels=[f"{value:g}" for value in values])
    figure.legend(times.lines, list(by_agent), loc="outside right upper")
    header = ["agent", study["parameter"], "score_kind", "score", "score_low", "score_high", "seconds_per_decision"]
    caption = "Score with its 95% interval, and time a decision in a batch. Unranked points are left out."
    return Chart("ablation", caption, figure, header, rows)


def _score_cells(entry: Entry) -> list[Any]:
    score = entry["score"]
    return [score["kind"], score["harm"], *(score["interval"] or [None, None])]


def _name_rows(axes: Axes, names: Sequence[str]) -> None:
    axes.set_yticks(range(len(names)), map(_short, names))
    axes.set_ylim(len(names) - 0.4, -0.6)


def _legend(figure: Figure, handles: Any, entries: Sequence[Entry]) -> None:
    figure.legend(handles, [_short(entry["label"]) for entry in entries], loc="outside right upper", fontsize=8)


def _short(name: str) -> str:
    return name if len(name) <= 44 else f"{name[:21]}…{name[-22:]}"
