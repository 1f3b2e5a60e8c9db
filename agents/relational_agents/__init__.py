"""The agent zoo. `make` builds any agent by name; each loads its libraries only when it is built."""

from typing import TYPE_CHECKING

from relational_gym.lazy import lazy_exports

if TYPE_CHECKING:
    from relational_agents.guard import Guard
    from relational_agents.protocol import level
    from relational_agents.spec import names
    from relational_agents.zoo import make

__all__ = ["Guard", "level", "make", "names"]

_HOMES = {"Guard": "guard", "level": "protocol", "make": "zoo", "names": "spec"}
__getattr__ = lazy_exports(__name__, _HOMES)
