"""A run's folder. Nothing in it changes until the run is accepted, and only one job at a time may use it."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from relational_gym._support.storage import write_text
from relational_gym.errors import InputError
from relational_gym.report.runs import FAILURE_FILE, write_failure

_LOCK_FILE = ".lock"
_NOT_WORK = (FAILURE_FILE, _LOCK_FILE, ".hydra", "evaluate.log", "train.log", "wandb")
_LOG_FORMAT = "[%(asctime)s][%(name)s][%(levelname)s] - %(message)s"


class RunFolder:
    """Used in three steps: inside `in_use`, `claim` it, and `begin` once nothing more can refuse the run.

    `records` are the names and texts of the files that say how the run was configured, and `log_name` names its log.
    """

    def __init__(self, path: Path, records: Mapping[str, str] | None = None, log_name: str | None = None) -> None:
        self.path, self._records, self._log_name = path, records or {}, log_name
        self._held = ExitStack()
        self._locked = self._begun = False

    @contextmanager
    def in_use(self, label: str | None = None) -> Iterator[None]:
        """Frees the folder at the end. With a `label`, as for one run among many, a failure is left for the report."""
        with self._held:
            try:
                try:
                    yield
                except SystemExit as stop:  # or the command would end there, perhaps with status 0
                    raise InputError(f"the agent's code called sys.exit({stop.code!r})") from None
            except Exception as error:
                with suppress(OSError, InputError):
                    self._note_failure(label, error)
                raise
            else:
                self.begin()
                (self.path / FAILURE_FILE).unlink(missing_ok=True)
            finally:
                self._locked = self._begun = False

    def claim(self, refuse: Callable[[], object] = lambda: None) -> None:
        """Lock the folder. `refuse` raises if it holds another run's work, and must only read."""
        refuse()  # first, since even the lock would leave a trace
        if self._locked:
            return
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            self._held.enter_context(FileLock(self.path / _LOCK_FILE, timeout=0))
        except Timeout:
            raise InputError(f"another job is using {self.path}; wait for it, or choose another folder") from None
        self._locked = True
        refuse()  # again, since another job may have finished here in between

    def begin(self) -> None:
        """Record the config and open the log. Later calls do nothing."""
        if self._begun:
            return
        self.claim()
        self._begun = True
        for name, text in self._records.items():
            write_text(self.path / name, text)
        if self._log_name:
            handler = logging.FileHandler(self.path / self._log_name, encoding="utf-8")
            handler.setFormatter(logging.Formatter(_LOG_FORMAT))
            logging.root.addHandler(handler)
            self._held.callback(handler.close)
            self._held.callback(logging.root.removeHandler, handler)

    def note_killed(self, label: str) -> None:
        """For a run whose process died before it could say so itself."""
        with suppress(OSError, InputError), self.in_use(label):
            self.begin()
            raise InputError("its process was killed, perhaps for lack of memory")

    def _note_failure(self, label: str | None, error: Exception) -> None:
        if not self._begun and (label is None or self._holds_work()):
            return
        self.begin()
        logging.getLogger(__name__).error("the job failed: %s", error, exc_info=not isinstance(error, InputError))
        if label is not None:
            write_failure(self.path, label, error)

    def _holds_work(self) -> bool:
        return self.path.is_dir() and any(entry.name not in _NOT_WORK for entry in self.path.iterdir())
