"""`relational-audit label`. The libraries are imported when it runs, so that `--help` is quick."""

import argparse
from pathlib import Path

from relational_gym._support.storage import write_json
from relational_gym.errors import InputError
from relational_gym.llm.naming import MODEL_HELP, add_backend_arguments, backends_from, job_cache
from relational_gym.text.extra import text_extra
from relational_gym.transcripts.columns import add_column_arguments, columns_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a table or chat export; labels in it are kept as the reference")
    parser.add_argument("--model", required=True, help=MODEL_HELP)
    parser.add_argument("--out", required=True, metavar="TABLE", help="file to write; TABLE.json records the prompts")
    parser.add_argument("--overwrite", action="store_true", help="replace that file if it exists")
    parser.add_argument("--taxonomy", default="ac-vrt", help="ac-vrt (default), or a JSON or TOML file")
    add_backend_arguments(parser)
    add_column_arguments(parser)


@text_extra()
def run(args: argparse.Namespace) -> None:
    from relational_gym.text.labelling import label_messages, summary
    from relational_gym.text.prompts import load_prompts
    from relational_gym.transcripts.messages import write_messages
    from relational_gym.transcripts.table_writers import check_output
    from relational_gym.transcripts.taxonomy import load_taxonomy

    check_output(args.out, [args.file], overwrite=args.overwrite)
    record_path = Path(f"{args.out}.json")
    if record_path.resolve() in (Path(args.file).resolve(), Path(args.taxonomy).resolve()):
        raise InputError(f"{record_path} is an input, and would hold the prompts; write to another file")
    if record_path.exists() and not args.overwrite:
        raise InputError(f"{record_path} exists; write to another file, or pass --overwrite")
    taxonomy, prompts = load_taxonomy(args.taxonomy), load_prompts(args.prompts)
    labeller = backends_from(args, [args.model])[args.model]
    with job_cache(args.cache, Path(f"{args.out}.unfinished")) as cache:
        labelled, record = label_messages(
            args.file, labeller, taxonomy, columns=columns_from(args), prompts=prompts, cache=cache
        )
        print(*summary(record), sep="\n")
        if not (labelled["label"] != "").any():
            raise OSError("no message got a label, so nothing was written")
        write_json(record_path, dict(record))  # first, so that a table never stands without its prompts
        write_messages(labelled, args.out)
        print(f"wrote {args.out} and {record_path}")
        if unanswered := sum(done["unanswered"] for done in record["passes"].values()):
            raise OSError(f"{unanswered:,} requests got no answer; run again with --overwrite to ask for those alone")
