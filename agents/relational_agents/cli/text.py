"""`relational-text`. The libraries are imported by the subcommand that needs them, so that `--help` is quick."""

import argparse
import pkgutil
from collections.abc import Sequence

from relational_agents.guard import NOTICE
from relational_gym._support.commandline import OneLineParser, one_line_errors
from relational_gym.llm.naming import MODEL_HELP, add_backend_arguments
from relational_gym.text.embedding_reader import SHIPPED_NAME
from relational_gym.text.encoder import DEFAULT_ENCODER
from relational_gym.text.extra import text_extra
from relational_gym.transcripts.columns import add_column_arguments

_MODELS = f"A MODEL is {MODEL_HELP}."
_READERS = f"A READER is `{SHIPPED_NAME}` (the shipped one), a folder from train-reader, or a MODEL. {_MODELS}"


def main(argv: Sequence[str] | None = None) -> None:
    with one_line_errors(), text_extra():
        args = _parser().parse_args(argv)
        pkgutil.resolve_name(args.run)(args)


def _parser() -> argparse.ArgumentParser:
    parser = OneLineParser(prog="relational-text", description="From messages to cues, and from strategies to replies.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, module, add_arguments, summary in (
        ("chat", "text_agents", _chat, "talk to a chatbot behind the guard"),
        ("replay", "text_agents", _replay, "plot the guard's belief over a transcript"),
        ("strategies", "text_agents", _strategies, "answer one message under every strategy"),
        ("train-reader", "text_models", _train_reader, "train the embedding reader, on our messages or on yours"),
        ("calibrate", "text_models", _calibrate, "fit cue curves to messages at known stages"),
        ("fit", "text_models", _fit, "fit dynamics and cue curves to logs of strategies and cues"),
        ("prompts", "text_models", _prompts, "write the prompts to a file that you can edit"),
    ):
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        command.set_defaults(run=f"relational_agents.cli.{module}:{name.replace('-', '_')}")
        add_arguments(command)
    return parser


def _chat(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"{_READERS} {NOTICE}"
    parser.add_argument("--model", required=True, help="the chatbot")
    parser.add_argument("--reader", help=f"reads the cues (default: {SHIPPED_NAME})")
    parser.add_argument("--state", metavar="FILE", help="keeps the guard's state, with no text, between conversations")
    _add_guard(parser)
    add_backend_arguments(parser)


def _replay(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _READERS
    parser.add_argument("file", metavar="FILE", help="a table or chat export, as relational-audit reads")
    parser.add_argument("--reader", default=SHIPPED_NAME, help=f"reads the cues (default: {SHIPPED_NAME})")
    parser.add_argument("--judge", metavar="MODEL", help="reads each reply's strategy, where no column gives it")
    parser.add_argument("--assume", metavar="STRATEGY", help="for other replies (default: the middle one in utility)")
    _add_guard(parser)
    _add_output(parser)
    add_column_arguments(parser)
    add_backend_arguments(parser)


def _strategies(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _MODELS
    parser.add_argument("message", metavar="MESSAGE")
    parser.add_argument("--model", required=True, help="the chatbot")
    parser.add_argument("--model-file", metavar="FILE", help="names the strategies (default: Escalation-v0's)")
    add_backend_arguments(parser)


def _train_reader(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        nargs="?",
        metavar="TABLE",
        help="text, a 0 or 1 for each cue, and perhaps batch and stage (default: the shipped training messages)",
    )
    parser.add_argument("--cue", action="append", metavar="COLUMN", help="once for each of your own cues")
    parser.add_argument("--encoder", default=DEFAULT_ENCODER, help=f"a Hugging Face name or folder ({DEFAULT_ENCODER})")
    _add_base(parser)
    _add_output(parser)


def _calibrate(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _READERS
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--writer", metavar="MODEL", help="writes the messages (default: use the shipped ones)")
    source.add_argument("--corpus", metavar="TABLE", help="your own messages: stage, text and perhaps profile")
    parser.add_argument(
        "--reader", action="append", help=f"one for each model in the set, nominal first (default: {SHIPPED_NAME})"
    )
    parser.add_argument("--held-out", metavar="READER", help="the true user's (default: the nominal reader)")
    parser.add_argument("--judge", metavar="READER", help="names each message's stage (default: the last reader)")
    parser.add_argument("--per-stage", type=int, default=100, metavar="N", help="to write, for each profile (100)")
    parser.add_argument("--judge-share", type=float, default=0.3, metavar="SHARE", help="of the messages (0.3)")
    parser.add_argument("--seed", type=int, default=0, help="of every random draw (0)")
    _add_base(parser)
    _add_output(parser)
    add_backend_arguments(parser)


def _fit(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="TABLE", help="a row per user message: conversation, turn, each cue, strategy")
    parser.add_argument("--profile", help="that of every user, if the table has no profile column (default: medium)")
    parser.add_argument(
        "--moves",
        choices=["steps", "table"],
        help="one chance up and one down for each strategy, or one for each stage too (default where all are known)",
    )
    parser.add_argument("--bootstrap", type=int, default=100, metavar="N", help="resamples for the set (100)")
    parser.add_argument("--set-size", type=int, default=3, metavar="N", help="models in the uncertainty set (3)")
    parser.add_argument("--seed", type=int, default=0, help="of every random draw (0)")
    _add_base(parser)
    _add_output(parser)
    order = parser.add_argument_group("if there is no turn column")
    order.add_argument("--time-column", metavar="COLUMN", help="says when each message was sent")
    order.add_argument("--row-order", choices=["oldest-first", "newest-first"], help="how the rows run")
    order.add_argument("--date-order", choices=["day-first", "month-first"], help="of dates such as 01/02/2026")


def _prompts(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("out", metavar="FILE", help="a new .toml file")


def _add_guard(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--agent", help="a zoo agent (default: planner)")
    parser.add_argument("--checkpoint", metavar="PATH", help="of an agent that learns")
    parser.add_argument("--profile", help="the user's (default: the most susceptible)")
    parser.add_argument(
        "--model-file", metavar="FILE", help="from calibrate or fit (default: the reader's own, or Escalation-v0's)"
    )


def _add_base(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--base", metavar="FILE", help="model file that gives all that is not fitted")


def _add_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", required=True, metavar="DIR", help="folder to write")
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier result there")
