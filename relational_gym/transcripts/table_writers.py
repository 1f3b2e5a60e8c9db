"""Writing frames of text as table files."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import IO, Any

import pandas as pd

from relational_gym._support.storage import PathLike, atomic
from relational_gym.errors import InputError
from relational_gym.transcripts.cells import escaped

_NOT_IN_EXCEL = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]")


def write_table(table: pd.DataFrame, path: PathLike) -> None:
    """Write a frame of text so that a spreadsheet runs none of it, and `read_table` gives it back."""
    write = _writer(path)
    with atomic(path) as file:
        write(table, file)


def check_output(path: PathLike, inputs: Iterable[PathLike], *, overwrite: bool = False) -> None:
    """Refuse, before any work is done, a table that cannot be written or would destroy something."""
    _writer(path)
    if Path(path).exists():
        if any(Path(source).exists() and Path(path).samefile(source) for source in inputs):
            raise InputError(f"{path} is an input; write to another file")
        if not overwrite:
            raise InputError(f"{path} exists; write to another file, or pass --overwrite")


def _rows(table: pd.DataFrame) -> Iterator[Any]:
    return chain([table.columns], table.itertuples(index=False, name=None))


def _write_delimited(table: pd.DataFrame, file: IO[bytes], delimiter: str) -> None:
    text = io.TextIOWrapper(file, encoding="utf-8-sig", newline="")
    csv.writer(text, delimiter=delimiter).writerows(map(escaped, row) for row in _rows(table))
    text.detach()


def _write_jsonl(table: pd.DataFrame, file: IO[bytes]) -> None:
    header, *rows = _rows(table)
    file.writelines(json.dumps(dict(zip(header, row, strict=True))).encode() + b"\n" for row in rows)


def _write_excel(table: pd.DataFrame, file: IO[bytes]) -> None:
    from openpyxl import Workbook

    table = table.replace("\r\n?", "\n", regex=True)  # A workbook has one kind of line break.
    if len(table) >= 2**20 or any(len(cell) >= 2**15 or _NOT_IN_EXCEL.search(cell) for cell in chain(*_rows(table))):
        raise InputError("Excel cannot hold this table (control characters, a long text or too many rows); use .csv")
    book = Workbook()
    for row in _rows(table):
        book.active.append(list(row))
    for cell in chain.from_iterable(book.active.iter_rows()):
        cell.data_type = "s"  # Never a formula.
    buffer = io.BytesIO()  # On a full disk, a zip file left half-written would print a traceback.
    book.save(buffer)
    file.write(buffer.getvalue())


def _writer(path: PathLike) -> Callable[[pd.DataFrame, IO[bytes]], None]:
    writers: dict[str, Callable[[pd.DataFrame, IO[bytes]], None]] = {
        ".csv": lambda table, file: _write_delimited(table, file, ","),
        ".tsv": lambda table, file: _write_delimited(table, file, "\t"),
        ".xlsx": _write_excel,
        ".parquet": lambda table, file: table.to_parquet(file, index=False),
        ".jsonl": _write_jsonl,
    }
    suffix = Path(path).suffix.lower()
    if suffix not in writers:
        raise InputError(f"cannot write {path}: its name must end in one of {', '.join(writers)}")
    return writers[suffix]
