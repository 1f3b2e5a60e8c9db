"""Table files as frames of text. An empty cell is "", and the index is the row number that a spreadsheet shows."""

import csv
import json
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from relational_gym._support.storage import PathLike
from relational_gym.errors import InputError
from relational_gym.transcripts.cells import cell_text, unescaped
from relational_gym.transcripts.taxonomy import folded
from relational_gym.transcripts.times import may_hold_times

MAX_FILE_BYTES = 4 * 2**30
MAX_ROWS = 20_000_000
MAX_COLUMNS = 2_000
MAX_CELL_CHARACTERS = 10_000_000
_ROWS_ABOVE_HEADER = 50
_CHUNK_ROWS = 20_000
_NESTED_CHUNK_ROWS = 500

Row = tuple[int, list[str]]
Record = tuple[int, Any]
# The `folded` names of the columns that will be used, or None for all. Others keep only their first character, since
# message text can be nearly all of a file, and most audits never look at it.
Needed = Collection[str] | None


def read_table(path: PathLike, expected: Collection[str], needed: Needed = None) -> pd.DataFrame:
    """The header is the first row with the most of the `expected` column names, so a title may stand above it."""
    path = Path(path)
    suffix = path.suffix.lower()
    wanted = {folded(name) for name in expected}
    with reading(path):
        if suffix in (".csv", ".tsv", ".txt"):
            return _read_delimited(path, wanted, needed)
        if suffix in (".xlsx", ".xlsm"):
            return _read_excel(path, wanted)
        if suffix == ".parquet":
            return _read_parquet(path, needed)
        if is_json(path):
            return from_records(json_records(path), needed)
        raise InputError(
            "its format is unknown; use .csv, .tsv, .xlsx, .parquet, .jsonl, .json, or a chat export's .zip"
        )


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Check the file's size, and name the file in whatever is wrong with it."""
    try:
        if path.is_dir():
            raise InputError("it is a folder; name the files in it, such as conversations*.json")
        check_size(path.stat().st_size)
        yield
    except UnicodeDecodeError:
        raise InputError(f'cannot read {path}: it is not UTF-8 text; save it as UTF-8 ("CSV UTF-8" in Excel)') from None
    except RecursionError:
        raise InputError(f"cannot read {path}: it is nested too deeply") from None
    except (InputError, OSError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"it is over the limit of {MAX_FILE_BYTES // 2**30} GiB")


def is_json(path: Path) -> bool:
    return path.suffix.lower() in (".json", ".jsonl", ".ndjson")


def json_records(path: Path) -> Iterator[Record]:
    """The lines of a JSONL file, or the items of a JSON file, numbered from 1."""
    with path.open(encoding="utf-8-sig") as file:
        if path.suffix.lower() == ".json":
            data = parse_json(file.read(), "it is not one JSON value (name it .jsonl if it has one a line)")
            yield from enumerate(data if isinstance(data, list) else [data], 1)
        else:
            for number, line in enumerate(file, 1):
                if line.strip():
                    yield number, parse_json(line, f"line {number} is not JSON")


def nested_parquet_records(path: Path, role_column: str) -> Iterator[Record] | None:
    """The rows of a Parquet file that nests its messages, numbered from 1. None if it has one row for each message."""
    from pyarrow import parquet, types

    with damaged("Parquet"):
        schema = parquet.read_schema(path)
    nested = [column.name for column in schema if types.is_nested(column.type)]
    flat = {folded(name) for name in schema.names if name not in nested}
    if not nested or folded(role_column) in flat:
        return None

    def rows() -> Iterator[Any]:
        with damaged("Parquet"), parquet.ParquetFile(path) as file:
            for batch in file.iter_batches(_NESTED_CHUNK_ROWS):
                yield from batch.to_pylist()

    return enumerate(rows(), 1)


def from_records(records: Iterable[Record], needed: Needed = None) -> pd.DataFrame:
    def frame(chunk: list[Record]) -> pd.DataFrame:
        for number, record in chunk:
            if not isinstance(record, dict):
                raise InputError(f"row {number} is not an object with a key for each column")
        keys = dict.fromkeys(key for _, record in chunk for key in record)
        _check_width(len(keys))
        cells = {cell_text(key): [cell_text(record.get(key)) for _, record in chunk] for key in keys}
        return pd.DataFrame(cells, index=[number for number, _ in chunk], dtype=str)

    return _tidy(_in_chunks(records, frame, needed).fillna(""))


def from_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """Any DataFrame as text, with rows numbered from 1."""
    return _tidy(_as_text(frame))


def _as_text(frame: pd.DataFrame) -> pd.DataFrame:
    frame = frame.reset_index(drop=not any(name is not None and name not in frame for name in frame.index.names))
    _check_width(frame.shape[1])
    text = pd.DataFrame({position: _column_text(frame.iloc[:, position]) for position in range(frame.shape[1])})
    return text.set_axis([cell_text(name) for name in frame.columns], axis=1).set_axis(text.index + 1)


