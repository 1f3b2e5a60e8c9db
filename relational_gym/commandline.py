"""How every command ends on an error that its user can fix."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from relational_gym.errors import InputError


@contextmanager
def one_line_errors() -> Iterator[None]:
    """Exit with one line and no traceback on bad input, a file error or Ctrl-C. Bugs keep their traceback."""
    try:
        yield
    except (InputError, OSError) as error:
        print("error:", " ".join(str(error).split()), file=sys.stderr)
        raise SystemExit(2 if isinstance(error, InputError) else 1) from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None
