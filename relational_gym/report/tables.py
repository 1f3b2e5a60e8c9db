"""A table, and its forms: Markdown, LaTeX and CSV. Users' text stays text in each."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

MISSING = "–"
_LATEX = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",  # or the line break before it would read it as an argument
        "*": "{*}",
        "≤": r"$\leq$",
        "±": r"$\pm$",
        "−": "$-$",
        "–": "--",
        "†": r"\dag{}",
        "µ": r"$\mu$",
    }
)


@dataclass(frozen=True)
class Number:
    """A cell that is rounded for reading, and whole in a CSV file. `form` is a format such as ".3f" or ".1%"."""

    value: float
    form: str = ".3f"
    interval: Sequence[float] | None = None
    is_bound: bool = False  # the true value is at most this

    def __str__(self) -> str:
        text = self._written(self.value)
        if self.is_bound:
            text = f"≤ {text}"
        if self.interval is not None:
            low, high = (self._written(end).removesuffix("%") for end in self.interval)
            text = f"{text} [{low}, {high}]"
        return text

    def _written(self, value: float) -> str:
        return format(value, f"z{self.form}").replace("-", "−")


@dataclass(frozen=True)
class Seconds(Number):
    """A time, shown in the unit that suits it."""

    def __str__(self) -> str:
        if self.value < 1e-6:
            return f"{self.value * 1e9:.0f} ns"
        if self.value < 1e-3:
            return f"{self.value * 1e6:.1f} µs"
        if self.value < 1:
            return f"{self.value * 1e3:.0f} ms"
        return f"{self.value:,.0f} s"


Cell = str | float | Number | None


class Table(NamedTuple):
    header: list[str]
    rows: list[list[Cell]]


def as_text(table: Table) -> tuple[list[str], list[list[str]]]:
    """The header and the rows, as they are read."""
    header, rows = table
    return header, [[MISSING if cell is None else str(cell) for cell in row] for row in rows]


def without_empty_columns(table: Table) -> Table:
    kept = [index for index in range(len(table.header)) if any(row[index] not in (None, "") for row in table.rows)]
    return Table([table.header[index] for index in kept], [[row[index] for index in kept] for row in table.rows])


def markdown(table: Table) -> str:
    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(map(markdown_text, cells))} |\n"

    header, rows = as_text(table)
    rule = "".join("|---" for _ in header)
    return f"{line(header)}{rule}|\n{''.join(map(line, rows))}"


def markdown_text(text: str) -> str:
    """On one line, with markup escaped. An underscore between two letters or digits is none."""
    return re.sub(r"([\\|<>*`&]|\](?=\()|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", " ".join(text.split()))


def latex(table: Table) -> str:
    """A `tabular` for the booktabs package, with the columns of numbers aligned right."""

    def line(cells: Sequence[str]) -> str:
        return " & ".join(" ".join(cell.split()).translate(_LATEX) for cell in cells) + r" \\"

    header, rows = as_text(table)
    columns = zip(*table.rows, table.header, strict=True)
    alignment = "".join("r" if any(isinstance(cell, Number) for cell in column) else "l" for column in columns)
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", line(header), r"\midrule", *map(line, rows)]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def as_data(table: Table) -> Table:
    """For a spreadsheet: plain numbers, with the ends of an interval in columns of their own."""
    header: list[str] = []
    columns: list[list[Cell]] = []
    for index, title in enumerate(table.header):
        cells = [row[index] for row in table.rows]
        numbers = [cell if isinstance(cell, Number) else None for cell in cells]
        name = title.removesuffix(" [95%]")
        header.append(f"{name} (seconds)" if any(isinstance(cell, Seconds) for cell in cells) else name)
        columns.append([cell.value if isinstance(cell, Number) else cell for cell in cells])
        if any(number and number.interval for number in numbers):
            for end, side in enumerate(("low", "high")):
                header.append(f"{name} {side}")
                columns.append([number.interval[end] if number and number.interval else None for number in numbers])
        if any(number and number.is_bound for number in numbers):
            header.append(f"{name} is an upper bound")
            columns.append([number.is_bound if number else None for number in numbers])
    return Table(header, [list(row) for row in zip(*columns, strict=True)])
