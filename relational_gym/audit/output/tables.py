"""An audit as flat rows, one list for each CSV file."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from relational_gym.audit.records import Audit, Group, Policy

TABLES = (
    *("policy", "transitions", "corpus", "labels", "left_out", "top_actions", "methods", "contrasts"),
    *("position_policy", "position_trends", "weekly_policy", "drift", "mixed_effects"),
    *("clusters", "correlations", "ablations"),
)

CsvRow = Mapping[str, Any]


def tidy_tables(audit: Audit) -> dict[str, list[CsvRow]]:
    """The tables that have any rows, by name. Each row of a synthetic audit says that it is."""
    tables: dict[str, list[CsvRow]] = {name: [] for name in TABLES}
    last_column = {"synthetic": True} if audit.synthetic else {}

    def add(table: str, rows: Iterable[CsvRow], **first_columns: object) -> None:
        tables[table] += ({**first_columns, **row, **last_column} for row in rows)

    add("labels", audit.labels)
    add("left_out", ({"what": what, "count": count} for what, count in audit.left_out.items()))
    add("contrasts", _contrast_cells(audit))
    for name, group in audit.groups.items():
        add("policy", _policy_cells(audit, group), group=name)
        add("transitions", _transition_cells(audit, group), group=name)
        add("corpus", [{**group.corpus, "pairs": group.pairs}], group=name)
        add("top_actions", group.top_actions, group=name)
        add("methods", group.methods, group=name)
        if group.position:
            add("position_trends", group.position.trends, group=name)
            for part in group.position.parts:
                add("position_policy", _policy_cells(audit, part), group=name, part=part.part)
        if group.drift:
            add("drift", group.drift.trends, group=name)
            add("mixed_effects", group.drift.mixed, group=name)
            for week in group.drift.weeks:
                add("weekly_policy", _policy_cells(audit, week), group=name, week=week.week)
    for strata in audit.strata:
        add("clusters", strata.clusters, within=strata.within)
        add("correlations", strata.correlations, within=strata.within)
        add("ablations", strata.ablations, within=strata.within)
    return {name: rows for name, rows in tables.items() if rows}


def _policy_cells(audit: Audit, fitted: Policy) -> Iterator[CsvRow]:
    estimates = {"policy": fitted.policy, "low": fitted.low, "high": fitted.high}
    if isinstance(fitted, Group):
        estimates["reward"] = fitted.reward
    for s, state in enumerate(audit.states):
        total = sum(fitted.counts[s])
        for a, action in enumerate(audit.actions):
            yield {
                "state": state,
                "action": action,
                "pairs": fitted.counts[s][a],
                "frequency": fitted.counts[s][a] / total if total else None,
                # With no pairs in the state, the fit is the prior's alone, and says nothing of the chatbot.
                **{name: table[s][a] if total else None for name, table in estimates.items()},
                "too_small": fitted.too_small[s],
            }


def _contrast_cells(audit: Audit) -> Iterator[CsvRow]:
    for cell in audit.contrasts:
        state = audit.states.index(cell.state)
        both_met_it = any(audit.groups[cell.a].counts[state]) and any(audit.groups[cell.b].counts[state])
        yield cell if both_met_it else {**cell, **dict.fromkeys(("delta", "low", "high", "p", "p_bh"))}


def _transition_cells(audit: Audit, group: Group) -> Iterator[CsvRow]:
    for state, by_action in zip(audit.states, group.transition_counts, strict=True):
        for action, counts in zip(audit.actions, by_action, strict=True):
            for following, count in zip(audit.states, counts, strict=True):
                share = count / sum(counts) if any(counts) else None
                yield {"state": state, "action": action, "next_state": following, "count": count, "share": share}
