"""Columns of times, as exporters and spreadsheets write them."""

import re
import warnings
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd

from relational_gym.errors import InputError
from relational_gym.transcripts.cells import refuse_rows, to_numbers
from relational_gym.transcripts.taxonomy import folded

DAY_SECONDS = 24 * 3600
# A column with one of these names holds each message's time. The first that a table has is used.
TIME_NAMES = (
    *("time", "timestamp", "time stamp", "datetime", "date time", "created at", "createdat", "create time"),
    *("sent at", "send date", "message time", "ts", "date"),
)
_TIME_WORD = re.compile(r"(time|date|stamp|sent| at|edat|utc|created|posted|epoch|unix|\bts)\b")
_DATE_AND_CLOCK = r"\s*\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}[T ,]+\d{1,2}:\d\d"
_CELLS_SAMPLED = 100
_NUMBER = r"[-+]?\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?"
_CLOCK = r"(?i)(\d{1,3}):(\d\d)(?::(\d\d(?:\.\d+)?))?\s*(?:([ap])\.?m\.?)?"
_YEAR_LAST = r"(\d{1,2})([/.-])(\d{1,2})[/.-](\d{4}|\d\d)\b,?"
_LAYOUTS = ("ISO8601", "%Y-%m-%d %I:%M:%S %p", "%Y-%m-%d %I:%M %p", "mixed")  # The last reads most, but slowly.
_SPREADSHEET_DAYS = (36_526, 73_051)  # The years 2000 to 2099, as spreadsheets count days.
_SPREADSHEET_DAY_OF_1970 = 25_569


@dataclass(frozen=True)
class Times:
    """`seconds` has one entry for each cell, and NaN for an empty one.

    If `dated`, they count from 1970. Otherwise they are clock readings or plain numbers, which give an order only.
    """

    column: str
    seconds: np.ndarray
    dated: bool


@lru_cache(maxsize=1024)
def is_time_name(name: str) -> bool:
    return _plain_name(name) in TIME_NAMES


def may_hold_times(cells: pd.Series) -> bool:
    """By its name or its first cells. True also of `reply_date` or `labelled_at`, which may time something else."""
    name = str(cells.name)
    if is_time_name(name) or _TIME_WORD.search(_plain_name(name)):
        return True
    return bool(cells.head(_CELLS_SAMPLED).str.match(_DATE_AND_CLOCK).any())


def clock_readings(cells: pd.Series) -> np.ndarray:
    """The seconds since midnight of a clock reading anywhere in each cell, or NaN. The rest need not be readable."""
    return np.where(cells.str.contains(r"\d:\d\d"), _from_clocks(cells), np.nan)


def message_times(table: pd.DataFrame, date_order: str | None = None) -> Times | None:
    """The times of a table's rows, or None if no column holds any. A `date` beside a clock time is joined to it."""
    columns = {_plain_name(name): name for name in table.columns}
    found = (read_times(table[columns[name]], date_order) for name in TIME_NAMES if name in columns)
    times = next(filter(None, found), None)
    if times is None or times.dated:
        return times
    dates = next((other for other in found if other and other.dated), None)
    if dates and table[times.column].str.contains(":").any():
        midnights = dates.seconds // DAY_SECONDS * DAY_SECONDS
        return Times(times.column, midnights + times.seconds, dated=True)
    return dates or times


def read_times(cells: pd.Series, date_order: str | None = None) -> Times | None:
    """None if the column holds no times at all. One that mixes times with other things is refused.

    `date_order` is `day-first` or `month-first`, and is needed only where dates such as 01/02/2026 leave it open.
    """
    codes, distinct = pd.factorize(cells.str.strip())
    values = pd.Series(distinct, dtype=str, name=cells.name)
    values = values[values != ""]
    if values.empty:
        return None
    if values.str.fullmatch(_NUMBER).all():
        seconds, dated = _from_numbers(values)
    elif values.str.fullmatch(_CLOCK).all():
        seconds, dated = _from_clocks(values), False
    else:
        seconds, dated = _from_dates(values, date_order), True
    if np.isnan(seconds).all():
        return None
    by_code = np.full(len(distinct), np.nan)
    by_code[values.index] = seconds
    unread = np.isin(codes, values.index[np.isnan(seconds)])
    refuse_rows(cells, unread, "is not a time like 2026-01-31 18:05:00; correct it, or leave it empty")
    return Times(str(cells.name), by_code[codes], dated)


