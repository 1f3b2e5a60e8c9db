"""The published rows, which ship in the package: one file for each agent in each track."""

from dataclasses import replace
from pathlib import Path

from relational_gym.report.stored import read_record, write_record
from relational_gym.report.suite.records import Row
from relational_gym.report.suite.rows import task_key

FORMAT = 1


def load_rows(published: Path) -> list[Row]:
    """From the folder of published results. A result on a task whose tables have since changed is left out."""
    rows = []
    for path in sorted(published.glob("suite/*/*.json")):
        row = read_record(path, Row, "published row", FORMAT)
        if current := {name: task for name, task in row.tasks.items() if task_key(name, task.model_hash) == name}:
            rows.append(replace(row, tasks=current))
    return rows


def save_row(published: Path, row: Row) -> None:
    write_record(published / "suite" / row.track / f"{row.agent}.json", row, FORMAT)
