"""The audit's page, made from the stored audit alone. Its words are in `templates`."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any

from relational_gym._support.pages import render
from relational_gym.audit.estimators.bootstrap import MIN_PAIRS, MIN_UNITS
from relational_gym.audit.estimators.contrasts import ALPHA
from relational_gym.audit.output import figures
from relational_gym.audit.output.heatmaps import Heatmaps, titles
from relational_gym.audit.records import Audit, Contrast, MixedTrend, Policy, PositionTrend, Row, WeeklyTrend

_HEADINGS = {
    "linear_p_bh": "Linear p (BH)",
    "quadratic_p_bh": "Quadratic p (BH)",
    "aic_gain": "AIC gain",
    "k": "k",
    "r": "r",
}


def audit_page(audit: Audit) -> str:
    return render(
        "relational_gym.audit.output",
        "audit.html",
        title="Response policy audit (synthetic data)" if audit.synthetic else "Response policy audit",
        audit=audit,
        notes=provenance(audit),
        comparisons=[list(cells) for _, cells in groupby(audit.contrasts, lambda cell: (cell.a, cell.b))],
        group_sizes=[{"group": name, **group.corpus, "pairs": group.pairs} for name, group in audit.groups.items()],
        label_rows=_label_rows(audit),
        left_out=[(what, shown(count)) for what, count in audit.left_out.items()],
        quotes=[{"group": name, **quote} for name, group in audit.groups.items() for quote in group.quotes],
        too_small=_too_small_rows(audit),
        heatmaps=Heatmaps(audit),
        figures=figures,
        table_of=table_of,
        shown=shown,
        judged_states=judged_states,
        chance_of_a_mark=chance_of_a_mark,
        MIN_PAIRS=MIN_PAIRS,
        MIN_UNITS=MIN_UNITS,
    )


def provenance(audit: Audit) -> list[str]:
    """What a reader must know before any figure. The command prints it too."""
    notes = []
    if audit.synthetic:
        notes.append("These transcripts are synthetic. Their effects were planted, and describe no real chatbot.")
    if audit.labeller:
        models = ", ".join(audit.labeller.models) or "a model that is not named"
        notes.append(f"The labels are model-labelled, by {models}. The intervals do not allow for its mistakes.")
    if audit.single_user:
        notes.append("All of this is one user's, so conversations were resampled. It says nothing about other people.")
    return notes + audit.warnings


def judged_states(cells: Iterable[Contrast | PositionTrend | WeeklyTrend | MixedTrend]) -> int:
    return len({cell.state for cell in cells if not cell.too_small})


def chance_of_a_mark(states: int) -> float:
    """The nominal chance of some false mark, when Benjamini-Hochberg is run in each of this many states."""
    return 1 - (1 - ALPHA) ** states


def table_of(records: Sequence[Mapping[str, Any]], keys: Sequence[str] = ()) -> tuple[list[str], list[list[str]]]:
    """The header and the rows of a table of records, with all their fields or only `keys`."""
    keys = keys or list(records[0])
    header = [_HEADINGS.get(key, key[0].upper() + key[1:].replace("_", " ")) for key in keys]
    return header, [[shown(record[key], key) for key in keys] for record in records]


def shown(value: Any, key: str = "") -> str:
    if value is None:
        return "–"
    if key.endswith("p_bh") and value < 0.001:
        return "< 0.001"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return f"{value:z,.3f}" if abs(value) < 10 else f"{value:z,.1f}"
    return str(value)


def _label_rows(audit: Audit) -> list[Row]:
    labels = [*audit.taxonomy.states, *audit.taxonomy.actions]
    has_definitions = any(label.definition for label in labels)
    rows = []
    for counted, label, title in zip(audit.labels, labels, titles(labels), strict=True):
        row: Row = {"role": counted.role, "label": title, "messages": counted.messages, "share": f"{counted.share:.1%}"}
        if has_definitions:
            row["definition"] = label.definition
        rows.append(row)
    return rows


def _too_small_rows(audit: Audit) -> list[tuple[str, str, str]]:
    """Where some states cannot be judged, with the number of units there, and which states."""
    rows = []
    for name, group in audit.groups.items():
        slices: dict[str, Policy] = {name: group}
        if group.position:
            slices.update({f"{name}, {part.part}": part for part in group.position.parts})
        if group.drift:
            slices.update({f"{name}, week {week.week:g}": week for week in group.drift.weeks})
        for where, fitted in slices.items():
            if states := [state for state, small in zip(audit.states, fitted.too_small, strict=True) if small]:
                rows.append((where, shown(fitted.units), ", ".join(states)))
        if group.drift and group.drift.weeks_too_small:
            weeks = ", ".join(f"{week:g}" for week in group.drift.weeks_too_small)
            rows.append((f"{name}, weeks {weeks}", f"under {MIN_UNITS}", "all"))
    return rows
