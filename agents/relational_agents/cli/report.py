"""`relational-report`."""

import argparse
from pathlib import Path

from relational_gym._support.commandline import OneLineParser, one_line_errors


def main() -> None:
    parser = OneLineParser(
        prog="relational-report", description="Make a page, tables and figures from the result files under a folder."
    )
    parser.add_argument("folder", type=Path, help="of a run, a sweep or an experiment, or any folder above several")
    parser.add_argument("--out", type=Path, help="where to write (default: FOLDER/report)")
    parser.add_argument("--agents", type=_names, metavar="A,B", help="show only these agents")
    parser.add_argument(
        "--level", type=float, help="compare Escalation-v0 at this helpfulness (default: the runs' own)"
    )
    parser.add_argument(
        "--leaderboard",
        action=argparse.BooleanOptionalAction,
        help="show the published rows beside the runs (default: if some agent is not among them)",
    )
    with one_line_errors():
        arguments = parser.parse_args()
        from relational_gym.report.writer import write_report

        report = write_report(**vars(arguments))
    print(report.markdown, f"report: {report.page}", sep="\n")


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]
