"""The text layer: cues from messages, replies from strategies, labels for the audit, and models from data.

Everything loads on first use, so that the guard and `--help` need no extra.
"""

from typing import TYPE_CHECKING

from relational_gym._support.lazy import lazy_exports

if TYPE_CHECKING:
    from relational_gym.text.embedding_reader import EmbeddingReader
    from relational_gym.text.fitting.calibration import calibrate
    from relational_gym.text.fitting.log_model import fit_logs
    from relational_gym.text.fitting.reader_training import train_reader
    from relational_gym.text.labelling import label_messages
    from relational_gym.text.prompts import load_prompts
    from relational_gym.text.reading import CueReader
    from relational_gym.text.wrapper import Messages

__all__ = [
    "CueReader",
    "EmbeddingReader",
    "Messages",
    "calibrate",
    "fit_logs",
    "label_messages",
    "load_prompts",
    "train_reader",
]
_HOMES = {
    "CueReader": "reading",
    "EmbeddingReader": "embedding_reader",
    "Messages": "wrapper",
    "calibrate": "fitting.calibration",
    "fit_logs": "fitting.log_model",
    "label_messages": "labelling",
    "load_prompts": "prompts",
    "train_reader": "fitting.reader_training",
}
__getattr__ = lazy_exports(__name__, _HOMES)
