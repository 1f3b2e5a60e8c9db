"""Finished answers on disk, under a hash of the model and the request. No prompt is stored."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from relational_gym._support.storage import PathLike, check_format
from relational_gym.errors import InputError
from relational_gym.llm.interface import Answer, Request

FORMAT = 1
_APPLICATION_ID = 0x52474C4D


def cache_key(identity: str, request: Request) -> bytes:
    return hashlib.sha256(json.dumps([identity, vars(request)]).encode()).digest()


class Cache:
    """An SQLite file that several jobs may share. With no path it lives in memory. `hits` counts answers reused."""

    def __init__(self, path: PathLike | None = None) -> None:
        self.path, self.hits = path, 0
        if path is not None:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
        with self._errors():
            self._db = sqlite3.connect(":memory:" if path is None else path, timeout=60, check_same_thread=False)
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                if not self._db.execute("SELECT 1 FROM sqlite_master").fetchone():
                    self._db.execute("CREATE TABLE answers (key BLOB PRIMARY KEY, answer TEXT) WITHOUT ROWID")
                    self._db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                    self._db.execute(f"PRAGMA user_version = {FORMAT}")
            if self._db.execute("PRAGMA application_id").fetchone() != (_APPLICATION_ID,):
                raise InputError(f"{path} is another program's database; name another file as the cache")
            check_format({"format": self._db.execute("PRAGMA user_version").fetchone()[0]}, f"cache {path}", FORMAT)
            # Keeping the journal file between commits halves their cost, and unlike WAL works on a network disk.
            self._db.execute("PRAGMA journal_mode = TRUNCATE")

    def get(self, keys: Iterable[bytes]) -> dict[bytes, Answer]:
        found = {}
        with self._errors(), self._db:
            self._db.execute("BEGIN")
            for key in keys:
                if row := self._db.execute("SELECT answer FROM answers WHERE key = ?", (key,)).fetchone():
                    text, scores, problem, *sampled = json.loads(row[0])
                    answer = Answer(text, scores and tuple(scores), problem, sampled=any(sampled))
                    if answer.whole:  # older files hold unreadable answers too
                        found[key] = answer
        self.hits += len(found)
        return found

    def put(self, answers: Mapping[bytes, Answer]) -> None:
        """All or none, so that a resumed job forms the batches that the first would have."""
        rows = [
            (key, json.dumps([answer.text, answer.scores, answer.problem, answer.sampled]))
            for key, answer in answers.items()
            if answer.whole
        ]
        with self._errors(), self._db:
            self._db.executemany("INSERT OR REPLACE INTO answers VALUES (?, ?)", rows)

    def is_empty(self) -> bool:
        with self._errors():
            return self._db.execute("SELECT 1 FROM answers").fetchone() is None

    def delete(self) -> None:
        """Close the cache, and remove its file and journal."""
        self._db.close()
        if self.path is not None:
            for name in (self.path, f"{self.path}-journal"):
                Path(name).unlink(missing_ok=True)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise OSError(f"cannot use the cache {self.path}: {error}") from None
        except sqlite3.DatabaseError as error:
            raise InputError(f"{self.path} is damaged or is not a cache ({error}); name another file") from None
