"""The subcommands of `relational-text` that need no agent."""

import argparse
from collections.abc import Iterable
from pathlib import Path

from relational_gym._support.storage import write_json, write_text
from relational_gym.errors import InputError
from relational_gym.llm.naming import backends_from, job_cache
from relational_gym.model import load_model
from relational_gym.text.embedding_reader import MODEL_FILE, PROBES_FILE, SHIPPED_NAME, embedding_reader_named
from relational_gym.text.prompts import SHIPPED, load_prompts

UNFINISHED = "answers.unfinished"  # in a job's folder, until the job has finished


def output_paths(args: argparse.Namespace, names: Iterable[str], inputs: Iterable[str | None]) -> list[Path]:
    """Refuse, before any work is done, a folder in which something would be lost."""
    paths = [Path(args.out, name) for name in names]
    for path in filter(Path.exists, paths):
        if any(source and Path(source).exists() and path.samefile(source) for source in inputs):
            raise InputError(f"{path} is an input; write to another folder")
        if not args.overwrite:
            raise InputError(f"{path} exists; write to another folder, or pass --overwrite")
    if any(folder.is_file() for folder in paths[-1].parents):
        raise InputError(f"{args.out} is not a folder")
    return paths


def language_models(readers: Iterable[str | None]) -> list[str]:
    """Those of the readers' names that are not an embedding reader's."""
    return [name for name in readers if name is not None and embedding_reader_named(name) is None]


def calibrate(args: argparse.Namespace) -> None:
    from relational_gym.text.fitting import calibration, checks
    from relational_gym.transcripts.messages import write_messages

    names = ["calibration-corpus.csv", "calibration.json", "model.json"]
    corpus_path, report_path, model_path = output_paths(args, names, [args.corpus, args.base])
    base, edited = load_model(args.base), load_prompts(args.prompts)
    readers = args.reader or [SHIPPED_NAME]
    models = backends_from(args, [args.writer, *language_models([*readers, args.held_out, args.judge])])
    with job_cache(args.cache, Path(args.out, UNFINISHED)) as cache:
        result = calibration.calibrate(
            [models.get(name, name) for name in readers],
            models.get(args.held_out, args.held_out),
            writer=models.get(args.writer),
            corpus=args.corpus,
            judge_model=models.get(args.judge, args.judge),
            per_stage=args.per_stage,
            judge_share=args.judge_share,
            seed=args.seed,
            base=base,
            prompts=edited,
            cache=cache,
        )
        model_path.unlink(missing_ok=True)  # an earlier model must not stand beside this run's checks
        write_messages(result.corpus, corpus_path)
        write_json(report_path, dict(result.report))
        result.model.save(model_path)
    print(f"{result.report['messages']:,} messages")
    if result.report["unwritten"]:
        print(f"left out, since the writer gave no whole message: {result.report['unwritten']:,}")
    for reader, counts in result.report["counts"].items():
        for what, count in counts.items():
            print(f"{reader}: {what}: {count:,}")
    print(*checks.summary(result.report["checks"]), sep="\n")
    print(f"wrote {model_path}")


def fit(args: argparse.Namespace) -> None:
    from relational_gym.text.fitting.log_model import fit_logs
    from relational_gym.text.fitting.log_report import summary
    from relational_gym.transcripts.columns import Columns

    report_path, model_path = output_paths(args, ["fit.json", "model.json"], [args.file, args.base])
    model, report = fit_logs(
        args.file,
        base=args.base,
        profile=args.profile,
        moves=args.moves,
        bootstrap=args.bootstrap,
        set_size=args.set_size,
        seed=args.seed,
        columns=Columns(time=args.time_column, row_order=args.row_order, date_order=args.date_order),
    )
    model_path.unlink(missing_ok=True)
    write_json(report_path, dict(report))
    model.save(model_path)
    print(*summary(report), sep="\n")
    print(f"wrote {model_path}")


def train_reader(args: argparse.Namespace) -> None:
    from relational_gym.text.fitting import reader_training

    output_paths(args, [PROBES_FILE, MODEL_FILE], [args.file, args.base])
    trained = reader_training.train_reader(args.file, cues=args.cue, base=args.base, encoder=args.encoder)
    trained.save(args.out)
    print(*trained.summary(), f"wrote {args.out}; give that folder as --reader", sep="\n")


def prompts(args: argparse.Namespace) -> None:
    if Path(args.out).exists():
        raise InputError(f"{args.out} exists; write to another file")
    write_text(args.out, SHIPPED.read_text(encoding="utf-8"))
    print(f"wrote {args.out}; edit it, and give it as --prompts")