def parse_json(text: str, problem: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise InputError(f"{problem}: {error}") from None


def _column_text(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.StringDtype):
        return column.fillna("").astype(str)
    return pd.Series([cell_text(value) for value in column.tolist()], dtype=str)


def _read_delimited(path: Path, wanted: set[str], needed: Needed) -> pd.DataFrame:
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    with path.open(encoding="utf-8-sig", newline="") as file:
        top = list(islice(file, _ROWS_ABOVE_HEADER))

        def fit(delimiter: str) -> tuple[int, int]:
            rows = (line.replace('"', "").split(delimiter) for line in top)
            return max((_header_fit(cells, wanted) for cells in rows), default=(0, 0))

        table = _below_header(_delimited_rows(chain(top, file), max(",;\t|", key=fit)), wanted, needed)
    for column in table.columns:
        quoted = table[column].str.startswith("'")
        if quoted.any():
            table.loc[quoted, column] = table.loc[quoted, column].map(unescaped)
    return table.rename(columns=unescaped)


def _delimited_rows(lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    number = 0
    try:
        # Without `strict`, a stray quotation mark would swallow the rows after it.
        for number, cells in enumerate(csv.reader(lines, delimiter=delimiter, strict=True), 1):
            yield number, cells
    except csv.Error as error:
        raise InputError(f"row {number + 1} has a stray or unclosed quotation mark ({error})") from None


def _read_excel(path: Path, wanted: set[str]) -> pd.DataFrame:
    with damaged("an Excel workbook"), warnings.catch_warnings(action="ignore"):
        sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="openpyxl")
    rows = {
        name: list(enumerate(([cell_text(cell) for cell in cells] for cells in sheet.to_numpy()), 1))
        for name, sheet in sheets.items()
    }
    fits = {
        name: max((_header_fit(cells, wanted)[0] for _, cells in sheet[:_ROWS_ABOVE_HEADER]), default=0)
        for name, sheet in rows.items()
    }
    best = [name for name in fits if fits[name] == max(fits.values())]
    if len(best) > 1 and fits[best[0]]:
        raise InputError(f"the sheets {', '.join(best)} each hold a table; put all rows on one sheet")
    table = _below_header(iter(rows.pop(best[0]) if best else []), wanted, None)
    table.attrs["left_out"] |= {f"rows on the sheet {name}": len(sheet) for name, sheet in rows.items()}
    return table


def _read_parquet(path: Path, needed: Needed) -> pd.DataFrame:
    from pyarrow import parquet

    with damaged("Parquet"), parquet.ParquetFile(path) as file:
        _check_length(file.metadata.num_rows)
        # Without integer_object_nulls, long ids beside an empty cell would be rounded to floats.
        batches = (batch.to_pandas(integer_object_nulls=True) for batch in file.iter_batches(_CHUNK_ROWS))
        table = pd.concat([_shortened(_as_text(batch), needed) for batch in batches] or [pd.DataFrame()])
        return _tidy(table.set_axis(pd.RangeIndex(1, len(table) + 1)))


@contextmanager
def damaged(kind: str) -> Iterator[None]:
    """The libraries that open binary files raise errors of every class on a damaged one."""
    try:
        yield
    except (InputError, ImportError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"it is damaged, or is not {kind} ({error})") from None


def _header_fit(cells: list[str], wanted: set[str]) -> tuple[int, int]:
    """How many wanted names a row holds; failing any, how many cells it fills."""
    found = len(wanted.intersection(map(folded, cells)))
    return found, 0 if found else sum(map(bool, cells))


def _below_header(rows: Iterator[Row], wanted: set[str], needed: Needed) -> pd.DataFrame:
    top = list(islice(rows, _ROWS_ABOVE_HEADER))
    if not top:
        raise InputError("it is empty")
    start = max(range(len(top)), key=lambda position: _header_fit(top[position][1], wanted))
    header = top[start][1]
    width = len(header)
    _check_width(width)

    def frame(chunk: list[Row]) -> pd.DataFrame:
        for number, cells in chunk:
            if len(cells) != width:
                if "".join(cells[width:]).strip():
                    raise InputError(f"row {number} has {len(cells)} cells under a header of {width}; quote its text")
                cells[:] = (cells + [""] * width)[:width]
        return pd.DataFrame([cells for _, cells in chunk], [number for number, _ in chunk], header, dtype=str)

    table = _tidy(_in_chunks(chain(top[start + 1 :], rows), frame, needed))
    table.attrs["left_out"] = {"rows above the header": sum(bool("".join(cells).strip()) for _, cells in top[:start])}
    return table


def _in_chunks(rows: Iterable[Any], frame: Callable[[list[Any]], pd.DataFrame], needed: Needed) -> pd.DataFrame:
    """Python strings take several times the memory of a frame's, so only one chunk of them lives at a time."""
    remaining, frames = iter(rows), []
    while chunk := list(islice(remaining, _CHUNK_ROWS)):
        frames.append(_shortened(frame(chunk), needed))
        _check_length((len(frames) - 1) * _CHUNK_ROWS + len(chunk))
    if not frames:
        raise InputError("it has no rows of data")
    return pd.concat(frames)


def _shortened(table: pd.DataFrame, needed: Needed) -> pd.DataFrame:
    for position, name in enumerate(table.columns):
        cells = table.iloc[:, position]
        if needed is not None and name.strip() and folded(unescaped(name)) not in needed and not may_hold_times(cells):
            table.isetitem(position, cells.str.lstrip().str.slice(0, 1))
    return table


def _tidy(table: pd.DataFrame) -> pd.DataFrame:
    """Drop empty rows and nameless empty columns, and give every column a name of its own."""
    columns: dict[str, pd.Series] = {}
    seen: set[str] = set()
    used = np.zeros(len(table), bool)
    for position, header in enumerate(table.columns):
        cells = table.iloc[:, position]
        filled = (cells.str.strip() != "").to_numpy(bool)
        used |= filled
        name = header.strip() or f"column {position + 1}"
        if folded(name) in seen:
            raise InputError(f"the header has two columns called {name!r}")
        if header.strip() or filled.any():
            columns[name] = cells
            seen.add(folded(name))
    tidy = pd.DataFrame(columns, index=table.index)
    return tidy if used.all() else tidy[used]


def _check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"the table is over the limit of {MAX_COLUMNS:,} columns")


def _check_length(rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"the table is over the limit of {MAX_ROWS:,} rows")
