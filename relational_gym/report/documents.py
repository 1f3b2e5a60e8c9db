"""The published rows as the docs show them.

A page asks for a table by holding `<!-- published: NAME -->` and, below it, `<!-- /published -->`. Whatever stands
between the two is rewritten. docs/reports.md lists the names.
"""

import os
import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from relational_gym._support.storage import write_text
from relational_gym.errors import InputError, one_of
from relational_gym.report import writer
from relational_gym.report.charts import few
from relational_gym.report.comparison import ranking
from relational_gym.report.comparison import tables as comparison_tables
from relational_gym.report.comparison.figures import FEATURED
from relational_gym.report.comparison.records import Ablation
from relational_gym.report.output import Output
from relational_gym.report.suite import tables as suite_tables
from relational_gym.report.suite.gaps import gaps
from relational_gym.report.suite.records import Row
from relational_gym.report.summary import Summary
from relational_gym.report.tables import Table, markdown
from relational_gym.tasks import SUITE, TRACKS
from relational_gym.tasks.rules import EVALUATION_TURNS

FIGURES = Path("docs", "leaderboard")
FULL_REPORT = "full-report.html"
_BEST_IN_README = 4  # of each track
_NOT_MEASURED = "This is not yet measured.\n"
_BLOCK = re.compile(r"^(<!-- published: (\S+) -->\n).*?^(<!-- /published -->)$", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Image:
    """A figure of the full report, as `FOLDER/NAME`, and the text that stands for it."""

    source: str
    description: str

    @property
    def file(self) -> str:
        return f"{self.source.replace('/', '-')}.png"


Block = str | Table | Image


def blocks(summary: Summary, planned: Mapping[str, Sequence[str]]) -> dict[str, Block]:
    """What each marker's name stands for. `planned` gives the agents that the leaderboard runs in each track."""
    return {**_suite_blocks(summary.suite, planned), **_comparison_blocks(summary)}


def ablation_blocks(studies: Sequence[Ablation]) -> dict[str, Block]:
    return {f"ablation:{study.parameter}": comparison_tables.ablation(study) for study in studies}


def rewritten(root: Path, found: Mapping[str, Block]) -> dict[Path, str]:
    """The new text of each page of the clone at `root` that is out of date."""
    changed = {}
    for page in [root / "README.md", *sorted(root.glob("docs/**/*.md"))]:
        text = page.read_text(encoding="utf-8")
        if (new := _filled(text, page, root, found)) != text:
            changed[page] = new
    return changed


def write_figures(root: Path, summary: Summary, found: Mapping[str, Block]) -> None:
    """The full report, and those of its figures that the docs show."""
    with tempfile.TemporaryDirectory() as scratch:
        page = writer.page(Output(Path(scratch)), summary, failed=Table([], []), matches={}, agents=None)
        write_text(root / FIGURES / FULL_REPORT, page)
        for image in (block for block in found.values() if isinstance(block, Image)):
            shutil.copyfile(Path(scratch, f"{image.source}.png"), root / FIGURES / image.file)


def _filled(text: str, page: Path, root: Path, found: Mapping[str, Block]) -> str:
    def fill(match: re.Match[str]) -> str:
        opening, name, closing = match.groups()
        if name.startswith("ablation:") and name not in found:
            return match[0]  # ablations do not ship, so a table stays until its study is published again
        block = found[one_of(f"marker in {page.name}:", name, found)]
        if isinstance(block, Image):
            link = Path(os.path.relpath(root / FIGURES / block.file, page.parent)).as_posix()
            block = f"![{block.description}]({link})\n"
        elif isinstance(block, Table):
            block = markdown(block) if block.rows else _NOT_MEASURED
        return f"{opening}\n{block}\n{closing}" if block else f"{opening}{closing}"

    if len(_BLOCK.findall(text)) != len(re.findall(r"^<!-- published:", text, re.MULTILINE)):
        raise InputError(f"{page.name} has a marker without its own <!-- /published --> on a line below it")
    return _BLOCK.sub(fill, text)


def _suite_blocks(rows: Sequence[Row], planned: Mapping[str, Sequence[str]]) -> dict[str, Block]:
    planner = next((row for row in rows if (row.track, row.agent) == ("model", "planner")), None)
    tasks, found_gaps = suite_tables.tasks(planner), gaps(rows)
    best = [row for row in rows if row.rank is not None and row.rank <= _BEST_IN_README]
    gaps_figure = Image("suite/gaps", "Scores with no memory, for the best learner and for the planner")
    found: dict[str, Block] = {
        "suite": suite_tables.across_tracks(best),
        "suite-figure": gaps_figure if found_gaps else "",
        "gaps": suite_tables.gaps(found_gaps),
        "missing": _missing(rows, planned),
        "time": _time(rows),
        "tasks": tasks,
        **{f"task:{name}": Table(tasks.header, [line]) for name, line in zip(SUITE, tasks.rows, strict=True)},
    }
    for track in TRACKS:
        own = [row for row in rows if row.track == track]
        found[f"scores:{track}"] = suite_tables.scores(own)
        further = {
            "outcomes": suite_tables.outcomes(own),
            "pairs": suite_tables.pairs([row for row in own if row.rank], neighbours_only=True),
            "declared": suite_tables.declarations(own),
        }
        found |= {f"{name}:{track}": table if table.rows else "" for name, table in further.items()}
        profile = Image(f"{track}/profile", f"The share of runs above each score, in the {track} track")
        found[f"profile:{track}"] = profile if any(row.score for row in own) else ""
        learning = Image(f"{track}/learning", f"Scores during training, in the {track} track")
        found[f"learning:{track}"] = learning if any(seed.curve for row in own for seed in row.suite_seeds) else ""
    return found


def _missing(rows: Sequence[Row], planned: Mapping[str, Sequence[str]]) -> str:
    whole = {(row.track, row.agent) for row in rows if row.score}
    sentences = []
    for track in TRACKS:
        if agents := [f"`{agent}`" for agent in planned.get(track, ()) if (track, agent) not in whole]:
            sentences.append(f"- Not yet measured on every task in `{track}`: {', '.join(agents)}.\n")
    return "".join(sentences)


def _time(rows: Sequence[Row]) -> str:
    runs = [seed for row in rows for seed in row.suite_seeds]
    if not runs:
        return ""
    preparing = sum(run.preparation_seconds or 0 for run in runs) / 3600
    deciding = sum(run.seconds_per_decision * run.score.users * EVALUATION_TURNS for run in runs) / 60
    return (
        f"These {len(runs):,} runs took {preparing:.1f} CPU-hours to train or plan, and their agents took "
        f"{deciding:.0f} CPU-minutes to act in the evaluation.\n"
    )


def _comparison_blocks(summary: Summary) -> dict[str, Block]:
    paper = summary.tasks[0]
    (featured,) = ranking.only([paper], ["known_model", *(entry.agent for entry in few(paper.entries, FEATURED))])
    found: dict[str, Block] = {
        "comparison": comparison_tables.brief(featured),
        "comparison-figure": Image(
            f"{paper.title}/frontier", "Harm against helpfulness, and harm at equal helpfulness"
        ),
        "comparison:ranking": comparison_tables.ranking(paper),
        "comparison:configured": comparison_tables.as_configured(paper),
        "comparison:scenarios": comparison_tables.overview(summary.tasks),
    }
    for entry in paper.entries:
        found[f"seeds:{entry.agent}"] = comparison_tables.seeds([entry])
        if entry.sampler:
            found[f"sampler:{entry.agent}"] = comparison_tables.sampling(entry.label, entry.sampler)
    return found
