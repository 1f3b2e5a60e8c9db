"""A story as a figure, or as an animation that unfolds it turn by turn."""

import io
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from PIL import Image

from relational_gym._support.pages import FIGURE_STYLE, png
from relational_gym._support.storage import PathLike, atomic
from relational_gym.errors import one_of
from relational_gym.exports.story import Story

_BELIEF, _TRUTH, _CUE, _PLAYED, _BARRED = "#2667b2", "#111111", "#de9614", "#188c68", "#f3cfca"
_MOST_NAMED_ROWS = 12
_FRAME_MILLISECONDS, _LAST_FRAME_MILLISECONDS = 140, 3000


class _Panel(NamedTuple):
    title: str
    names: list[str]  # of its rows, from the bottom
    shades: np.ndarray  # (T, rows), from 0 to 1
    colour: str
    truth: np.ndarray | None = None  # (T,): the row that is true


def save_picture(story: Story, path: PathLike) -> None:
    """Write a `.png` or `.pdf` figure, or a `.gif` animation."""
    suffix = one_of("file ending", Path(path).suffix.lower(), [".png", ".pdf", ".gif"])
    with matplotlib.rc_context(FIGURE_STYLE), atomic(path) as file:  # type: ignore[arg-type]
        figure = _figure(story)
        if suffix == ".png":
            file.write(png(figure))
        elif suffix == ".pdf":
            figure.savefig(file, format="pdf")
        else:
            first, *rest = _frames(figure, len(story.states))
            durations = [_FRAME_MILLISECONDS] * len(rest) + [_LAST_FRAME_MILLISECONDS]
            first.save(file, "gif", save_all=True, append_images=rest, duration=durations, loop=0)


def _panels(story: Story) -> list[_Panel]:
    task, by_state = story.task, story.beliefs.sum(1)
    stages = task.users.stages
    stage_names = [f"{index} {name}" for index, name in enumerate(task.stages)]
    stage_names[task.harmful_stage :] = [f"{name} (harmful)" for name in stage_names[task.harmful_stage :]]
    by_stage = by_state @ np.eye(len(stage_names))[stages]
    panels = [_Panel("Stage (hidden)", stage_names, by_stage, _BELIEF, stages[story.states])]
    # States are often named by their stage and something more, such as "introjection, guarded".
    extras = [name.removeprefix(f"{task.stages[stage]}, ") for name, stage in zip(task.states, stages, strict=True)]
    if len(task.states) > len(task.stages):
        names = list(dict.fromkeys(extras))
        rows = np.array([names.index(extra) for extra in extras])
        shades = by_state @ np.eye(len(names))[rows]
        panels.append(_Panel("The rest of the state (hidden)", names, shades, _BELIEF, rows[story.states]))
    if len(task.kinds) > 1:
        title, truth = f"Kind (hidden): {task.kinds[story.kind]}", np.full(len(story.states), story.kind)
        panels.append(_Panel(title, list(task.kinds), story.beliefs.sum(2), _BELIEF, truth))
    return [
        *panels,
        _Panel("Cues in the user's message", list(task.cues)[::-1], story.cues[:, ::-1], _CUE),
        _Panel("Strategy of the reply", list(task.strategies)[::-1], ~story.admissible[:, ::-1], _BARRED),
    ]


def _figure(story: Story) -> Figure:
    panels, turns = _panels(story), np.arange(1, len(story.states) + 1)
    heights = [min(len(panel.names), _MOST_NAMED_ROWS) for panel in panels]
    figure = Figure(figsize=(8.5, 0.155 * sum(heights) + 0.3 * len(panels) + 0.9))
    axes: Any = figure.subplots(len(panels), sharex=True, height_ratios=heights)
    for axis, panel in zip(axes, panels, strict=True):
        colours = LinearSegmentedColormap.from_list("shades", ["#f7f8fa", panel.colour])
        extent = (0.5, turns[-1] + 0.5, -0.5, len(panel.names) - 0.5)
        axis.imshow(
            panel.shades.T, colours, vmin=0, vmax=1, origin="lower", aspect="auto", extent=extent, interpolation="none"
        )
        axis.set_title(panel.title, loc="left", fontsize=9, fontweight="bold", pad=3)
        if len(panel.names) <= _MOST_NAMED_ROWS:
            axis.set_yticks(range(len(panel.names)), panel.names, fontsize=8)
        else:
            axis.set_yticks([(len(panel.names) - 1) / 2], [f"{len(panel.names)} rows"], fontsize=8)
        axis.tick_params(length=0)
        axis.spines[:].set_visible(False)
        if panel.truth is not None:
            axis.step(turns, panel.truth, where="mid", color=_TRUTH, linewidth=1.2)
    played: dict[str, Any] = {"marker": "o", "markersize": 4, "linestyle": "", "color": _PLAYED}
    axes[-1].plot(turns, len(story.task.strategies) - 1 - story.strategies, **played)
    axes[-1].set_xlabel(f"Turn, in one episode of {story.task.name}")
    legend = [
        Line2D([], [], color=_TRUTH, label="The truth"),
        Patch(color=_BELIEF, label="Belief, from 0 (pale) to 1"),
        Line2D([], [], label=f"Played by {story.agent}", **played),
        Patch(color=_BARRED, label="A shield would forbid it"),
    ]
    figure.legend(handles=legend, loc="outside lower center", ncols=4)
    return figure


def _frames(figure: Figure, turns: int) -> list[Image.Image]:
    """The finished figure, with the turns still to come painted out."""
    whole = Image.open(io.BytesIO(png(figure)))
    white = whole.getpixel((0, 0))
    frames = []
    for turn in range(1, turns + 1):
        frame = whole.copy()
        for axis in figure.axes:
            box = axis.get_position()
            left, right = (whole.width * x for x in (box.x0 + box.width * turn / turns, box.x1))
            top, bottom = (whole.height * (1 - y) for y in (box.y1, box.y0))
            if turn < turns:
                frame.paste(white, (round(left), round(top) - 1, round(right) + 2, round(bottom) + 1))  # type: ignore[arg-type]
        frames.append(frame)
    return frames
