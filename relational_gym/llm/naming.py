"""How a model is named, in code and on the command line: NAME runs here, and NAME@URL on a server."""

import argparse
import os
import re
from collections.abc import Iterable

from relational_gym.errors import InputError
from relational_gym.llm.cache import Cache, default_cache_path
from relational_gym.llm.interface import Backend

MODEL_HELP = "a Hugging Face name or folder to run here, or NAME@URL for an OpenAI-compatible server"


def backend(
    model: str | Backend, *, key: str | None = None, concurrency: int = 4, timeout: float = 120, retries: int = 4
) -> Backend:
    """The options are a server's. A back end is returned as it is."""
    if not isinstance(model, str):
        if not hasattr(model, "answer"):
            raise InputError(f"a language model is {MODEL_HELP}, not {model!r:.60}")
        return model
    name, address = split_address(model)
    if address:
        from relational_gym.llm.server import ServerBackend

        return ServerBackend(name, address, key=key, concurrency=concurrency, timeout=timeout, retries=retries)
    from relational_gym.llm.local import LocalBackend

    return LocalBackend(name)


def split_address(text: str) -> tuple[str, str]:
    """NAME and URL, or "" where there is no URL."""
    name, *address = re.split(r"@(?=\w+://)", text, maxsplit=1)
    if not name or "://" in name:
        raise InputError("name a model on a server as NAME@URL, as in my-model@http://localhost:8080/v1")
    return name, "".join(address).rstrip("/")


def add_backend_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("language models")
    group.add_argument("--prompts", metavar="FILE", help="your edited copy of what `relational-text prompts` writes")
    group.add_argument("--cache", metavar="FILE", help="finished answers (default: ~/.cache/relational-gym/)")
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
    options = {name: getattr(args, name) for name in ("concurrency", "timeout", "retries")}
    return {model: backend(model, key=keys.get(address), **options) for model, address in addresses.items()}


def cache_from(args: argparse.Namespace) -> Cache:
    return Cache(args.cache or default_cache_path())
