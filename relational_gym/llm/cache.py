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


def default_cache_path() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "relational-gym", "answers.sqlite")


def cache_key(identity: str, request: Request) -> bytes:
    return hashlib.sha256(json.dumps([identity, vars(request)]).encode()).digest()


class Cache:
    """An SQLite file that several jobs may share. With no path it lives in memory."""

    def __init__(self, path: PathLike | None = None) -> None:
        self.path = path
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
                    text, scores, problem = json.loads(row[0])
                    found[key] = Answer(text, scores and tuple(scores), problem)
        return found

    def put(self, answers: Mapping[bytes, Answer]) -> None:
        """All or none, so that a resumed job forms the batches that the first would have."""
        rows = [
            (key, json.dumps([each.text, each.scores, each.problem])) for key, each in answers.items() if each.final
        ]
        with self._errors(), self._db:
            self._db.executemany("INSERT OR REPLACE INTO answers VALUES (?, ?)", rows)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise OSError(f"cannot use the cache {self.path}: {error}") from None
        except sqlite3.DatabaseError as error:
            raise InputError(f"{self.path} is damaged or is not a cache ({error}); name another file") from None
