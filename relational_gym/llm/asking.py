"""Put requests to a back end, each at most once."""

import threading
from collections.abc import Iterable, Mapping, Sized
from itertools import islice
from typing import Any

from relational_gym._support.commandline import progress_bar
from relational_gym.llm.cache import Cache, cache_key
from relational_gym.llm.interface import Answer, Backend, Request

_CHUNK = 4096  # prompts held in memory at a time


def ask(
    backend: Backend,
    requests: Iterable[Request],
    cache: Cache | None = None,
    description: str = "",
    total: int | None = None,
) -> list[Answer]:
    """One answer for each request, in order. With a `description`, long work shows a progress bar."""
    total = len(requests) if isinstance(requests, Sized) else total
    remaining, cache = iter(requests), cache or Cache()
    answers: list[Answer] = []
    with progress_bar(description, total, disable=not description) as bar:
        while chunk := list(islice(remaining, _CHUNK)):
            answers += _ask_chunk(backend, chunk, cache, bar)
    return answers


def _ask_chunk(backend: Backend, requests: list[Request], cache: Cache, bar: Any) -> list[Answer]:
    keys = [cache_key(backend.identity, request) for request in requests]
    distinct = dict(zip(keys, requests, strict=True))
    known = cache.get(distinct)
    pending = [key for key in distinct if key not in known]
    bar.update(len(keys) - len(pending))
    lock = threading.Lock()
    unsaved: list[dict[bytes, Answer]] = []

    def deliver(answers: Mapping[int, Answer]) -> None:
        unsaved.append({pending[position]: answer for position, answer in answers.items()})
        # Answers that arrive during one write to the disk share the next.
        with lock:
            finished: dict[bytes, Answer] = {}
            while unsaved:
                finished |= unsaved.pop()
            cache.put(finished)
            known.update(finished)
            bar.update(len(finished))

    if pending:
        backend.answer([distinct[key] for key in pending], deliver)
    return [known[key] for key in keys]
