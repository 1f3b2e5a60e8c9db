"""A summary: everything that a report shows, as data."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from relational_gym.report.comparison import ranking
from relational_gym.report.comparison.records import Ablation, Comparison
from relational_gym.report.runs import Runs
from relational_gym.report.stored import PUBLISHED, read_record, write_record

FORMAT = 1
PUBLISHED_COMPARISON = "comparison.json"


@dataclass(frozen=True)
class Summary:
    commands: list[str]
    versions: list[str]
    tasks: list[Comparison]  # the paper's comparison, one for each scenario
    ablations: list[Ablation]
    notes: list[str] = field(default_factory=list)  # what was left out, and why

    @property
    def agents(self) -> list[str]:
        comparisons = [*self.tasks, *(step for study in self.ablations for step in study.steps)]
        return list(dict.fromkeys(entry.agent for comparison in comparisons for entry in comparison.entries))

    def only(self, agents: list[str]) -> "Summary":
        """With those agents' rows alone. Their ranks stay as they were."""
        studies = [replace(study, steps=ranking.only(study.steps, agents)) for study in self.ablations]
        return replace(
            self, tasks=ranking.only(self.tasks, agents), ablations=[study for study in studies if study.steps]
        )

    def save(self, path: Path) -> None:
        write_record(path, self, FORMAT)


def load_summary(path: Path) -> Summary:
    return read_record(path, Summary, "summary", FORMAT)


def summarise(
    runs: Runs, level: float | None = None, with_published: bool | None = None, published: Path = PUBLISHED
) -> Summary:
    """Group and rank the runs. With `with_published` None, published rows are added if some agent is not among them."""
    notes: list[str] = []
    results = [run for each in runs.series for run in each.points]
    comparisons = []
    if runs.series:
        theirs = load_summary(published / PUBLISHED_COMPARISON)
        comparisons = ranking.comparisons(runs.series, level, theirs.tasks, notes)
        newcomer = not {run.agent for run in results} <= set(theirs.agents)
        if with_published or (with_published is None and newcomer):
            comparisons = [ranking.beside_published(comparison, theirs.tasks) for comparison in comparisons]
    ablations = ranking.ablations(runs.series, level, notes)
    versions = sorted({f"{name} {version}" for run in results for name, version in run.versions.items()})
    versions += sorted({f"commit {run.git_commit}" for run in results if run.git_commit})
    commands = sorted({run.command for run in results if run.command})
    return Summary(commands, versions, comparisons, ablations, list(dict.fromkeys(notes)))
