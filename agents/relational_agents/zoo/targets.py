"""`_target_`: the dotted path by which a config names code."""

from collections.abc import Iterator
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import get_object, instantiate

from relational_gym.errors import InputError


def resolve(path: str) -> Any:
    """The class or function at a dotted path. A bug inside its module keeps its traceback."""
    try:
        return get_object(path)
    except (ImportError, ValueError) as error:
        cause = error.__cause__ or error
        if cause is error or isinstance(cause, ImportError | AttributeError):
            raise InputError(f"cannot import _target_ {path}: {cause}") from None
        raise cause from None


def built(value: Any) -> Any:
    """An argument that has a `_target_` of its own is built, as in Hydra. Any other is returned as it is."""
    if not isinstance(value, dict) or "_target_" not in value:
        return value
    for path in targets_in(value):
        resolve(path)
    try:
        return instantiate(value, _convert_="all")
    except InstantiationException as error:
        raise error.__cause__ or error from None


def targets_in(config: Any) -> Iterator[str]:
    """Every `_target_` in a config, at any depth."""
    if isinstance(config, dict):
        if "_target_" in config:
            yield str(config["_target_"])
        config = list(config.values())
    if isinstance(config, list):
        for value in config:
            yield from targets_in(value)
