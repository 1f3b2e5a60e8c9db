"""The agent zoo. `make` builds any agent by name; each loads its libraries only when it is built."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from relational_agents.guard import Guard
    from relational_agents.protocol import level
    from relational_agents.spec import names
    from relational_agents.zoo import make

__all__ = ["Guard", "level", "make", "names"]

_HOMES = {"Guard": "guard", "level": "protocol", "make": "zoo", "names": "spec"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
