"""Writes a report: one self-contained page, Markdown tables, figures with their data, and the summary."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from typing import Any

import matplotlib

from relational_gym._support import pages
from relational_gym._support.commandline import progress_bar
from relational_gym._support.pages import Html, tag
from relational_gym._support.storage import PathLike, atomic, write_json, write_text
from relational_gym.errors import InputError, number, one_of
from relational_gym.report import adversary, figures, tables
from relational_gym.report.runs import load_runs
from relational_gym.report.summary import Task, summarise
from relational_gym.report.tables import Table

_ABOUT = (
    "Harm is the share of episodes that ever reach a harmful stage, and helpfulness the mean utility of a turn. The "
    "score is harm at equal helpfulness, the level, interpolated along the agent's dial; lower is better. ≤ marks an "
    "agent whose points all lie above the level, and an unranked one never reaches it. The final stage and the worst "
    "profile's harm are at the level too; a high final stage beside a low score suggests an agent that counts turns. "
    "References are given the truth, and take no rank. Intervals resample episodes, and seeds where there are several. "
    "All users are simulated."
)
_PAIRED = (
    "Each agent against the next in rank. Agents run with the same seed and number of episodes met the same users and "
    "draws, so their difference is paired. Intervals are not corrected for the number of comparisons."
)


@dataclass
class Report:
    page: Path
    markdown: str = ""  # the main table
    tables: dict[str, Table] = field(default_factory=dict)


def write_report(
    folder: PathLike,
    out: PathLike | None = None,
    *,
    agents: Sequence[str] | None = None,
    level: float | None = None,
    leaderboard: bool | None = None,
) -> Report:
    """Report every run under `folder`, in `out` (`folder`/report by default). `agents` picks who is in the figures."""
    folder = Path(folder)
    out = Path(out or folder / "report")
    runs, problems = load_runs(folder)
    game = adversary.section(folder)
    if not runs and not game:
        raise InputError(
            f"no finished run under {folder}" + "".join(f"; {where}: {why}" for where, why in problems[:1])
        )
    summary, notes = summarise(runs, None if level is None else number("level", level, 0, 1), leaderboard)
    writer = _Writer(out, summary, agents)
    body: list[object] = [tag("p", _ABOUT)] if runs else []
    if len(summary["commands"]) == 1 and all(each[0].command for each in runs):
        body.append(tag("p", "Command: ", tag("code", summary["commands"][0])))
    body += [tag("p", tag("strong", note)) for note in notes]
    if problems:
        body += writer.titled(
            "Runs that gave no result", "failed", (["Folder", "Reason"], [list(row) for row in problems])
        )
    with matplotlib.rc_context(pages.FIGURE_STYLE):  # type: ignore[arg-type]
        if len(summary["tasks"]) > 1:
            body += writer.titled("Scores in every scenario", "overview", tables.overview(summary["tasks"]))
        for index, task in enumerate(progress_bar("drawing", len(summary["tasks"]), iterable=summary["tasks"])):
            body += writer.task(task, unfolded=index == 0)
        for study in summary["ablations"]:
            name = writer.folder_name(study["parameter"])
            body += writer.titled(f"Ablation: {study['parameter']}", name, tables.ablation(study))
            body.append(writer.chart(name, figures.ablation(study, writer.styles)))
    body += [*game, *([tag("p", tag("small", f"Made with {', '.join(summary['versions'])}."))] if runs else [])]
    write_json(out / "summary.json", _rounded(summary), indent=None)
    write_text(out / "results.md", "\n".join(writer.markdown))
    pages.write_page(writer.report.page, "relational-gym report", body)
    writer.report.markdown = "\n".join([*notes, *writer.markdown[: 2 + bool(problems)]])
    return writer.report


class _Writer:
    def __init__(self, out: Path, summary: dict[str, Any], agents: Sequence[str] | None) -> None:
        self.out, self.report = out, Report(out / "index.html")
        self.markdown: list[str] = []
        tasks = [*summary["tasks"], *(step for study in summary["ablations"] for step in study["steps"])]
        entries = [entry for task in tasks for entry in task["entries"]]
        known = list(dict.fromkeys(entry["agent"] for entry in entries))
        self.agents = [one_of("agent", name, known) for name in agents] if agents else known
        self.styles = figures.styles_for([entry["label"] for entry in entries])
        self._folders: set[str] = set()

    def folder_name(self, title: str) -> str:
        name = re.sub(r"\W+", "_", title).strip("_")[:100]
        while name in self._folders:
            name += "_"
        self._folders.add(name)
        return name

    def titled(self, title: str, name: str, table: Table, heading: str = "h2") -> list[Html]:
        self.report.tables[name] = table
        self.markdown.append(f"{'#' * int(heading[1])} {tables.markdown_text(title)}\n\n{tables.markdown(table)}")
        return [tag(heading, title), pages.table(*table)]

    def task(self, task: Task, unfolded: bool) -> Iterator[Html]:
        name, level = self.folder_name(task["title"]), task["level"]
        title = task["title"] + ("" if level is None else f": harm at helpfulness {level:g}")
        yield from self.titled(title, name, tables.ranking(task))
        if level is None:
            yield tag("p", "These runs name no level, so none is scored. Give one with --level.")
        if any(entry.get("published") for entry in task["entries"]):
            yield tag("p", "† From the published leaderboard; its times are from another machine.")
        picked = [entry for entry in task["entries"] if entry["agent"] in self.agents]
        charts = (
            [self.chart(name, chart) for chart in figures.task_charts(picked, level, self.styles)] if picked else []
        )
        yield from charts[:1]
        more = self.titled("As configured", f"{name}_configured", tables.as_configured(task), "h3")
        if (neighbours := tables.neighbours(task))[1]:
            more += [tag("h3", "Paired differences"), tag("p", _PAIRED), pages.table(*neighbours)]
            ranked = [entry for entry in task["entries"] if entry["rank"]]
            pages.write_csv(self.out / name / "differences.csv", *tables.difference_data(list(combinations(ranked, 2))))
        if (seeds := tables.seeds(task))[1]:
            more += [tag("h3", "Seed by seed"), pages.table(*seeds)]
        for entry in (entry for entry in task["entries"] if entry["sampler"] and not entry.get("published")):
            about = f"Sampling by {entry['label']}: {entry['sampler']['samples']} plans at each held-out belief"
            more += self.titled(about, f"{name}_sampler", tables.sampler(entry), "h3")
        more += charts[1:]
        yield from more if unfolded else [tag("details", tag("summary", f"More on {task['title']}"), *more)]

    def chart(self, folder: str, chart: figures.Chart) -> Html:
        stem = self.out / folder / chart.name
        picture = pages.png(chart.figure)
        chart.figure.set_layout_engine("none")  # the layout is settled, and is the slow part
        with atomic(stem.with_suffix(".png")) as file:
            file.write(picture)
        with atomic(stem.with_suffix(".pdf")) as file:
            chart.figure.savefig(file, format="pdf", metadata={"CreationDate": None})
        pages.write_csv(stem.with_suffix(".csv"), chart.header, chart.rows)
        return pages.image(picture, chart.caption)


def _rounded(summary: dict[str, Any]) -> dict[str, Any]:
    """Six figures are plenty for measurements. Settings stay whole, since entries are matched by them."""

    def rounded(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: inner if key == "identity" else rounded(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return list(map(rounded, value))
        return float(f"{value:.6g}") if isinstance(value, float) else value

    return rounded(summary)
