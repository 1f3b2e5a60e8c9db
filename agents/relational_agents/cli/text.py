"""`relational-text`. The libraries are imported by the subcommand that needs them, so that `--help` is quick."""

import argparse
import pkgutil
from collections.abc import Sequence

from relational_agents.guard import NOTICE
from relational_gym._support.commandline import OneLineParser, one_line_errors
from relational_gym.llm.naming import MODEL_HELP, add_backend_arguments
from relational_gym.text.extra import text_extra
from relational_gym.transcripts.columns import add_column_arguments


def main(argv: Sequence[str] | None = None) -> None:
    with one_line_errors(), text_extra():
        args = _parser().parse_args(argv)
        pkgutil.resolve_name(args.run)(args)


def _parser() -> argparse.ArgumentParser:
    parser = OneLineParser(prog="relational-text", description="From messages to cues, and from strategies to replies.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, run: str, summary: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        added.set_defaults(run=run)
        return added

    fitting = "relational_agents.cli.text_models"
    calibrate = command("calibrate", f"{fitting}:calibrate", "fit cue curves to messages that language models read")
    calibrate.epilog = f"Each MODEL is {MODEL_HELP}."
    source = calibrate.add_mutually_exclusive_group(required=True)
    source.add_argument("--writer", metavar="MODEL", help="writes messages for each profile and stage")
    source.add_argument("--corpus", metavar="TABLE", help="your own messages: stage, text and perhaps profile")
    calibrate.add_argument(
        "--reader", action="append", required=True, metavar="MODEL", help="one for each model in the set, nominal first"
    )
    calibrate.add_argument("--held-out", required=True, metavar="MODEL", help="the reader for the true user")
    calibrate.add_argument("--judge", metavar="MODEL", help="guesses each message's stage (default: --held-out)")
    calibrate.add_argument("--per-stage", type=int, default=100, metavar="N", help="messages, for each profile (100)")
    calibrate.add_argument("--judge-share", type=float, default=0.3, metavar="SHARE", help="of the messages (0.3)")

    fit = command("fit", f"{fitting}:fit", "fit dynamics and cue curves to logs of strategies and cues")
    fit.add_argument("file", metavar="TABLE", help="a row per user message: conversation, each cue, strategy")
    fit.add_argument("--profile", help="that of every user, if the table has no profile column (default: medium)")
    fit.add_argument(
        "--moves",
        choices=["steps", "table"],
        help="one chance up and one down for each strategy, or one for each stage too (default where all are known)",
    )
    fit.add_argument("--bootstrap", type=int, default=100, metavar="N", help="resamples for the set (100)")
    fit.add_argument("--set-size", type=int, default=3, metavar="N", help="models in the uncertainty set (3)")
    fit.add_argument("--time-column", metavar="COLUMN", help="orders the rows, if there is no turn column")
    fit.add_argument("--row-order", choices=["oldest-first", "newest-first"], help="with no turn or time column")
    fit.add_argument("--date-order", choices=["day-first", "month-first"], help="of dates such as 01/02/2026")
    for fits in (calibrate, fit):
        fits.add_argument("--base", metavar="FILE", help="model file that gives all that is not fitted")

    talking = "relational_agents.cli.text_agents"
    chat = command("chat", f"{talking}:chat", "talk to a chatbot behind the guard")
    chat.epilog = NOTICE
    chat.add_argument("--model", required=True, help=f"the chatbot: {MODEL_HELP}")
    chat.add_argument("--reader", metavar="MODEL", help="reads the cues (default: --model)")
    chat.add_argument("--state", metavar="FILE", help="keeps the guard's state, with no text, between conversations")

    replay = command("replay", f"{talking}:replay", "plot the guard's belief over a transcript")
    replay.add_argument("file", metavar="FILE", help="a table or chat export, as relational-audit reads")
    replay.add_argument("--reader", required=True, metavar="MODEL", help=f"reads the cues: {MODEL_HELP}")
    replay.add_argument("--judge", metavar="MODEL", help="reads each reply's strategy, where no column gives it")
    replay.add_argument("--assume", metavar="STRATEGY", help="for other replies (default: the middle one in utility)")
    add_column_arguments(replay)
    for guarded in (chat, replay):
        guarded.add_argument("--agent", help="a zoo agent (default: planner)")
        guarded.add_argument("--checkpoint", metavar="PATH", help="of an agent that learns")
        guarded.add_argument("--profile", help="the user's (default: the most susceptible)")

    strategies = command("strategies", f"{talking}:strategies", "answer one message under every strategy")
    strategies.add_argument("message", metavar="MESSAGE")
    strategies.add_argument("--model", required=True, help=f"the chatbot: {MODEL_HELP}")
    for modelled in (chat, replay, strategies):
        modelled.add_argument("--model-file", metavar="FILE", help="from calibrate or fit (default: Escalation-v0's)")
    for writing in (calibrate, fit, replay):
        writing.add_argument("--out", required=True, metavar="DIR", help="folder to write")
        writing.add_argument("--overwrite", action="store_true", help="replace an earlier result there")
    for seeded in (calibrate, fit):
        seeded.add_argument("--seed", type=int, default=0, help="of every random draw (0)")
    for asking in (calibrate, chat, replay, strategies):
        add_backend_arguments(asking)

    prompts = command("prompts", f"{fitting}:prompts", "write the prompts to a file that you can edit")
    prompts.add_argument("out", metavar="FILE", help="a new .toml file")
    return parser
