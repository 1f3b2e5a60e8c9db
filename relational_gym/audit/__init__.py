"""Audit a chatbot's response policy from labelled transcripts: `save(fit("messages.csv"), "audit")`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from relational_gym.audit.analysis import fit
    from relational_gym.audit.columns import Columns
    from relational_gym.audit.messages import read_messages, write_messages
    from relational_gym.audit.output import save
    from relational_gym.audit.stored import load
    from relational_gym.audit.taxonomy import load_taxonomy

__all__ = ["Columns", "fit", "load", "load_taxonomy", "read_messages", "save", "write_messages"]
_MODULES = dict(
    zip(__all__, ["columns", "analysis", "stored", "taxonomy", "messages", "output", "messages"], strict=True)
)


def __getattr__(name: str) -> Any:
    """Import on first use, so that the environment and `--help` need no pandas."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
