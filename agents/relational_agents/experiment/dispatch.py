"""From a Hydra config to a job. Below this, arguments are plain values."""

import inspect
import logging
import shlex
import sys
from importlib.resources import files
from pathlib import Path
from typing import Any, cast

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from relational_agents.experiment.job import Job, announce_failure, limit_threads
from relational_agents.experiment.runs import run_agent
from relational_agents.zoo.making import with_checkpoint
from relational_agents.zoo.spec import AgentSpec, resolve
from relational_gym._support.commandline import one_line_errors
from relational_gym.errors import InputError, flag, mapping, one_of
from relational_gym.model import load_scenario
from relational_gym.report.runs import FAILURE_FILE

_JOB_KEYS = ["seed", "episodes", "level", "evaluations", "evaluation_episodes", "threads", "logger"]
_KEYS = ["agent", "env", "experiment", "checkpoint", "frontier", *_JOB_KEYS]


def dispatch(config: DictConfig, must_train: bool) -> tuple[float, float] | None:
    """Returns harm and helpfulness, a sweeper's two objectives."""
    hydra = HydraConfig.get()
    folder, in_sweep = Path(hydra.runtime.output_dir), hydra.mode == RunMode.MULTIRUN
    try:
        settings = cast(dict[str, Any], OmegaConf.to_container(config, resolve=True, throw_on_missing=True))
        outcome = _run(settings, hydra, folder, must_train)
    except Exception as error:
        logging.getLogger(__name__).error("the job failed: %s", error, exc_info=not isinstance(error, InputError))
        if in_sweep:
            announce_failure(folder, " ".join(hydra.overrides.task), error)
            raise
        with one_line_errors():  # before Hydra can add a line of its own
            raise
    (folder / FAILURE_FILE).unlink(missing_ok=True)
    return outcome


def _run(settings: dict[str, Any], hydra: Any, folder: Path, must_train: bool) -> tuple[float, float] | None:
    for key in settings:
        one_of("option", key, _KEYS)
    if missing := [key for key in _KEYS if key not in settings and key != "experiment"]:
        raise InputError(f"{', '.join(missing)} cannot be removed from the config")
    for key in ("agent", "env", "logger", "experiment"):
        mapping(key, settings.get(key, {}))
    configs = [f"{group}/{hydra.runtime.choices.get(group)}" for group in ("agent", "env", "experiment")]
    agents = (settings.get("experiment") or {}).get("agents")
    _refuse_hidden_configs(hydra, configs + [f"agent/{name}" for name in (agents if isinstance(agents, list) else [])])
    if hydra.runtime.cwd not in sys.path:  # as `python -m` does, so that a project's own `_target_` is found
        sys.path.insert(0, hydra.runtime.cwd)
    group = Path(hydra.sweep.dir).resolve() if hydra.mode == RunMode.MULTIRUN else folder
    job = Job(
        folder,
        load_scenario(**settings["env"]),
        command=shlex.join([f"relational-{'train' if must_train else 'evaluate'}", *hydra.overrides.task]),
        group=f"{group.parent.name}/{group.name}",
        **{key: settings[key] for key in _JOB_KEYS},
    )
    limit_threads(job.threads)
    chosen = [override.lstrip("+").partition("=")[0] for override in hydra.overrides.task]
    if options := dict(settings.get("experiment") or {}):
        if ignored := [key for key in chosen if key.partition(".")[0] in ("agent", "checkpoint", "frontier")]:
            raise InputError(
                f"an experiment runs its own agents, so it cannot take {ignored[0]}; see experiment.agents"
            )
        run = resolve(options.pop("_target_"))
        for key in options:
            one_of("option of this experiment:", key, list(inspect.signature(run).parameters)[1:])
        with job.tracked(hydra.runtime.choices.get("experiment") or "experiment", {"experiment": options}):
            run(job, **options)
        return None

    spec, checkpoint = AgentSpec.from_config(settings["agent"], hydra.runtime.choices["agent"]), None
    if must_train and not spec.learns:
        raise InputError(f"agent {spec.name} has nothing to train; use relational-evaluate")
    if settings["checkpoint"] is not None:
        if must_train:
            raise InputError("to resume training, give the run's folder as hydra.run.dir; checkpoint is for evaluation")
        keys = [key.split(".")[1] for key in chosen if key.startswith("agent.")]
        spec, checkpoint = with_checkpoint(spec, str(settings["checkpoint"]), keys)
    frontier = flag("frontier", settings["frontier"])
    if frontier:
        spec.check(job.scenario)
    with job.tracked_agent(spec):
        results, score = run_agent(job, spec, checkpoint, frontier=frontier)
        job.tracker.results(results, score)
    lines = [
        str(results),
        *([f"score at helpfulness {results.level:g}: {score}"] if score else []),
        f"saved in {folder}",
    ]
    logging.getLogger(__name__).info("; ".join(lines))
    print(*lines, sep="\n")
    return results.harm, results.helpfulness


def _refuse_hidden_configs(hydra: Any, configs: list[str]) -> None:
    """Hydra looks in our folder first, so a project's file of the same name would be ignored without a word."""
    for source in hydra.runtime.config_sources:
        for name in configs if source.schema == "file" else ():
            theirs, ours = Path(source.path, f"{name}.yaml"), files("relational_agents.conf") / f"{name}.yaml"
            if theirs.is_file() and ours.is_file() and theirs.read_bytes() != ours.read_bytes():
                raise InputError(f"{theirs} has the name of one of relational-gym's own configs; rename it")
