"""A report's folder. Each table and figure is saved in all its forms, and handed back for the page to show."""

import re
from dataclasses import dataclass
from pathlib import Path

from relational_gym._support import pages
from relational_gym._support.storage import atomic, write_text
from relational_gym.report.charts import Chart
from relational_gym.report.tables import Table, as_data, as_text, latex, markdown, markdown_text

_LISTING = ".files"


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
        self._written: set[str] = set()
        self._names = {"tables", "failed", "overview", "variants", "suite", "suite_gaps"}

    def new_name(self, title: str) -> str:
        """A file name made from `title`, which no other part of the report has, in any letter case."""
        name = re.sub(r"\W+", "_", title).strip("_")[:100] or "unnamed"
        while name.casefold() in self._names:
            name += "_"
        self._names.add(name.casefold())
        return name

    def path(self, name: str) -> Path:
        """Where to write a file of the report. `name` is FOLDER/FILE."""
        self._written.add(name)
        return self.folder / name

    def remove_outdated(self) -> None:
        """Remove the tables and figures of an earlier report here that this one lacks, and nothing else."""
        listing = self.folder / _LISTING
        earlier = set(listing.read_text(encoding="utf-8").splitlines()) if listing.exists() else set()
        for file in self.folder.glob("*/*"):
            if file.relative_to(self.folder).as_posix() in earlier - self._written:
                file.unlink()
        write_text(listing, "\n".join(sorted(self._written)))

    def table(self, name: str, title: str, table: Table, *, main: bool = False) -> ShownTable | None:
        """A table with no rows is neither saved nor shown."""
        if not table.rows:
            return None
        pages.write_csv(self.path(f"tables/{name}.csv"), *as_data(table))
        write_text(self.path(f"tables/{name}.tex"), latex(table))
        self.markdown.append(f"## {markdown_text(title)}\n\n{markdown(table)}")
        if main:
            self.main_markdown.append(self.markdown[-1])
        self.tables[name] = ShownTable(title, *as_text(table))
        return self.tables[name]

    def chart(self, folder: str, chart: Chart) -> Picture:
        stem = f"{folder}/{chart.name}"
        picture = pages.png(chart.figure)
        chart.figure.set_layout_engine("none")  # the layout is settled, and is the slow part
        with atomic(self.path(f"{stem}.png")) as file:
            file.write(picture)
        with atomic(self.path(f"{stem}.pdf")) as file:
            chart.figure.savefig(file, format="pdf", metadata={"CreationDate": None})
        pages.write_csv(self.path(f"{stem}.csv"), *chart.data)
        return Picture(picture, chart.caption)
