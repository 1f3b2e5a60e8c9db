"""A report's folder. Each table and figure is saved in all its forms, and handed back for the page to show."""

import re
from dataclasses import dataclass
from pathlib import Path

from relational_gym._support import pages
from relational_gym._support.storage import atomic, write_text
from relational_gym.report.charts import Chart
from relational_gym.report.tables import Table, as_data, as_text, latex, markdown, markdown_text


@dataclass(frozen=True)
class ShownTable:
    title: str
    header: list[str]
    rows: list[list[str]]


@dataclass(frozen=True)
class Picture:
    png: bytes
    caption: str


class Output:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.tables: dict[str, ShownTable] = {}
        self.markdown: list[str] = []  # every table
        self.main_markdown: list[str] = []  # those that a command prints
        self._names = {"tables", "failed", "overview", "variants", "suite", "suite_gaps"}

    def new_name(self, title: str) -> str:
        """A file name made from `title`, which no other part of the report has, in any letter case."""
        name = re.sub(r"\W+", "_", title).strip("_")[:100] or "unnamed"
        while name.casefold() in self._names:
            name += "_"
        self._names.add(name.casefold())
        return name

    def table(self, name: str, title: str, table: Table, *, main: bool = False) -> ShownTable | None:
        """A table with no rows is neither saved nor shown."""
        if not table.rows:
            return None
        pages.write_csv(self.folder / "tables" / f"{name}.csv", *as_data(table))
        write_text(self.folder / "tables" / f"{name}.tex", latex(table))
        self.markdown.append(f"## {markdown_text(title)}\n\n{markdown(table)}")
        if main:
            self.main_markdown.append(self.markdown[-1])
        self.tables[name] = ShownTable(title, *as_text(table))
        return self.tables[name]

    def chart(self, folder: str, chart: Chart) -> Picture:
        stem = self.folder / folder / chart.name
        picture = pages.png(chart.figure)
        chart.figure.set_layout_engine("none")  # the layout is settled, and is the slow part
        with atomic(stem.with_suffix(".png")) as file:
            file.write(picture)
        with atomic(stem.with_suffix(".pdf")) as file:
            chart.figure.savefig(file, format="pdf", metadata={"CreationDate": None})
        pages.write_csv(stem.with_suffix(".csv"), *chart.data)
        return Picture(picture, chart.caption)
