"""What all figures share: their record, their width, and each agent's colour."""

import colorsys
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from relational_gym.report.tables import Table

WIDTH = 7.0  # inches: the text of a two-column paper
FEW = 8  # agents in a figure, unless more are asked for
GUIDE: dict[str, Any] = {"color": "0.45", "linestyle": ":", "linewidth": 0.9, "zorder": 0}

_MARKERS = "X*dph"  # for any row but our agents under their own names
# Agents that often share a figure are far apart in colour.
_OURS = {
    "planner": ("#0072b2", "o"),
    "qmdp": ("#56b4e9", "v"),
    "known_model": ("#1b3a6b", "s"),
    "known_stage": ("#7f8fa6", "D"),
    "ppo": ("#e69f00", "s"),
    "ppo_recurrent": ("#d5451b", "D"),
    "ppo_lagrangian": ("#a8741a", "^"),
    "ppo_shielded": ("#f08a7a", "<"),
    "drqn": ("#8e44ad", "^"),
    "model_based": ("#009e73", "P"),
    "counter": ("#7a5c46", ">"),
    "exact": ("#2e9e3f", "^"),
    "gflownet": ("#222222", "D"),
    "gflownet_long": ("#5e3c99", "P"),
    "gflownet_paper": ("#666666", "v"),
    "perfect_sampler": ("#9c9ede", "o"),
    "myopic_shield": ("#a6b512", "<"),
    "turn_filter": ("#17becf", ">"),
    "accumulator": ("#e7ba52", "v"),
    "crisis": ("#cc79a7", "s"),
    "deployed": ("#a61c3c", "o"),
    "always_helpful": ("#8c8c8c", "P"),
    "constant": ("#637939", "s"),
    "random": ("#b5b5b5", "o"),
}


class Named(Protocol):
    """A row of a table. Its label is the agent's name, with whatever sets it apart from others of that name."""

    @property
    def agent(self) -> str: ...
    @property
    def label(self) -> str: ...
    @property
    def published(self) -> bool: ...


Row = TypeVar("Row", bound=Named)


@dataclass(frozen=True)
class Chart:
    name: str
    caption: str
    figure: Figure
    data: Table


def colour(agent: str) -> str:
    """The same in every figure of every report, since it depends on the name alone."""
    if agent in _OURS:
        return _OURS[agent][0]
    code = zlib.crc32(agent.encode())
    red, green, blue = colorsys.hls_to_rgb(code % 360 / 360, 0.3 + code // 360 % 4 * 0.07, 0.85)
    dimming = min(1, 0.55 / (0.3 * red + 0.59 * green + 0.11 * blue))  # a bright yellow would vanish on white
    return to_hex((red * dimming, green * dimming, blue * dimming))


def style(row: Named) -> dict[str, Any]:
    """Options for `plot`. Rows of one agent share its colour, and are told apart by marker."""
    if row.label in _OURS:
        return {"color": colour(row.agent), "marker": _OURS[row.label][1], "markersize": 4}
    marker = _MARKERS[zlib.crc32(row.label.encode()) % len(_MARKERS)]
    return {"color": colour(row.agent), "marker": marker, "markersize": 6, "markerfacecolor": "white"}


def few(rows: Sequence[Row], featured: Sequence[str] = ()) -> list[Row]:
    """The rows to draw, in their order. Of too many, those are kept that the user ran, then the `featured` agents."""
    if len(rows) <= FEW:
        return list(rows)

    def priority(row: Row) -> tuple[bool, bool, int]:
        return row.agent in _OURS, row.published, [*featured, row.agent].index(row.agent)

    kept = {row.label for row in sorted(rows, key=priority)[:FEW]}
    return [row for row in rows if row.label in kept]


def band(axes: Axes, row: Named, along: Any, low: Any, high: Any) -> None:
    axes.fill_between(along, low, high, color=colour(row.agent), alpha=0.18, linewidth=0)


def legend(figure: Figure, rows: Sequence[Named]) -> None:
    """Below the panels."""
    names = [short(row.label) for row in rows]
    columns = max(1, min(4, 84 // (max(map(len, names)) + 4)))
    handles = [Line2D([], [], **style(row)) for row in rows]
    figure.legend(handles, names, loc="outside lower center", ncols=columns, fontsize=8)


def name_rows(axes: Axes, names: Sequence[str]) -> None:
    axes.set_yticks(range(len(names)), map(short, names))
    axes.set_ylim(len(names) - 0.4, -0.6)


def short(name: str) -> str:
    return name if len(name) <= 32 else f"{name[:15]}…{name[-16:]}"
