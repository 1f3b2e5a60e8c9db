"""The text layer: cues from messages, replies from strategies, labels for the audit, and models from data.

Everything loads on first use, so that the guard and `--help` need no extra.
"""

from typing import TYPE_CHECKING

from relational_gym._support.lazy import lazy_exports

if TYPE_CHECKING:
    from relational_gym.text.fitting.calibration import calibrate
    from relational_gym.text.fitting.log_model import fit_logs
    from relational_gym.text.labelling import label_messages
    from relational_gym.text.prompts import load_prompts
    from relational_gym.text.reading import CueReader
    from relational_gym.text.wrapper import Messages

__all__ = ["CueReader", "Messages", "calibrate", "fit_logs", "label_messages", "load_prompts"]
_HOMES = {
    "CueReader": "reading",
    "Messages": "wrapper",
    "calibrate": "fitting.calibration",
    "fit_logs": "fitting.log_model",
    "label_messages": "labelling",
    "load_prompts": "prompts",
}
__getattr__ = lazy_exports(__name__, _HOMES)