def unix_seconds(numbers: np.ndarray | float) -> np.ndarray:
    """Exports count from 1970 in seconds, milliseconds or finer units, some of them in one file."""
    return numbers / np.select([numbers > 1e17, numbers > 1e14, numbers > 1e11], [1e9, 1e6, 1e3], 1)


def iso_text(seconds: np.ndarray) -> np.ndarray:
    """Times such as 2026-01-31T18:05:00Z, and "" for NaN."""
    stamps = np.datetime_as_string(pd.to_datetime(seconds, unit="s").to_numpy(), unit="s", timezone="UTC")
    return np.where(np.isnan(seconds), "", stamps)


def _plain_name(name: str) -> str:
    return folded(name.replace("_", " "))


def _from_numbers(values: pd.Series) -> tuple[np.ndarray, bool]:
    for digits, layout in ((8, "%Y%m%d"), (14, "%Y%m%d%H%M%S")):
        if values.str.fullmatch(rf"20\d{{{digits - 2}}}").all():
            seconds = _seconds(pd.to_datetime(values, format=layout, errors="coerce", utc=True))
            if not np.isnan(seconds).any():
                return seconds, True
    rounded = values[values.str.fullmatch(r"\d(?:[.,]\d{1,5})?[eE]\+(?:09|1\d)")]
    if len(rounded):
        raise InputError(
            f"{values.name} {rounded.iloc[0]!r} is a time that a spreadsheet has rounded; use the file as it was"
            " exported, or remove the column"
        )
    numbers = to_numbers(values)
    if (numbers > 1e8).all() and (unix_seconds(numbers) < 2**32).all():
        return unix_seconds(numbers), True
    like_days = (numbers % 1).any() or folded(str(values.name)) in ("date", "week")
    if like_days and ((numbers >= _SPREADSHEET_DAYS[0]) & (numbers < _SPREADSHEET_DAYS[1])).all():
        return np.round((numbers - _SPREADSHEET_DAY_OF_1970) * DAY_SECONDS, 3), True
    return numbers, False


def _from_clocks(values: pd.Series) -> np.ndarray:
    parts = values.str.extract(_CLOCK)
    hours, minutes, seconds = (parts[position].astype(float).fillna(0).to_numpy() for position in range(3))
    half = parts[3].fillna("").str.lower().to_numpy()
    hours = np.select([half == "a", half == "p"], [hours % 12, hours % 12 + 12], hours)
    return 3600 * hours + 60 * minutes + seconds


def _from_dates(values: pd.Series, date_order: str | None) -> np.ndarray:
    values = _with_year_first(values, date_order)
    # Without a year, the parser would take "May" or "3" for a date in the present one.
    values = values.where(values.str.contains(r"\d{4}\D|\D\d{4}|\d-[A-Za-z]{3}-\d\d"), "")
    seconds = np.full(len(values), np.nan)
    for layout in _LAYOUTS:
        unread = np.isnan(seconds) & (values != "").to_numpy(bool)
        with warnings.catch_warnings(action="ignore"):
            seconds[unread] = _seconds(pd.to_datetime(values[unread], format=layout, errors="coerce", utc=True))
    return seconds


def _with_year_first(values: pd.Series, date_order: str | None) -> pd.Series:
    """Rewrite dates such as 31/01/2026, taking the order of day and month from the whole column."""
    year_last = values.str.match(_YEAR_LAST)
    if not year_last.any():
        return values
    parts = values[year_last].str.extract(f"^{_YEAR_LAST}(.*)")
    first, mark, second, year, clock = (parts[position] for position in range(5))
    if date_order is None:
        can_be_month_first = (first.astype(int) <= 12).all() and not (mark == ".").any()
        can_be_day_first = (second.astype(int) <= 12).all()
        either_will_do = (first.astype(int) == second.astype(int)).all() or (first + mark + second).nunique() == 1
        if can_be_month_first == can_be_day_first and not either_will_do:
            raise InputError(
                f"the dates in {values.name}, such as {values[year_last].iloc[0][:40]!r}, do not show whether the day"
                " or the month comes first; pass --date-order day-first or --date-order month-first"
            )
        date_order = "month-first" if can_be_month_first else "day-first"
    month, day = (first, second) if date_order == "month-first" else (second, first)
    year = year.where(year.str.len() == 4, "20" + year)
    rewritten = year + "-" + month.str.zfill(2) + "-" + day.str.zfill(2) + clock
    return values.mask(year_last, rewritten.where(month.astype(int) <= 12, ""))


def _seconds(stamps: pd.Series) -> np.ndarray:
    return (stamps - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy(float, copy=True)
