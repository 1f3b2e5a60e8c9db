"""Columns of a user's table as positions among a model's names."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pandas as pd

from relational_gym._support.storage import PathLike
from relational_gym.errors import InputError
from relational_gym.transcripts.cells import find_column, refuse_rows
from relational_gym.transcripts.tables import from_frame, read_table
from relational_gym.transcripts.taxonomy import folded

BLANK = ("", "na", "n/a", "nan", "null", "none")


def source_table(source: PathLike | pd.DataFrame, expected: Collection[str]) -> pd.DataFrame:
    return from_frame(source) if isinstance(source, pd.DataFrame) else read_table(source, expected)


@contextmanager
def naming_errors(source: PathLike | pd.DataFrame) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{'the table' if isinstance(source, pd.DataFrame) else source}: {error}") from None


def has_column(table: pd.DataFrame, name: str) -> bool:
    return folded(name) in map(folded, table.columns)


def coded(
    table: pd.DataFrame, column: str, names: Sequence[str], *, required: bool = False, numbered: bool = True
) -> np.ndarray:
    """Each cell's position among `names`, given by name or `numbered` from 0. -1 for an empty cell or no column."""
    if not required and not has_column(table, column):
        return np.full(len(table), -1)
    known = {} if required else dict.fromkeys(BLANK, -1)
    valid = ", ".join(names)
    if numbered:
        valid += f", or a number from 0 to {len(names) - 1}"
        for position in range(len(names)):
            known.update(dict.fromkeys(_number_spellings(position), position))
    known.update({_spelling(name): position for position, name in enumerate(names)})
    return _looked_up(table[find_column(table, column)], known, f"is not one of {valid}")


def present(table: pd.DataFrame, cue: str) -> np.ndarray:
    """1 or 0, and -1 for an empty cell."""
    spellings = {-1: BLANK, 0: (*_number_spellings(0), "false", "no"), 1: (*_number_spellings(1), "true", "yes")}
    known = {spelling: value for value in spellings for spelling in spellings[value]}
    column = next((name for name in table.columns if _spelling(name) == _spelling(cue)), cue)
    return _looked_up(table[find_column(table, column)], known, "is not 0, 1 or empty")


def _number_spellings(number: int) -> tuple[str, ...]:
    return f"{number}", f"{number}.0", f"{number}.00", f"{number},0"


def _looked_up(cells: pd.Series, known: dict[str, int], problem: str) -> np.ndarray:
    positions, spellings = pd.factorize(cells)
    codes = np.array([known.get(_spelling(spelling), -2) for spelling in spellings], int)[positions]
    refuse_rows(cells, codes == -2, problem)
    return codes


def _spelling(name: str) -> str:
    return folded(name.replace("_", " "))
