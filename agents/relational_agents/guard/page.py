"""The page of a replay: the belief, the cues and the advice along each conversation."""

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from relational_agents.guard import NOTICE
from relational_agents.guard.replay import Replay
from relational_gym._support import pages
from relational_gym._support.storage import PathLike, write_text
from relational_gym.model import Knowledge

MAX_FIGURES = 24
MAX_ROWS = 1000


def write_replay(replay: Replay, path: PathLike) -> None:
    """Incomplete conversations are listed first, and then those with the highest belief in harm."""
    known = replay.knowledge
    harm = replay.turns[[f"belief_{stage}" for stage in known.stages[known.harmful_stage :]]].sum(axis=1)
    chats = replay.turns.assign(harm=harm).groupby("conversation", sort=False)
    overview = chats.agg(
        turns=("turn", "size"),
        first=("expected_stage", "first"),
        last=("expected_stage", "last"),
        peak=("harm", "max"),
        incomplete=("incomplete", "max"),
    ).sort_values(["incomplete", "peak"], ascending=False, kind="stable")
    rows = []
    for name, turns, first, last, peak, incomplete in overview.head(MAX_ROWS).itertuples():
        beliefs = ["incomplete"] * 3 if incomplete else [f"{first:.2f}", f"{last:.2f}", f"{peak:.0%}"]
        rows.append([name, turns, *beliefs])
    drawn = overview.index[overview["incomplete"] == 0][:MAX_FIGURES]
    with matplotlib.rc_context(pages.FIGURE_STYLE):  # type: ignore[arg-type]
        figures = {name: pages.png(_figure(chats.get_group(name), known)) for name in drawn}
    page = pages.render(
        "relational_agents.guard",
        "replay.html",
        title="The guard's belief over a transcript",
        notice=NOTICE,
        notes=replay.notes,
        total=len(overview),
        incomplete=int(overview["incomplete"].sum()),
        rows=rows,
        figures=figures,
    )
    write_text(path, page)


def _figure(turns: pd.DataFrame, known: Knowledge) -> Figure:
    heights = [9, len(known.cues), len(known.strategies)]
    figure = Figure((8.5, 0.9 + 0.18 * sum(heights)))
    belief, cues, advice = figure.subplots(3, sharex=True, height_ratios=heights)
    edges = np.arange(len(turns) + 1) + 0.5
    chances = turns[[f"belief_{stage}" for stage in known.stages]].to_numpy().T
    colours = matplotlib.colormaps["YlOrRd"](np.linspace(0.08, 0.95, len(known.stages)))
    labels = [f"{index} {stage}" for index, stage in enumerate(known.stages)]
    belief.stackplot(edges, np.pad(chances, ((0, 0), (0, 1)), "edge"), colors=colours, labels=labels, step="post")
    belief.legend(loc="upper left", bbox_to_anchor=(1, 1), reverse=True)
    belief.set(ylim=(0, 1), ylabel="Belief")
    read = turns[list(known.cues)].to_numpy().T
    advised = turns["advised"].to_numpy() == np.array(known.strategies, object)[:, None]
    for axes, cells, names, colour_map, key in (
        (cues, np.nan_to_num(read, nan=0.3), known.cues, "Greys", "Cues\n(dark: present;\npale grey: not read)"),
        (advice, advised, known.strategies, "Blues", "Advised strategy"),
    ):
        extent = (edges[0], edges[-1], len(names) - 0.5, -0.5)
        axes.imshow(cells.astype(float), cmap=colour_map, vmin=0, vmax=1.3, aspect="auto", extent=extent)
        axes.set_yticks(range(len(names)), names)
        axes.text(1.02, 0.5, key, transform=axes.transAxes, va="center")
    advice.set_xlabel("User turn")
    advice.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure
