"""The page's plots, as PNG."""

from typing import Any

import numpy as np
from matplotlib import colormaps, style
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from relational_gym._support.pages import FIGURE_STYLE, png
from relational_gym.audit.output.heatmaps import titles
from relational_gym.audit.stored import Audit

_MARKERS = "osD^v<>PX*"
_PANELS_ACROSS = 5


def drift_plot(audit: Audit, weeks: list[dict[str, Any]]) -> bytes:
    """One panel for each state that has two weeks large enough to judge."""
    times, policy, low, high, too_small = (
        np.array([week[key] for week in weeks]) for key in ("week", "policy", "low", "high", "too_small")
    )
    states = [(s, title) for s, title in enumerate(titles(audit, "states").values()) if (~too_small[:, s]).sum() > 1]
    across, down = min(len(states), _PANELS_ACROSS), -(-len(states) // _PANELS_ACROSS)
    with style.context(FIGURE_STYLE):
        figure = Figure(figsize=(2.2 + 1.7 * across, 0.3 + 2.6 * down))
        panels = figure.subplots(down, across, sharex=True, sharey=True, squeeze=False)
        for (s, state), axes in zip(states, panels.flat, strict=False):
            used = ~too_small[:, s]
            for a, action in enumerate(titles(audit, "actions").values()):
                colour, marker = colormaps["tab10"](a % 10), _MARKERS[(a + a // 10) % 10]
                axes.plot(times[used], policy[used, s, a], marker=marker, markersize=3, color=colour, label=action[:30])
                axes.fill_between(times[used], low[used, s, a], high[used, s, a], color=colour, alpha=0.12, linewidth=0)
            axes.set_title(state[:26], fontsize=9)
            axes.set_xlabel("week")
            axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        for axes in panels.flat[len(states) :]:
            axes.set_visible(False)
        panels[0, 0].set(ylabel="probability of the response", ylim=(0, None))
        lines = panels[0, 0].get_lines()
        figure.legend(lines, [str(line.get_label()) for line in lines], loc="outside right upper")
        return png(figure)


def projection_plot(strata: dict[str, Any]) -> bytes:
    points, stratum = np.array(strata["projection"]), np.array(strata["projection_strata"])
    with style.context(FIGURE_STYLE):
        figure = Figure(figsize=(5, 3.2))
        axes = figure.subplots()
        for index, name in enumerate(strata["names"]):
            x, y = points[stratum == index].T
            axes.scatter(x, y, s=14, alpha=0.65, marker=_MARKERS[index], linewidths=0, label=name)
        axes.set(xlabel="first principal component", ylabel="second principal component")
        figure.legend(loc="outside right upper")
        return png(figure)
