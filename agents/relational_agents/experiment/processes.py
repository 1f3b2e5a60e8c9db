"""What each of a command's processes does about threads, and about its parent's death."""

import os
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from filelock import FileLock
from threadpoolctl import threadpool_limits

_PARENT = "RELATIONAL_GYM_PARENT"  # the command's process id and the lock that it holds, passed on to its workers


def limit_threads(threads: int) -> None:
    """For the libraries already loaded, and for torch if it loads later."""
    os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = str(threads)
    threadpool_limits(threads)
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(threads)


@contextmanager
def as_parent() -> Iterator[None]:
    """Hold a lock, which the system frees however this process ends. That is how workers learn of it."""
    temporary = tempfile.TemporaryDirectory(prefix="relational-gym-", ignore_cleanup_errors=True)
    with temporary as folder, FileLock(Path(folder, "alive")) as lock:
        outer, os.environ[_PARENT] = os.environ.get(_PARENT, ""), f"{os.getpid()}:{lock.lock_file}"
        try:
            yield
        finally:
            os.environ[_PARENT] = outer


@cache
def exit_with_parent() -> None:
    """For a worker on the command's own machine, which would otherwise go on writing beside a rerun's workers."""
    parent, _, lock_file = os.environ.get(_PARENT, "").partition(":")
    if not parent or int(parent) == os.getpid():
        return

    def watch() -> None:
        lock = FileLock(lock_file)
        while Path(lock_file).exists() and not lock.is_locked:
            time.sleep(0.2)
            with suppress(OSError):  # which includes finding it still held
                lock.acquire(timeout=0)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
