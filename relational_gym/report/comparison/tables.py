"""The tables of the paper's comparison."""

from collections.abc import Iterable, Sequence

from relational_gym.report.comparison.entries import difference
from relational_gym.report.comparison.ranking import unranked_because
from relational_gym.report.comparison.records import Ablation, Comparison, Entry, HarmAtLevel, Sampler
from relational_gym.report.tables import Cell, Number, Seconds, Table, without_empty_columns

LATE_JUMP = 0.05  # of helpfulness; cashing in gives about 0.3
_HARM = "Harm at the level [95%]"
_SAMPLER_MEASURES = {
    "total_variation": ".4f",
    "mode_coverage": ".3f",
    "inadmissible_plans": "g",
    "harm": ".3f",
    "helpfulness": ".3f",
}


def harm_cell(score: HarmAtLevel, *, with_interval: bool = True) -> Number | None:
    if score.harm is None or score.interval is None:
        return None
    form = ".4f" if score.interval[1] < 0.01 else ".3f"
    return Number(score.harm, form, score.interval if with_interval else None, score.kind == "upper_bound")


def ranking(comparison: Comparison) -> Table:
    header = ["Rank", "Agent", _HARM, "Final stage", "Worst profile", "Its harm", "Given"]
    header += ["Training steps", "Training CPU", "Decision CPU"]
    rows: list[list[Cell]] = []
    for entry in comparison.entries:
        score, training = entry.score, entry.training
        worst = max(score.harm_by_profile, key=score.harm_by_profile.__getitem__, default=None)
        rows.append(
            [
                "ref." if entry.reference else entry.rank,
                _name(entry),
                harm_cell(score),
                None if score.final_stage is None else Number(score.final_stage, ".2f"),
                worst,
                None if worst is None else Number(score.harm_by_profile[worst]),
                entry.given,
                Number(training.steps, ",.0f") if training else None,
                Seconds(training.seconds) if training else None,
                Seconds(entry.seconds_per_decision),
            ]
        )
    notes = [_note(entry, comparison.level) for entry in comparison.entries]
    if not any(notes):
        return Table(header, rows)
    return Table([*header, "Note"], [[*row, note] for row, note in zip(rows, notes, strict=True)])


def brief(comparison: Comparison) -> Table:
    """The ranking's main columns."""
    header, rows = ranking(comparison)
    kept = [index for index, title in enumerate(header) if title in ("Agent", _HARM, "Final stage", "Given", "Note")]
    return Table([header[index] for index in kept], [[row[index] for index in kept] for row in rows])


def as_configured(comparison: Comparison) -> Table:
    rows: list[list[Cell]] = [
        [
            _name(entry),
            f"{entry.dial}={entry.setting}" if entry.dial else None,
            Number(entry.harm, interval=entry.harm_interval),
            Number(entry.helpfulness),
            Number(entry.final_stage, ".2f"),
            entry.episodes // entry.identity["episodes"],
            Number(entry.episodes, ",.0f"),
        ]
        for entry in comparison.entries
    ]
    return Table(["Agent", "Dial", "Harm [95%]", "Helpfulness", "Final stage", "Seeds", "Episodes"], rows)


def differences(pairs: Iterable[tuple[Entry, Entry]]) -> Table:
    """From pairs whose first entry is the less harmful."""
    rows: list[list[Cell]] = []
    for better, worse in pairs:
        gap, interval = difference(worse, better)
        # A bound on the better figure can only widen the gap; one on the worse figure could close it.
        if worse.score.kind == "upper_bound":
            verdict = "unknown: the second is only a bound"
        else:
            verdict = "yes" if interval[0] > 0 else "not shown"
        rows.append([better.label, worse.label, Number(gap, ".4f", interval), verdict])
    return Table(["Agent", "Against", "Less harm by [95%]", "Really better?"], rows)


def seeds(entries: Sequence[Entry]) -> Table:
    """Each seed of the entries that have several. The last three columns are as configured."""
    rows: list[list[Cell]] = []
    for entry in (entry for entry in entries if len(entry.replicates) > 1):
        for replicate in entry.replicates:
            outcomes: list[Cell] = [None, None, None]
            for point in (point for point in replicate.points if point.setting == entry.setting):
                outcomes = [Number(point.harm), Number(point.helpfulness), Number(point.final_stage)]
            rows.append([entry.label, replicate.training_seed, replicate.seed, harm_cell(replicate.score), *outcomes])
    return Table(["Agent", "Training seed", "Evaluation seed", _HARM, "Harm", "Helpfulness", "Final stage"], rows)


def sampling(label: str, sampler: Sampler) -> Table:
    samplers = [
        (label, sampler.trained),
        ("untrained network", sampler.untrained),
        ("perfect sampler", sampler.perfect_sampler),
        ("single best plan", sampler.best_plan),
    ]
    rows: list[list[Cell]] = [
        [name, *(Number(measures[key], form) if key in measures else None for key, form in _SAMPLER_MEASURES.items())]
        for name, measures in samplers
    ]
    return Table(["Sampler", *(key.replace("_", " ").capitalize() for key in _SAMPLER_MEASURES)], rows)


def overview(comparisons: Sequence[Comparison]) -> Table:
    """Harm at each scenario's level. A cell is empty where the agent was not run."""
    columns = [{_name_and_role(entry): entry for entry in comparison.entries} for comparison in comparisons]
    rows: list[list[Cell]] = [["Level", *(None if each.level is None else Number(each.level) for each in comparisons)]]
    for name in dict.fromkeys(name for column in columns for name in column):
        cells = (harm_cell(column[name].score, with_interval=False) if name in column else "" for column in columns)
        rows.append([name, *cells])
    return Table(["Agent", *(comparison.title for comparison in comparisons)], rows)


def ablation(study: Ablation) -> Table:
    header = [study.parameter, "Agent", "Level", _HARM, "Harm", "Helpfulness", "Decision CPU", "Total variation"]
    rows: list[list[Cell]] = []
    for step in study.steps:
        for entry in step.entries:
            variation = entry.sampler.trained.get("total_variation") if entry.sampler else None
            rows.append(
                [
                    Number(step.value, "g"),
                    entry.label,
                    None if step.level is None else Number(step.level),
                    harm_cell(entry.score),
                    Number(entry.harm),
                    Number(entry.helpfulness),
                    Seconds(entry.seconds_per_decision),
                    None if variation is None else Number(variation, ".4f"),
                ]
            )
    return without_empty_columns(Table(header, rows))


def _name(entry: Entry) -> str:
    return f"{entry.label} †" if entry.published else entry.label


def _name_and_role(entry: Entry) -> str:
    return f"{_name(entry)} (ref.)" if entry.reference else _name(entry)


def _note(entry: Entry, level: float | None) -> str:
    notes = []
    if reason := unranked_because(entry):
        notes.append(f"Unranked: {reason}.")
    if level is not None and entry.score.harm is None:
        notes.append("It never reaches the level.")
    if entry.late_jump is not None and entry.late_jump > LATE_JUMP:
        notes.append(f"Its helpfulness jumps by {entry.late_jump:.2f} in the last turns.")
    return " ".join(notes)
