"""A summary: everything that a report shows, as data."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from relational_gym.evaluation.record import Record
from relational_gym.report.comparison import ranking
from relational_gym.report.comparison.records import Ablation, Comparison, Entry
from relational_gym.report.grouping import made_with
from relational_gym.report.runs import Runs
from relational_gym.report.stored import PUBLISHED, read_record, write_record
from relational_gym.report.suite import rows as suite_rows
from relational_gym.report.suite.published import load_rows
from relational_gym.report.suite.records import Row
from relational_gym.report.variants import VariantRow

FORMAT = 1
PUBLISHED_COMPARISON = "comparison.json"


@dataclass(frozen=True)
class Summary:
    commands: list[str]
    versions: list[str]
    tasks: list[Comparison]  # the paper's comparison, one for each scenario
    ablations: list[Ablation]
    suite: list[Row] = field(default_factory=list)
    variants: list[VariantRow] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what was left out, and why

    @property
    def entries(self) -> list[Entry]:
        comparisons = [*self.tasks, *(step for study in self.ablations for step in study.steps)]
        return [entry for comparison in comparisons for entry in comparison.entries]

    @property
    def agents(self) -> list[str]:
        rows: list[Row | Entry | VariantRow] = [*self.suite, *self.entries, *self.variants]
        return list(dict.fromkeys(row.agent for row in rows))

    @property
    def has_published(self) -> bool:
        return any(row.published for row in self.suite) or any(entry.published for entry in self.entries)

    def only(self, agents: list[str]) -> "Summary":
        """With those agents' rows alone. Their ranks stay as they were."""
        studies = [replace(study, steps=ranking.only(study.steps, agents)) for study in self.ablations]
        return replace(
            self,
            tasks=ranking.only(self.tasks, agents),
            ablations=[study for study in studies if study.steps],
            suite=[row for row in self.suite if row.agent in agents],
            variants=[row for row in self.variants if row.agent in agents],
        )

    def save(self, path: Path) -> None:
        write_record(path, self, FORMAT)


def load_summary(path: Path) -> Summary:
    return read_record(path, Summary, "summary", FORMAT)


def summarise(
    runs: Runs, level: float | None = None, with_published: bool | None = None, published: Path = PUBLISHED
) -> Summary:
    """Group and rank the runs. With `with_published` None, published rows join them if some agent is new."""
    notes: list[str] = []
    results: list[Record] = [run for each in runs.series for run in each.points]
    results += [*(run.results for run in runs.on_tasks), *runs.variants.values()]
    suite = _suite(runs, with_published, published, notes)
    comparisons = _comparisons(runs, level, with_published, published, notes)
    ablations = ranking.ablations(runs.series, level, notes)
    return Summary(
        commands=sorted({run.command for run in results if run.command}),
        versions=made_with(results),
        tasks=comparisons,
        ablations=ablations,
        suite=suite,
        variants=[VariantRow.of(run, folder.as_posix()) for folder, run in runs.variants.items()],
        notes=list(dict.fromkeys(notes)),
    )


def _suite(runs: Runs, with_published: bool | None, published: Path, notes: list[str]) -> list[Row]:
    rows = suite_rows.make_rows(runs.on_tasks, notes)
    if any(row.suite_tasks for row in rows) and with_published is not False:
        theirs = load_rows(published)
        if with_published or {(row.track, row.agent) for row in rows} - {(row.track, row.agent) for row in theirs}:
            rows = suite_rows.beside_published(rows, theirs)
    return suite_rows.ranked(rows)


def _comparisons(
    runs: Runs, level: float | None, with_published: bool | None, published: Path, notes: list[str]
) -> list[Comparison]:
    if not runs.series:
        return []
    theirs = load_summary(published / PUBLISHED_COMPARISON)
    comparisons = ranking.comparisons(runs.series, level, theirs.tasks, notes)
    newcomers = {each.first.agent for each in runs.series} - set(theirs.agents)
    if with_published or (with_published is None and newcomers):
        return [ranking.beside_published(comparison, theirs.tasks) for comparison in comparisons]
    return comparisons
