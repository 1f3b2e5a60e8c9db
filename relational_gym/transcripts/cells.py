"""Single cells and columns of a frame of text, whose index is the row number in the user's file."""

import json
import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd

from relational_gym._support.pages import spreadsheet_text
from relational_gym.errors import InputError
from relational_gym.transcripts.taxonomy import folded

_NUMBER = re.compile(r"-\d+(\.\d+)?")


def cell_text(value: Any) -> str:
    if isinstance(value, str):
        # Exports cut emoji in half, which leaves characters that cannot be stored.
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else str(int(value)) if value.is_integer() else str(value)
    if isinstance(value, list | dict):
        return json.dumps(value, default=str)
    return "" if value is None or value is pd.NA or value is pd.NaT else str(value)


def find_column(table: pd.DataFrame, name: str, hint: str = "") -> str:
    for column in table.columns:
        if folded(column) == folded(str(name)):
            return str(column)
    present = ", ".join(column[:40] for column in table.columns[:40]) or "none"
    raise InputError(f"no column {name!r} in the header, whose columns are: {present}{hint and '; '}{hint}")


def to_numbers(cells: pd.Series, prefix: str = "") -> np.ndarray:
    """NaN for an empty cell. `prefix` may lead the number.

    A comma is a decimal one unless all in the column could part thousands.
    """
    codes, values = pd.factorize(cells)
    plain = pd.Series(values, dtype=str).str.replace(rf"(?i)^(?:{prefix})\s*", "", regex=True)
    with_comma = plain.str.fullmatch(r"[-+]?\d+,\d+")
    if (with_comma & ~plain.str.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}")).any():
        plain = plain.where(~with_comma, plain.str.replace(",", "."))
    numbers = pd.to_numeric(plain, errors="coerce").to_numpy(float)
    refuse_rows(cells, (~(np.abs(numbers) < 1e100) & (values != ""))[codes], "is not a plain number, like 1500 or 2.5")
    return numbers[codes]


def one_spelling(cells: pd.Series) -> pd.Series:
    """Values that differ only in letter case or spaces take the commonest of their spellings."""
    commonest: dict[str, str] = {}
    tally = cells.value_counts()
    for spelling, _ in sorted(tally.items(), key=lambda item: (-item[1], item[0])):
        commonest.setdefault(folded(spelling), " ".join(unicodedata.normalize("NFC", spelling).split()))
    return cells.map({spelling: commonest[folded(spelling)] for spelling in tally.index})


def refuse_rows(cells: pd.Series, wrong: Any, problem: str) -> None:
    """Raise for the first row of the file where `wrong` holds."""
    rows = cells[wrong].sort_index()
    if len(rows):
        more = f" ({len(rows):,} rows have this fault)" if len(rows) > 1 else ""
        raise InputError(f"row {rows.index[0]}: {cells.name} {rows.iloc[0][:60]!r} {problem}{more}")


def escaped(cell: str) -> str:
    return f"'{cell}" if _needs_apostrophe(cell) else cell


def unescaped(cell: str) -> str:
    return cell.removeprefix("'") if _needs_apostrophe(cell) else cell


def _needs_apostrophe(cell: str) -> bool:
    """True also of a formula behind apostrophes of its own, so that reading can always take one off."""
    bare = cell.lstrip("'")
    return spreadsheet_text(bare) != bare and not _NUMBER.fullmatch(bare)
