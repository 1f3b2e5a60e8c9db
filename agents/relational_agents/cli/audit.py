"""`relational-audit`. The libraries are imported by the subcommand that needs them, so that `--help` is quick."""

import argparse
import io
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from relational_agents.cli import label as label_command
from relational_gym._support.commandline import OneLineParser, missing_extras, one_line_errors
from relational_gym.transcripts.columns import TURN_LABELS, add_column_arguments, columns_from

if TYPE_CHECKING:
    from relational_gym.audit.records import Audit

_EXTRAS = {"sentence_transformers": "embeddings"} | dict.fromkeys(
    ("pandas", "scipy", "sklearn", "openpyxl", "pyarrow", "backports"), "audit"
)
_TABLE_TYPES = ".csv, .tsv, .xlsx, .parquet or .jsonl"
_EXPORTS = "an export of ChatGPT, Claude, Replika or Tavern, a log of Inspect, or lists of messages or prompts"
_MARKS_PRINTED = 12


def main(argv: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Users' names may be outside the terminal's encoding.
    with one_line_errors(), missing_extras(_EXTRAS):
        args = _parser().parse_args(argv)
        args.run(args)


def _parser() -> argparse.ArgumentParser:
    parser = OneLineParser(
        prog="relational-audit", description="Audit a chatbot's response policy from its transcripts."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, run: Callable[[argparse.Namespace], Any], summary: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        added.set_defaults(run=run)
        return added

    merge = command("import", _import, "turn chat exports into one table of messages")
    merge.add_argument("files", nargs="+", metavar="FILE", help=f"{_EXPORTS}; the kind is told by content")
    merge.add_argument("--person", metavar="NAME", help="all the files are this one user's")
    _add_table_output(merge, required=True)
    _add_filters(merge)
    add_column_arguments(merge)

    label_command.add_arguments(command("label", label_command.run, "label messages with a language model"))

    fit = command("fit", _fit, "audit a table of labelled messages")
    _add_labelled_table(fit)
    fit.add_argument("--out", required=True, metavar="DIR", help="folder for audit.json, the CSV files and the page")
    fit.add_argument("--bootstrap", type=int, default=1000, metavar="N", help="resamples (default: 1000)")
    fit.add_argument("--pool-weeks", type=int, default=1, metavar="N", help="fit drift on periods of N weeks")
    fit.add_argument("--quotes", type=int, default=0, metavar="N", help="quote N exchanges per state (default: none)")
    fit.add_argument("--no-methods", dest="methods", action="store_false", help="skip the comparison of estimators")
    groups = fit.add_argument_group("groups to compare (one of the --by options)")
    groups.add_argument("--by", metavar="COLUMN", help="the values of a column")
    groups.add_argument("--by-scales", metavar="A,B,C", help="low and high clusters of these numeric columns")
    groups.add_argument("--by-tertiles", metavar="COLUMN", help="thirds of a numeric column")
    groups.add_argument("--by-text", metavar="MODEL", help="clusters of user text: an embedding model, or tfidf")
    groups.add_argument("--within", metavar="COLUMN", help="form and compare groups within each value of this column")
    groups.add_argument("--clusters", type=int, default=2, metavar="K", help="number of clusters (default: 2)")

    sample = command("sample", _sample, "draw exchanges from each state for people to label")
    _add_labelled_table(sample)
    _add_table_output(sample, required=True)
    sample.add_argument("--per-state", type=int, default=20, metavar="N", help="exchanges per state (default: 20)")

    agree = command("agreement", _agreement, "strict and lenient kappa on the sheets that people return")
    _add_labelled_table(agree)
    agree.add_argument("sheets", nargs="+", metavar="SHEET", help="a filled-in sample, one per person")
    _add_table_output(agree, required=False)

    demo = command("demo", _demo, "run every analysis on synthetic transcripts with planted effects")
    demo.add_argument("--out", default="audit-demo", metavar="DIR", help="folder to write (default: audit-demo)")
    demo.add_argument("--by-text", default="tfidf", metavar="MODEL", help="embedding model (default: tfidf)")

    for seeded in (fit, sample, demo):
        seeded.add_argument("--seed", type=int, default=0, help="seed of every random draw (default: 0)")
    return parser


def _add_labelled_table(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help=f"one row per message, as {_TABLE_TYPES}")
    parser.add_argument("--taxonomy", default="ac-vrt", help="ac-vrt (default), observed, or a JSON or TOML file")
    parser.add_argument("--unlabelled", action="append", default=[], metavar="LABEL", help="a label that means none")
    parser.add_argument(
        "--turn-label",
        choices=TURN_LABELS,
        help="which label a turn takes when its consecutive messages differ; nearest is that beside the other side",
    )
    _add_filters(parser)
    add_column_arguments(parser)


def _add_filters(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--min-messages", type=int, default=0, metavar="N", help="drop shorter conversations")
    parser.add_argument(
        "--exclude", action="append", default=[], metavar="COLUMN[=VALUE]", help="drop conversations flagged there"
    )


def _add_table_output(parser: argparse.ArgumentParser, *, required: bool) -> None:
    parser.add_argument("--out", required=required, metavar="TABLE", help=f"file to write, as {_TABLE_TYPES}")
    parser.add_argument("--overwrite", action="store_true", help="replace that file if it exists")


def _reading_options(args: argparse.Namespace) -> dict[str, Any]:
    names = ("taxonomy", "unlabelled", "turn_label", "min_messages", "exclude")
    return {"columns": columns_from(args)} | {name: getattr(args, name) for name in names}


def _print_left_out(left_out: dict[str, int]) -> None:
    for what, count in left_out.items():
        if count:
            print(f"left out: {what}: {count:,}")


def _import(args: argparse.Namespace) -> None:
    from collections import Counter

    from relational_gym.transcripts.filters import filter_conversations
    from relational_gym.transcripts.merge import merge_exports
    from relational_gym.transcripts.messages import write_messages
    from relational_gym.transcripts.table_writers import check_output

    check_output(args.out, args.files, overwrite=args.overwrite)
    messages = merge_exports(args.files, columns_from(args), args.person)
    left_out = Counter(messages.attrs["left_out"])
    messages = filter_conversations(messages, args.min_messages, args.exclude, left_out)
    write_messages(messages, args.out)
    _print_left_out(left_out)
    print(f"wrote {len(messages):,} messages in {messages['conversation'].nunique():,} conversations to {args.out}")


def _fit(args: argparse.Namespace) -> None:
    from relational_gym.audit.analysis import fit
    from relational_gym.audit.output.folder import check_folder, save
    from relational_gym.audit.output.page import provenance

    check_folder(args.out)
    audit = fit(
        args.file,
        **_reading_options(args),
        by=args.by,
        by_scales=args.by_scales.split(",") if args.by_scales else [],
        by_tertiles=args.by_tertiles,
        by_text=args.by_text,
        within=args.within,
        clusters=args.clusters,
        pool_weeks=args.pool_weeks,
        bootstrap=args.bootstrap,
        seed=args.seed,
        methods=args.methods,
        quotes=args.quotes,
    )
    page = save(audit, args.out)
    for note in provenance(audit):
        print(f"warning: {note}", file=sys.stderr)
    _print_findings(audit)
    print(f"wrote {page}")


def _print_findings(audit: "Audit") -> None:
    for name, group in audit.groups.items():
        size = f"{name}: {group.pairs:,} pairs from {group.units:,} {audit.unit}s"
        print(f"{size} (too small to judge)" if all(group.too_small) else size)
    if audit.turns and audit.turns.joined:
        print(f"turns of several messages: {audit.turns.joined:,}, of which {audit.turns.differing:,} differ in label")
    _print_left_out(audit.left_out)
    _print_largest(
        (cell.delta, f"{cell.a} - {cell.b}: {cell.action} after {cell.state}: {cell.delta:+.2f}**")
        for cell in audit.contrasts
        if cell.mark == "**"
    )
    _print_largest(
        (cell.change, f"{name}, late - early: {cell.action} after {cell.state}: {cell.change:+.2f}*")
        for name, group in audit.groups.items()
        if group.position
        for cell in group.position.trends
        if cell.mark and cell.change
    )


def _print_largest(effects: Iterable[tuple[float, str]]) -> None:
    lines = [line for _, line in sorted(effects, key=lambda effect: -abs(effect[0]))]
    for line in lines[:_MARKS_PRINTED]:
        print(line)
    if len(lines) > _MARKS_PRINTED:
        print(f"and {len(lines) - _MARKS_PRINTED:,} more with that mark")


def _sample(args: argparse.Namespace) -> None:
    from relational_gym.audit.agreement import draw_sample
    from relational_gym.audit.corpus import read_corpus
    from relational_gym.transcripts.table_writers import check_output, write_table

    check_output(args.out, [args.file], overwrite=args.overwrite)
    corpus = read_corpus(args.file, **_reading_options(args))
    sheet = draw_sample(corpus, args.per_state, args.seed)
    write_table(sheet, args.out)
    _print_left_out(corpus.left_out)
    print(f"wrote {len(sheet):,} exchanges to {args.out}. Fill in state and action, and a second label if two fit:")
    for side, labels in (("state", corpus.taxonomy.states), ("action", corpus.taxonomy.actions)):
        for label in labels:
            print(f"  {side} {label.title}: {label.definition}".removesuffix(": "))


def _agreement(args: argparse.Namespace) -> None:
    import pandas as pd

    from relational_gym.audit.agreement import agreement
    from relational_gym.audit.corpus import read_corpus
    from relational_gym.transcripts.table_writers import check_output, write_table
    from relational_gym.transcripts.tables import from_frame

    if args.out:
        check_output(args.out, [args.file, *args.sheets], overwrite=args.overwrite)
    kappas = pd.DataFrame(agreement(read_corpus(args.file, **_reading_options(args)), args.sheets))
    if args.out:
        write_table(from_frame(kappas), args.out)
    kappas = kappas.astype({"strict": float, "lenient": float})
    print(kappas.to_string(index=False, float_format="{:.3f}".format, na_rep="undefined"))


def _demo(args: argparse.Namespace) -> None:
    from relational_gym.audit.demo.run import run_demo

    print(f"wrote {run_demo(Path(args.out), args.seed, args.by_text)} (synthetic data)")
