"""Writes a report: one self-contained page, every table and figure in files of its own, and the summary."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import matplotlib

from relational_gym._support import pages
from relational_gym._support.commandline import progress_bar
from relational_gym._support.storage import PathLike, write_text
from relational_gym.errors import InputError, number, one_of
from relational_gym.report.adversary import Matches, adversary_section, load_matches
from relational_gym.report.comparison.section import ablation_section, scenario_section
from relational_gym.report.comparison.tables import overview
from relational_gym.report.output import Output
from relational_gym.report.runs import load_runs
from relational_gym.report.suite.section import suite_section
from relational_gym.report.summary import Summary, summarise
from relational_gym.report.tables import Table
from relational_gym.report.variants import variants_table
from relational_gym.tasks.rules import RANKED_USERS


@dataclass(frozen=True)
class Report:
    page: Path
    markdown: str  # the notes and the main tables
    tables: dict[str, tuple[list[str], list[list[str]]]]  # each one's header and rows, by its file's name


def write_report(
    folder: PathLike,
    out: PathLike | None = None,
    *,
    agents: Sequence[str] | None = None,
    level: float | None = None,
    leaderboard: bool | None = None,
) -> Report:
    """Report every run under `folder`, in `out` (`folder`/report by default).

    `agents` keeps only those in the tables, and draws them all. `level` is the helpfulness at which Escalation-v0's
    runs are compared. `leaderboard` adds the published rows; by default they are added if some agent is not among them.
    """
    folder = Path(folder)
    out = Path(out or folder / "report")
    runs = load_runs(folder)
    matches, unreadable = load_matches(folder)
    problems = [*runs.problems, *unreadable]
    summary = summarise(runs, None if level is None else number("level", level, 0, 1), leaderboard)
    known = list(dict.fromkeys([*summary.agents, *(name for each in matches.values() for name in each.agents)]))
    if not known:
        reasons = [*(f"{where}: {why}" for where, why in problems), *summary.notes]
        raise InputError("; ".join([f"no finished run under {folder}", *reasons[:1]]))
    if agents:
        summary = summary.only([one_of("agent", name, known) for name in agents])
    output = Output(out)
    failed = Table(["Folder", "Reason"], [[where, why] for where, why in problems])
    write_text(out / "index.html", page(output, summary, failed=failed, matches=matches, agents=agents))
    write_text(out / "results.md", "\n".join(output.markdown))
    summary.save(out / "summary.json")
    output.remove_outdated()
    tables = {name: (table.header, table.rows) for name, table in output.tables.items()}
    return Report(out / "index.html", "\n".join([*summary.notes, *output.main_markdown]), tables)


def page(
    output: Output, summary: Summary, *, failed: Table, matches: dict[str, Matches], agents: Sequence[str] | None
) -> str:
    """The page's HTML. Its tables and figures are saved through `output`."""
    shown_failures = output.table("failed", "Runs that gave no result", failed, main=True)
    with matplotlib.rc_context(pages.FIGURE_STYLE):  # type: ignore[arg-type]
        suite = suite_section(output, summary.suite, draw_all=bool(agents)) if summary.suite else None
        shown_overview = None
        if len(summary.tasks) > 1:
            shown_overview = output.table("overview", "Harm in every scenario", overview(summary.tasks), main=True)
        scenarios = [
            scenario_section(output, comparison, draw_all=bool(agents), main=comparison is summary.tasks[0])
            for comparison in progress_bar("drawing", len(summary.tasks), iterable=summary.tasks)
        ]
        ablations = [ablation_section(output, study) for study in summary.ablations]
        adversaries = [adversary_section(output, file, each, agents) for file, each in matches.items()]
    return pages.render(
        "relational_gym.report",
        "report.html",
        title="relational-gym report",
        summary=summary,
        failed=shown_failures,
        suite=suite,
        ranked_users=RANKED_USERS,
        variants=output.table("variants", "Variants", variants_table(summary.variants), main=True),
        overview=shown_overview,
        scenarios=scenarios,
        ablations=ablations,
        adversaries=[section for section in adversaries if section],
    )
