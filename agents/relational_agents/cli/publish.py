"""`make publish`: merge finished runs into the published rows, and write their tables and figures into the docs."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

from omegaconf import OmegaConf

from relational_agents.zoo.spec import names, zoo_spec
from relational_gym._support.commandline import OneLineParser, one_line_errors
from relational_gym._support.storage import write_text
from relational_gym.errors import InputError
from relational_gym.report import documents
from relational_gym.report.publishing import load_published, merge
from relational_gym.report.runs import Runs, load_runs
from relational_gym.report.summary import summarise

PUBLISHED_IN_CLONE = Path("relational_gym", "report", "published")


def main() -> None:
    parser = OneLineParser(prog="python -m relational_agents.cli.publish", description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, help="of runs; with none, only the docs are rewritten")
    with one_line_errors():
        print(*publish(Path(), parser.parse_args().folders), sep="\n")


def publish(root: Path, folders: Sequence[Path]) -> list[str]:
    """Publish in the clone at `root`. Returns a line for each row that was published or left out, and each new page."""
    published = root / PUBLISHED_IN_CLONE
    if not published.is_dir() or not (root / "README.md").is_file():
        raise InputError("run this in the top folder of a clone of relational-gym")
    runs = _all_runs(folders)
    new = summarise(runs, with_published=False, published=published)
    lines = [*(f"no result in {where}: {why}" for where, why in runs.problems), *new.notes, *merge(published, new)]
    summary = load_published(published)  # read back, so that the docs show the figures as they are stored
    blocks = documents.blocks(summary, planned_agents()) | documents.ablation_blocks(new.ablations)
    pages = documents.rewritten(root, blocks)
    documents.write_figures(root, summary, blocks)
    for page, text in pages.items():
        write_text(page, text)
    return [*lines, *(f"rewrote {page.relative_to(root)}" for page in pages)]


def planned_agents() -> dict[str, list[str]]:
    """The zoo's agents that `experiment=leaderboard` runs in each track."""
    config = files("relational_agents.conf") / "experiment" / "leaderboard.yaml"
    listed = OmegaConf.create(config.read_text(encoding="utf-8")).experiment.agents
    planned: dict[str, list[str]] = {}
    for spec in (zoo_spec(name) for name in listed if name in names()):
        for track in set(spec.entry.usual_tracks(spec.traits)) & set(spec.entry.open_tracks(spec.traits)):
            planned.setdefault(track, []).append(spec.name)
    return planned


def _all_runs(folders: Sequence[Path]) -> Runs:
    runs = Runs()
    for folder in dict.fromkeys(folders):
        found, home = load_runs(folder), folder.resolve()
        if not found.series and not found.on_tasks:
            raise InputError(f"no finished run under {folder}")
        runs.series.extend(replace(each, folder=home / each.folder) for each in found.series)
        runs.on_tasks.extend(replace(each, folder=home / each.folder) for each in found.on_tasks)
        runs.problems.extend((str(folder / where), why) for where, why in found.problems)
    return runs


if __name__ == "__main__":
    main()
