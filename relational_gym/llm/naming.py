"""How a model is named, in code and on the command line: NAME runs here, and NAME@URL on a server."""

import argparse
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from relational_gym.errors import InputError, whole_number
from relational_gym.llm.cache import Cache
from relational_gym.llm.interface import Backend

MODEL_HELP = "a Hugging Face name or folder to run here, or NAME@URL for an OpenAI-compatible server"


def backend(
    model: str | Backend,
    *,
    key: str | None = None,
    concurrency: int = 4,
    timeout: float = 120,
    retries: int = 4,
    max_tokens: int | None = None,
    fields: Mapping[str, Any] | None = None,
) -> Backend:
    """The back end for a model's name. A back end is returned as it is.

    `max_tokens` limits every answer. The other options are a server's; `fields` are added to each request's body.
    """
    if not isinstance(model, str):
        if not hasattr(model, "answer"):
            raise InputError(f"a language model is {MODEL_HELP}, not {model!r:.60}")
        return model
    if max_tokens is not None:
        max_tokens = whole_number("max_tokens", max_tokens, 1, 1_000_000)
    name, address = split_address(model)
    if address:
        from relational_gym.llm.server import ServerBackend

        return ServerBackend(
            name,
            address,
            key=key,
            concurrency=concurrency,
            timeout=timeout,
            retries=retries,
            max_tokens=max_tokens,
            fields=fields,
        )
    from relational_gym.llm.local import LocalBackend

    return LocalBackend(name, max_tokens=max_tokens)


def split_address(text: str) -> tuple[str, str]:
    """NAME and URL, or "" where there is no URL."""
    name, *address = re.split(r"@(?=\w+://)", text, maxsplit=1)
    if not name or "://" in name:
        raise InputError("name a model on a server as NAME@URL, as in my-model@http://localhost:8080/v1")
    return name, "".join(address).rstrip("/")


def add_backend_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("language models")
    group.add_argument("--prompts", metavar="FILE", help="your edited copy of what `relational-text prompts` writes")
    group.add_argument("--cache", metavar="FILE", help="keep answers here, and reuse them in later jobs")
    group.add_argument("--max-tokens", type=int, metavar="N", help="of each answer, its thinking included")
    group.add_argument(
        "--request-field",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="added to every request to a server, as in reasoning_effort=low; VALUE may be JSON, and null removes one",
    )
    group.add_argument(
        "--key-env",
        action="append",
        default=[],
        metavar="VARIABLE",
        help="environment variable that holds the server's key; VARIABLE@URL if there are several servers",
    )
    group.add_argument("--concurrency", type=int, default=4, metavar="N", help="requests to a server at once (4)")
    group.add_argument("--timeout", type=float, default=120, metavar="SECONDS", help="for a server's answer (120)")
    group.add_argument("--retries", type=int, default=4, metavar="N", help="of a request that a server fails (4)")


def backends_from(args: argparse.Namespace, models: Iterable[str | None]) -> dict[str, Backend]:
    """A back end for each model that is named. A key goes to one server only."""
    addresses = {model: split_address(model)[1] for model in models if model is not None}
    servers = set(addresses.values()) - {""}
    keys = {}
    for variable, address in map(split_address, args.key_env):
        # The name is not echoed, in case it is the key itself.
        if not os.environ.get(variable):
            raise InputError("--key-env takes the name of an environment variable, and that one is not set")
        meant = servers & {address} if address else servers
        if len(meant) != 1:
            raise InputError("--key-env must fit exactly one server; name models as NAME@URL and keys as VARIABLE@URL")
        keys[min(meant)] = os.environ[variable]
    fields = dict(map(_field, args.request_field))
    if fields and not servers:
        raise InputError("--request-field is for a server, and no model is named as NAME@URL")
    return {
        model: backend(
            model,
            key=keys.get(address),
            concurrency=args.concurrency,
            timeout=args.timeout,
            retries=args.retries,
            max_tokens=args.max_tokens,
            fields=fields,
        )
        for model, address in addresses.items()
    }


@contextmanager
def job_cache(lasting: str | None, unfinished: Path | None = None) -> Iterator[Cache]:
    """The cache of one command, which reports its hits.

    Unless the user named a `lasting` file, answers wait in `unfinished` only until the block ends without an error.
    So a rerun resumes a job that failed, and asks anew after one that finished, when the model may be another.
    """
    new_folder = unfinished is not None and not unfinished.parent.exists()
    cache = Cache(lasting or unfinished)
    finished = False
    try:
        yield cache
        finished = True
    finally:
        if lasting:
            print(f"{cache.hits:,} answers came from the cache {lasting}")
        elif unfinished is not None:
            if cache.hits:
                print(f"{cache.hits:,} answers came from the unfinished job in {unfinished}")
            if finished or cache.is_empty():
                cache.delete()
            if new_folder:
                with suppress(OSError):  # it holds results
                    unfinished.parent.rmdir()


def _field(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not name or not equals:
        raise InputError("--request-field takes NAME=VALUE, as in reasoning_effort=low")
    try:
        return name, json.loads(value)
    except ValueError:
        if value.startswith(("{", "[")):
            raise InputError(f"the value of the request field {name} is not valid JSON") from None
        return name, value
