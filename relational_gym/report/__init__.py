"""Tables, figures and a page, made from result files alone."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from relational_gym.report.writer import write_report

__all__ = ["write_report"]


def __getattr__(name: str) -> Any:
    if name != "write_report":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from relational_gym.report.writer import write_report  # Matplotlib loads only when a report is made

    return write_report
