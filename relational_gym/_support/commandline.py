"""What every command shows: a bar for long work, and one line for an error that its user can fix."""

import argparse
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NoReturn

from relational_gym.errors import InputError

_BAR_LOCK = threading.RLock()  # tqdm's own is shared between processes, and leaks when a worker is stopped


class Terminated(KeyboardInterrupt):
    """Raised by a command that treats SIGTERM as it does Ctrl-C."""


class OneLineParser(argparse.ArgumentParser):
    """Raises on a bad argument, in place of printing the usage. Parse inside `one_line_errors`."""

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see {self.prog} --help")


@contextmanager
def one_line_errors() -> Iterator[None]:
    """Exit with one line and no traceback on bad input, a file error or Ctrl-C. Bugs keep their traceback."""
    try:
        yield
    except (InputError, OSError) as error:
        print("error:", " ".join(str(error).split()), file=sys.stderr)
        raise SystemExit(2 if isinstance(error, InputError) else 1) from None
    except KeyboardInterrupt as stop:
        raise SystemExit(143 if isinstance(stop, Terminated) else 130) from None


@contextmanager
def missing_extras(extras: Mapping[str, str]) -> Iterator[None]:
    """Name the extra to install when one of its libraries is missing. `extras` gives each library's."""
    try:
        yield
    except ModuleNotFoundError as error:
        if not (extra := extras.get((error.name or "").partition(".")[0])):
            raise
        raise InputError(
            f'{error.name} is missing; in a clone of relational-gym, run pip install ".[{extra}]"'
        ) from None


def progress_bar(description: str, total: int | None, **options: Any) -> Any:
    """Appears after a second of work. In a log file it is redrawn rarely."""
    from tqdm import tqdm

    tqdm.set_lock(_BAR_LOCK)
    interval = 0.2 if sys.stderr.isatty() else 10
    scaled = (total or 0) > 9999
    return tqdm(desc=description, total=total, delay=1, mininterval=interval, unit_scale=scaled, leave=False, **options)
