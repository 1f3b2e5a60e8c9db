"""`relational-rerun`: run a results file's evaluation again, and say whether every episode matches."""

import sys
from pathlib import Path

from relational_gym._support.commandline import OneLineParser, one_line_errors


def main() -> None:
    parser = OneLineParser(prog="relational-rerun", description="Check that a result can be reproduced.")
    parser.add_argument("results", type=Path, help="a results.json, or its folder")
    parser.add_argument("--checkpoint", type=Path, help="where the checkpoint is now, if it has moved")
    parser.add_argument("--model", "--task", type=Path, help="where the model or task file is now, if it has moved")
    parser.add_argument("--trust", action="store_true", help="import and run code that is not in the zoo")
    with one_line_errors():
        arguments = parser.parse_args()
        from relational_agents.experiment.rerun import rerun

        if arguments.trust:  # as `python -m` does, so that a project's own `_target_` is found
            sys.path.insert(0, str(Path.cwd()))
        matches, message = rerun(arguments.results, arguments.checkpoint, arguments.model, arguments.trust)
    print(message)
    raise SystemExit(0 if matches else 1)
