"""One line, in place of a traceback, when the `text` extra is not installed."""

from collections.abc import Iterator
from contextlib import contextmanager

from relational_gym.errors import InputError

_LIBRARIES = ("transformers", "openai", "pandas", "scipy", "statsmodels", "sklearn", "openpyxl", "pyarrow")


@contextmanager
def text_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in _LIBRARIES:
            raise
        raise InputError(f'{error.name} is missing; in a clone of relational-gym, run pip install ".[text]"') from None
