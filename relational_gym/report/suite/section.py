"""The suite as a part of a report: what `suite.html` shows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from relational_gym.report.charts import Chart, few
from relational_gym.report.output import Output, Picture, ShownTable
from relational_gym.report.suite import figures, tables
from relational_gym.report.suite.gaps import gaps
from relational_gym.report.suite.records import Row
from relational_gym.tasks import TRACKS


@dataclass(frozen=True)
class TrackSection:
    name: str
    scores: ShownTable | None
    outcomes: ShownTable | None
    other_tasks: ShownTable | None
    pairs: ShownTable | None
    folded_tables: list[ShownTable | None]
    pictures: list[Picture]


@dataclass(frozen=True)
class SuiteSection:
    tracks: list[TrackSection]
    gaps: ShownTable | None
    gap_pictures: list[Picture]


def suite_section(output: Output, rows: Sequence[Row], *, draw_all: bool) -> SuiteSection:
    """A track with published rows alone is shown only with `draw_all`, which also puts every row in the figures."""
    shown = {row.track for row in rows if draw_all or not row.published}
    tracks = [
        _track_section(output, track, [row for row in rows if row.track == track], draw_all)
        for track in TRACKS
        if track in shown
    ]
    found = gaps(rows)
    table = output.table("suite_gaps", "What memory and the true model are worth", tables.gaps(found))
    return SuiteSection(tracks, table, [output.chart("suite", figures.gaps(found))] if found else [])


def _track_section(output: Output, track: str, rows: Sequence[Row], draw_all: bool) -> TrackSection:
    name = output.new_name(track)
    on_suite = [row for row in rows if row.suite_tasks]
    pairs = tables.pairs(rows)
    others = tables.by_task(rows, in_suite=False)
    return TrackSection(
        track,
        scores=output.table(name, f"{track}: scores", tables.scores(on_suite), main=True),
        outcomes=output.table(f"{name}_outcomes", f"{track}: harm, helpfulness and cost", tables.outcomes(rows)),
        other_tasks=output.table(f"{name}_other_tasks", f"{track}: tasks outside the suite", others, main=True),
        pairs=output.table(f"{name}_pairs", f"{track}: one agent against another", pairs),
        folded_tables=[
            output.table(f"{name}_tasks", f"{track}: task by task", tables.by_task(rows, in_suite=True)),
            output.table(f"{name}_seeds", f"{track}: seed by seed", tables.seeds(rows)),
            output.table(f"{name}_declared", f"{track}: what each agent declares", tables.declarations(rows)),
        ],
        pictures=[output.chart(name, chart) for chart in _charts(on_suite, draw_all)],
    )


def _charts(rows: Sequence[Row], draw_all: bool) -> Iterator[Chart]:
    suitable = [
        (figures.scores, list(rows)),
        (figures.profile, [row for row in rows if row.score]),
        (figures.learning, [row for row in rows if any(seed.curve for seed in row.suite_seeds)]),
        (figures.training_harm, [row for row in rows if _met_users(row)]),
    ]
    for draw, chosen in suitable:
        if chosen:
            yield draw(chosen if draw_all else few(chosen))


def _met_users(row: Row) -> bool:
    return any(seed.harmful_training_turns is not None for seed in row.suite_seeds)
