"""Runs an experiment's pieces of work: in this process, on this machine's cores, or through a Hydra launcher."""

import logging
import multiprocessing
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass

from relational_agents.experiment.folder import RunFolder
from relational_agents.experiment.launching import has_launcher, launched
from relational_agents.experiment.processes import as_parent, exit_with_parent, limit_threads
from relational_gym._support.commandline import progress_bar


@dataclass(frozen=True)
class Work:
    folder: RunFolder
    label: str  # says in a failure file what was going on
    do: Callable[[], object]

    def __call__(self) -> None:
        with self.folder.in_use(self.label):
            self.do()


Outcome = tuple[Work, BaseException | None]


def failures(pieces: Sequence[Work], workers: int, threads: int) -> list[Work]:
    """Do the pieces, starting them in order, and return those that failed. One's failure costs no other."""
    if pieces and has_launcher():
        outcomes = _through_launcher(pieces, threads)
    elif min(workers, len(pieces)) > 1:
        outcomes = _on_cores(pieces, workers, threads)
    else:
        outcomes = _here(pieces)
    failed = []
    with as_parent():  # here too, since this job may be on another machine than the command
        for work, error in progress_bar("runs", len(pieces), iterable=outcomes):
            if error is not None:
                logging.getLogger(__name__).error("%s failed", work.folder.path, exc_info=error)
                print(f"{work.folder.path} failed: {error}", file=sys.stderr)
                failed.append(work)
    return failed


def _here(pieces: Sequence[Work]) -> Iterator[Outcome]:
    for work in pieces:
        try:
            work()
        except Exception as error:
            yield work, error
        else:
            yield work, None


def _through_launcher(pieces: Sequence[Work], threads: int) -> Iterator[Outcome]:
    for work, error in zip(pieces, launched(pieces, threads), strict=True):
        yield work, None if error is None else RuntimeError(error)


def _on_cores(pieces: Sequence[Work], workers: int, threads: int) -> Iterator[Outcome]:
    """Each worker has a pool of its own, since one process's death breaks its whole pool."""
    waiting = list(reversed(pieces))
    idle: list[ProcessPoolExecutor] = []
    running: dict[Future[None], tuple[Work, ProcessPoolExecutor]] = {}
    try:
        while waiting or running:
            while waiting and len(running) < workers:
                work, pool = waiting.pop(), idle.pop() if idle else _new_pool(threads)
                running[pool.submit(work)] = work, pool
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                (work, pool), error = running.pop(future), future.exception()
                if isinstance(error, BrokenProcessPool):
                    pool.shutdown()  # waits until the process has gone, and its lock with it
                    work.folder.note_killed(work.label)
                else:
                    idle.append(pool)
                yield work, error
    finally:
        for pool in idle:
            pool.shutdown()


def _new_pool(threads: int) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start_worker, (threads,))


def _start_worker(threads: int) -> None:
    exit_with_parent()
    limit_threads(threads)
    os.environ["TQDM_DISABLE"] = "1"  # the parent shows the one bar
    logging.root.addHandler(logging.NullHandler())  # and logs the failures
