"""The paper's comparison as a part of a report: what `comparison.html` shows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise

from relational_gym._support.pages import write_csv
from relational_gym.report.charts import Chart, few
from relational_gym.report.comparison import figures, tables
from relational_gym.report.comparison.records import Ablation, Comparison, Entry
from relational_gym.report.output import Output, Picture, ShownTable
from relational_gym.report.tables import as_data


@dataclass(frozen=True)
class ScenarioSection:
    comparison: Comparison
    ranking: ShownTable | None
    differences: ShownTable | None
    other_tables: list[ShownTable | None]
    pictures: list[Picture]  # the frontier first


@dataclass(frozen=True)
class AblationSection:
    table: ShownTable | None
    picture: Picture


def scenario_section(output: Output, comparison: Comparison, *, draw_all: bool, main: bool) -> ScenarioSection:
    """`draw_all` puts every entry in the figures, and `main` has the ranking printed."""
    name, title, entries = output.new_name(comparison.title), comparison.title, comparison.entries
    heading = title if comparison.level is None else f"{title}: harm at helpfulness {comparison.level:g}"
    ranking = output.table(name, heading, tables.ranking(comparison), main=main)
    measured = [entry for entry in entries if entry.score.harm is not None and not entry.reference]
    measured.sort(key=lambda entry: entry.score.harm or 0)
    write_csv(output.path(f"{name}/differences.csv"), *as_data(tables.differences(combinations(measured, 2))))
    neighbours = tables.differences(pairwise(measured))
    differences = output.table(f"{name}_differences", f"{title}: paired differences", neighbours)
    other_tables = [
        output.table(f"{name}_configured", f"{title}: as configured", tables.as_configured(comparison)),
        output.table(f"{name}_seeds", f"{title}: seed by seed", tables.seeds(entries)),
    ]
    for entry in entries:
        if entry.sampler and not entry.published:
            about = f"Sampling by {entry.label}: {entry.sampler.samples} plans at each held-out belief"
            table = tables.sampling(entry.label, entry.sampler)
            other_tables.append(output.table(output.new_name(f"{name}_sampler"), about, table))
    pictures = [output.chart(name, chart) for chart in _charts(comparison, draw_all)]
    return ScenarioSection(comparison, ranking, differences, other_tables, pictures)


def ablation_section(output: Output, study: Ablation) -> AblationSection:
    name = output.new_name(study.parameter)
    table = output.table(name, f"Ablation: {study.parameter}", tables.ablation(study), main=True)
    return AblationSection(table, output.chart(name, figures.ablation(study)))


def _charts(comparison: Comparison, draw_all: bool) -> Iterator[Chart]:
    def drawn(entries: Sequence[Entry]) -> list[Entry]:
        return list(entries) if draw_all else few(entries, figures.FEATURED)

    entries = drawn(comparison.entries)
    yield figures.frontier(entries, comparison.level)
    controller = next((entry for entry in entries if entry.agent == "gflownet"), entries[0])
    if others := [entry for entry in entries if entry is not controller and entry.harm > 0]:
        yield figures.reduction(controller, others)
    yield figures.by_turn(entries)
    yield figures.by_profile(entries)
    for entry in entries:
        if entry.sampler and entry.sampler.examples:
            yield figures.plans(entry, entry.sampler)
            break
    # A learner that only simulates its own models takes no turns with a user.
    trained = [entry for entry in comparison.entries if entry.training and entry.training.meets_true_user]
    if learners := drawn([entry for entry in trained if entry.training and entry.training.curves]):
        yield figures.learning(learners, comparison.level)
