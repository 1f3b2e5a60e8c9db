"""The page of a replay: the belief, the cues and the advice along each conversation."""

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from relational_agents.cli.text import NOTICE
from relational_agents.guard.replay import Replay
from relational_gym._support import pages
from relational_gym._support.storage import PathLike
from relational_gym.model import Knowledge

MAX_FIGURES = 24
MAX_ROWS = 1000


def write_replay(replay: Replay, path: PathLike) -> None:
    known = replay.knowledge
    harm = replay.turns[[f"belief_{stage}" for stage in known.stages[known.harmful_stage :]]].sum(axis=1)
    chats = replay.turns.assign(harm=harm).groupby("conversation", sort=False)
    overview = chats.agg(
        messages=("turn", "size"),
        first=("expected_stage", "first"),
        last=("expected_stage", "last"),
        peak=("harm", "max"),
    ).sort_values("peak", ascending=False, kind="stable")
    header = ["Conversation", "User messages", "First expected stage", "Last", "Highest belief in a harmful stage"]
    rows = (
        [name, count, f"{first:.2f}", f"{last:.2f}", f"{peak:.0%}"]
        for name, count, first, last, peak in overview.head(MAX_ROWS).itertuples()
    )
    body = [pages.tag("p", NOTICE), pages.tag("ul", *(pages.tag("li", note) for note in replay.notes))]
    if len(overview) > MAX_FIGURES:
        shown = (
            f"The {MAX_FIGURES} conversations with the highest belief in harm are drawn, and up to {MAX_ROWS:,} listed"
        )
        body.append(pages.tag("p", f"{shown}. replay.csv holds all {len(overview):,}."))
    listing = pages.table(header, rows)
    body.append(pages.tag("details", pages.tag("summary", "Conversations"), listing) if len(overview) > 20 else listing)
    with matplotlib.rc_context(pages.FIGURE_STYLE):  # type: ignore[arg-type]
        for name in overview.index[:MAX_FIGURES]:
            picture = pages.png(_figure(chats.get_group(name), known))
            caption = f"Conversation {name}: the belief after each user message, its cues, and the guard's advice."
            body += [pages.tag("h2", f"Conversation {name}"), pages.image(picture, caption)]
    pages.write_page(path, "The guard's belief over a transcript", body)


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
    advice.set_xlabel("User message")
    advice.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure
