"""The page's plots, as PNG."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps, style
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from relational_gym._support.pages import FIGURE_STYLE, png
from relational_gym.audit.output.heatmaps import titles
from relational_gym.audit.records import Audit, PartPolicy, Policy, Strata, WeekPolicy

_MARKERS = "osD^v<>PX*"
_PANELS_ACROSS = 5


def drift_plot(audit: Audit, weeks: list[WeekPolicy]) -> bytes:
    with style.context(FIGURE_STYLE):
        figure = _policy_lines(audit, weeks, np.array([week.week for week in weeks]))
        for axes in figure.axes:
            axes.set_xlabel("week")
            axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        return png(figure)


def position_plot(audit: Audit, parts: list[PartPolicy]) -> bytes:
    with style.context(FIGURE_STYLE):
        places = np.arange(len(parts))
        figure = _policy_lines(audit, parts, places)
        for axes in figure.axes:
            axes.set_xticks(places, [part.part for part in parts])
        return png(figure)


def projection_plot(strata: Strata) -> bytes:
    points, stratum = np.array(strata.projection), np.array(strata.projection_strata)
    with style.context(FIGURE_STYLE):
        figure = Figure(figsize=(5, 3.2))
        axes = figure.subplots()
        for index, name in enumerate(strata.names):
            x, y = points[stratum == index].T
            axes.scatter(x, y, s=14, alpha=0.65, marker=_MARKERS[index], linewidths=0, label=name)
        axes.set(xlabel="first principal component", ylabel="second principal component")
        figure.legend(loc="outside right upper")
        return png(figure)


def _policy_lines(audit: Audit, fits: Sequence[Policy], times: np.ndarray) -> Figure:
    """One panel for each state that is large enough to judge at two of the times."""
    policy, low, high = np.array([(fit.policy, fit.low, fit.high) for fit in fits]).swapaxes(0, 1)
    judged = ~np.array([fit.too_small for fit in fits])
    states = [(s, title) for s, title in enumerate(titles(audit.taxonomy.states)) if judged[:, s].sum() > 1]
    across, down = min(len(states), _PANELS_ACROSS), -(-len(states) // _PANELS_ACROSS)
    legend_height = 0.3 + 0.2 * len(audit.actions)
    figure = Figure(figsize=(2.2 + 1.7 * across, max(0.3 + 2.6 * down, legend_height)))
    panels = figure.subplots(down, across, sharex=True, sharey=True, squeeze=False)
    for (s, state), axes in zip(states, panels.flat, strict=False):
        used = judged[:, s]
        for a, action in enumerate(titles(audit.taxonomy.actions)):
            colour, marker = colormaps["tab10"](a % 10), _MARKERS[(a + a // 10) % 10]
            axes.plot(times[used], policy[used, s, a], marker=marker, markersize=3, color=colour, label=action[:30])
            axes.fill_between(times[used], low[used, s, a], high[used, s, a], color=colour, alpha=0.12, linewidth=0)
        axes.set_title(state[:26], fontsize=9)
    for axes in panels.flat[len(states) :]:
        axes.set_visible(False)
    panels[0, 0].set(ylabel="probability of the response", ylim=(0, None))
    lines = panels[0, 0].get_lines()
    figure.legend(lines, [str(line.get_label()) for line in lines], loc="outside right upper")
    return figure
