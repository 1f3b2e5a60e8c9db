"""Audit a chatbot's response policy from labelled transcripts: `save(fit("messages.csv"), "audit")`."""

from typing import TYPE_CHECKING

from relational_gym.lazy import lazy_exports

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
__getattr__ = lazy_exports(__name__, _MODULES)  # so that the environment and `--help` need no pandas
