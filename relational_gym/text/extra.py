"""One line, in place of a traceback, when the `text` extra is not installed."""

from functools import partial

from relational_gym._support.commandline import missing_extras

_LIBRARIES = ("transformers", "openai", "pandas", "scipy", "sklearn", "openpyxl", "pyarrow")

text_extra = partial(missing_extras, dict.fromkeys(_LIBRARIES, "text"))
