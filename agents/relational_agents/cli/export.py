"""`relational-export`: episodes as a Minari dataset or a picture, or the model as a PRISM POMDP."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from relational_gym._support.commandline import OneLineParser, one_line_errors, progress_bar
from relational_gym._support.storage import write_text
from relational_gym.agent import Agent
from relational_gym.errors import InputError
from relational_gym.evaluation.evaluate import load_problem
from relational_gym.model import Scenario
from relational_gym.tasks import Task
from relational_gym.tasks.rules import LOGGED_USERS


def main(arguments: Sequence[str] | None = None) -> None:
    with one_line_errors():
        options = _parser().parse_args(arguments)
        options.export(options)


def _parser() -> argparse.ArgumentParser:
    shared = OneLineParser(add_help=False)
    shared.add_argument("--scenario", "--task", default="paper", help="a scenario, a task or its file; default: paper")
    shared.add_argument("--profile", default="null", help="one profile's name, or [susceptibility, recovery]")
    shared.add_argument("--turns", type=int, help="default: the scenario's, or 60 in a picture")
    shared.add_argument("--model", help="a model file; default: the shipped model")
    parser = OneLineParser("relational-export", description="Export episodes or the model for other tools.")
    commands = parser.add_subparsers(required=True, dest="format")

    with_agent = OneLineParser(add_help=False, parents=[shared])
    with_agent.add_argument("agent", help="a zoo agent's name")
    with_agent.add_argument("--seed", type=int, default=0, help="default: 0")
    with_agent.add_argument("--checkpoint", help="of an agent that learns; without one it is trained first")
    with_agent.add_argument("--set", action="append", default=[], metavar="OPTION=VALUE", help="an agent's option")

    minari = commands.add_parser("minari", parents=[with_agent], help="an agent's episodes as a local Minari dataset")
    minari.add_argument("dataset", help="the dataset's ID, such as relational/exact-v0")
    minari.add_argument("--episodes", type=int, default=1000, help="default: 1000")
    minari.set_defaults(export=_minari)

    picture = commands.add_parser("picture", parents=[with_agent], help="one episode of a task, as a figure")
    picture.add_argument("file", type=Path, help="the .png, .pdf or animated .gif file to create")
    picture.set_defaults(export=_picture)

    logs = commands.add_parser("logs", help="the offline track's logs as a local Minari dataset")
    logs.add_argument("task", help="a task's name or file")
    logs.add_argument("dataset", help="the dataset's ID, such as relational/personal-logs-v0")
    logs.add_argument("--seed", type=int, default=0, help="default: 0")
    logs.set_defaults(export=_logs)

    prism = commands.add_parser("prism", parents=[shared], help="the model as a POMDP for PRISM or Storm")
    prism.add_argument("file", type=Path, help="the file to create")
    prism.add_argument(
        "--set-member", type=int, help="export this model of each set (0 is nominal), not the true users"
    )
    prism.set_defaults(export=_prism)
    return parser


def _problem(options: argparse.Namespace) -> Scenario | Task:
    return load_problem(options.scenario, profile=_value(options.profile), turns=options.turns, model=options.model)


def _agent(options: argparse.Namespace, problem: Scenario | Task) -> Agent:
    from relational_agents.zoo.making import make
    from relational_agents.zoo.spec import zoo_spec

    if bad := [entry for entry in options.set if "=" not in entry]:
        raise InputError(f"--set takes OPTION=VALUE, not {bad[0]!r}")
    settings = {key: _value(text) for key, _, text in (entry.partition("=") for entry in options.set)}
    zoo_spec(options.agent).with_options(**settings)  # refuses a key that `make` would take for one of its own
    return make(options.agent, problem, checkpoint=options.checkpoint, seed=options.seed, **settings)


def _check_new(path: Path) -> None:
    if path.exists():
        raise InputError(f"{path} already exists; choose another name")


def _picture(options: argparse.Namespace) -> None:
    from relational_gym.exports.picture import save_picture
    from relational_gym.exports.story import record_story

    _check_new(options.file)
    problem = load_problem(options.scenario, profile=_value(options.profile), model=options.model)
    turns = 60 if options.turns is None else options.turns
    save_picture(record_story(_agent(options, problem), problem, turns, options.seed), options.file)
    print(f"wrote {options.file}")


def _minari(options: argparse.Namespace) -> None:
    from relational_gym.exports.minari import new_dataset_path, to_minari

    scenario, path = _problem(options), new_dataset_path(options.dataset)  # before any training
    agent = _agent(options, scenario)
    with progress_bar("storing episodes", options.episodes) as bar:
        dataset = to_minari(agent, options.dataset, scenario, options.episodes, options.seed, progress=bar.update)
    print(f"wrote {dataset.total_episodes:,} episodes to {path}")


def _logs(options: argparse.Namespace) -> None:
    from relational_gym.exports.minari import logs_to_minari, new_dataset_path

    path = new_dataset_path(options.dataset)
    with progress_bar("storing episodes", LOGGED_USERS) as bar:
        dataset = logs_to_minari(options.task, options.dataset, options.seed, progress=bar.update)
    print(f"wrote {dataset.total_episodes:,} episodes to {path}")


def _prism(options: argparse.Namespace) -> None:
    from relational_gym.exports.prism import to_prism

    scenario = _problem(options)
    if isinstance(scenario, Task):
        raise InputError("the PRISM export is for Escalation-v0's scenarios; a task's tables are in Task.to_dict()")
    _check_new(options.file)
    write_text(options.file, to_prism(scenario, set_member=options.set_member))
    print(f"wrote {options.file}")


def _value(text: str) -> Any:
    try:
        return int(text) if text.isdecimal() else float(text)  # YAML would read 1e-3 as text
    except ValueError:
        pass
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError:
        raise InputError(f"cannot read {text!r} as a number, a name or a list") from None


if __name__ == "__main__":
    main()
