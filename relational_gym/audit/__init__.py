"""Audit a chatbot's response policy from labelled transcripts: `save(fit("messages.csv"), "audit")`."""

from typing import TYPE_CHECKING

from relational_gym._support.lazy import lazy_exports

if TYPE_CHECKING:
    from relational_gym.audit.analysis import fit
    from relational_gym.audit.output.folder import save
    from relational_gym.audit.records import Audit
    from relational_gym.audit.stored import load
    from relational_gym.transcripts.columns import Columns
    from relational_gym.transcripts.messages import read_messages, write_messages
    from relational_gym.transcripts.taxonomy import load_taxonomy

__all__ = ["Audit", "Columns", "fit", "load", "load_taxonomy", "read_messages", "save", "write_messages"]
_HOMES = {
    "Audit": "records",
    "Columns": ".transcripts.columns",
    "fit": "analysis",
    "load": "stored",
    "load_taxonomy": ".transcripts.taxonomy",
    "read_messages": ".transcripts.messages",
    "save": "output.folder",
    "write_messages": ".transcripts.messages",
}
__getattr__ = lazy_exports(__name__, _HOMES)  # so that the environment and `--help` need no pandas
