"""Tables, figures and a page, made from result files alone."""

from typing import TYPE_CHECKING

from relational_gym._support.lazy import lazy_exports

if TYPE_CHECKING:
    from relational_gym.report.writer import write_report

__all__ = ["write_report"]
__getattr__ = lazy_exports(__name__, {"write_report": "writer"})  # Matplotlib loads only when a report is made
