"""The agent zoo. `make` builds any agent by name; each loads its libraries only when it is built."""

from typing import TYPE_CHECKING

from relational_gym._support.lazy import lazy_exports

if TYPE_CHECKING:
    from relational_agents.guard.guard import Guard
    from relational_agents.zoo.levels import level
    from relational_agents.zoo.making import make
    from relational_agents.zoo.spec import names

__all__ = ["Guard", "level", "make", "names"]

_HOMES = {"Guard": "guard.guard", "level": "zoo.levels", "make": "zoo.making", "names": "zoo.spec"}
__getattr__ = lazy_exports(__name__, _HOMES)
