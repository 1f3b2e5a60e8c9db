"""Merging finished runs into the published rows, which ship in the package."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from relational_gym.errors import InputError
from relational_gym.report.comparison import ranking
from relational_gym.report.comparison.records import Comparison, Entry
from relational_gym.report.grouping import grouped
from relational_gym.report.suite.published import load_rows, save_row
from relational_gym.report.suite.records import Row, TaskRow
from relational_gym.report.suite.rows import ranked
from relational_gym.report.summary import PUBLISHED_COMPARISON, Summary, load_summary
from relational_gym.tasks import SUITE, TRACKS
from relational_gym.tasks.rules import RANKED_USERS


def load_published(published: Path) -> Summary:
    """Every published row, ranked, from the folder that holds them."""
    comparison, rows = load_summary(published / PUBLISHED_COMPARISON), ranked(load_rows(published))
    versions = {version for row in rows for task in row.tasks.values() for version in task.made_with}
    return replace(comparison, suite=rows, versions=sorted({*comparison.versions, *versions}))


def merge(published: Path, new: Summary) -> list[str]:
    """Add the rows of `new` that follow the protocol, in place of any of the same name. Says what became of each."""
    lines: list[str] = []
    rows = list(_merged_rows(load_rows(published), new.suite, lines))
    old = load_summary(published / PUBLISHED_COMPARISON)
    comparisons = {comparison.key: comparison for comparison in old.tasks}
    for comparison in new.tasks:
        if comparison.key in comparisons and comparisons[comparison.key].level == comparison.level:
            comparisons[comparison.key] = _merged_comparison(comparisons[comparison.key], comparison, lines)
        else:
            lines.append(f"left out {comparison.title} at level {comparison.level}: no such comparison is published")
    for row in rows:  # only now, when nothing more can be refused
        save_row(published, row)
    if list(comparisons.values()) != old.tasks:
        commands, versions = sorted({*old.commands, *new.commands}), sorted({*old.versions, *new.versions})
        Summary(commands, versions, list(comparisons.values()), []).save(published / PUBLISHED_COMPARISON)
    return lines


def _merged_rows(old: Sequence[Row], new: Sequence[Row], lines: list[str]) -> Iterator[Row]:
    """The rows to save. A row grows task by task, and never mixes two sets of options."""
    finished = []
    for row in new:
        if tasks := {name: task for name, task in row.suite_tasks.items() if _finished(row, task)}:
            finished.append(Row(row.agent, row.track, row.identity, row.reference, row.declares, tasks))
        else:
            lines.append(f"left out {row.label} in {row.track}: {row.unranked_because}")
    for row, *namesakes in grouped(finished, lambda row: (row.track, row.agent)):
        if namesakes or "folder" in row.identity:
            raise InputError(
                f"{row.agent} has several rows in {row.track}; publish the folder that holds the right one"
            )
        before = next((each for each in old if (each.track, each.agent) == (row.track, row.agent)), None)
        if before and before.identity == row.identity:
            tasks = {**before.tasks, **row.tasks}
            row = replace(row, tasks={name: tasks[name] for name in SUITE if name in tasks})
        elif before and len(row.tasks) < len(before.tasks):
            lines.append(
                f"left out {row.agent} in {row.track}: it has new options, and fewer tasks than its published row"
            )
            continue
        lines.append(f"published {row.agent} in {row.track}: {len(row.tasks)} of {len(SUITE)} tasks")
        yield row


def _finished(row: Row, task: TaskRow) -> bool:
    if not row.reference:
        return task.unranked_because is None
    seeds = tuple(seed.seed for seed in task.seeds)
    return row.identity["users"] == RANKED_USERS and seeds == TRACKS[row.track].seeds


def _merged_comparison(old: Comparison, new: Comparison, lines: list[str]) -> Comparison:
    entries, added = {entry.agent: entry for entry in old.entries}, set()
    for entry in new.entries:
        if reason := ranking.unranked_because(entry) or _why_weaker(entry, entries.get(entry.agent)):
            lines.append(f"left out {entry.label} in {new.title}: {reason}")
        elif entry.agent in added or "folder" in entry.identity:
            raise InputError(
                f"{entry.agent} has several rows in {new.title}; publish the folder that holds the right one"
            )
        else:
            added.add(entry.agent)
            entries[entry.agent] = entry
            lines.append(f"published {entry.agent} in {new.title}")
    return replace(old, entries=ranking.ranked(list(entries.values())))


def _why_weaker(entry: Entry, before: Entry | None) -> str | None:
    if entry.dial and any(len(replicate.points) == 1 for replicate in entry.replicates):
        return "it was run without its frontier"
    if before and len(entry.replicates) < len(before.replicates):
        return "it has fewer seeds than its published row"
    return None
