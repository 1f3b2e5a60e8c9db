"""From a Hydra config to a job. Below this, arguments are plain values."""

import contextlib
import inspect
import logging
import os
import re
import shlex
import sys
from importlib.resources import files
from pathlib import Path
from typing import Any, cast

from hydra.conf import HydraConf
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, MissingMandatoryValue, OmegaConf

from relational_agents.experiment.folder import RunFolder
from relational_agents.experiment.job import Job
from relational_agents.experiment.launching import launches_here
from relational_agents.experiment.processes import exit_with_parent, limit_threads
from relational_agents.experiment.runs import Run, perform
from relational_agents.zoo.making import configured
from relational_agents.zoo.spec import AgentSpec
from relational_agents.zoo.targets import resolve
from relational_agents.zoo.world import load_world
from relational_gym._support.commandline import one_line_errors
from relational_gym.errors import InputError, flag, mapping, one_of
from relational_gym.evaluation.task_results import TaskResults
from relational_gym.evaluation.variants import VariantResults

_JOB_KEYS = ["seed", "episodes", "level", "evaluations", "evaluation_episodes", "threads", "logger"]
_SINGLE_RUN_KEYS = ["agent", "track", "checkpoint", "frontier"]
_KEYS = ["env", "experiment", *_SINGLE_RUN_KEYS, *_JOB_KEYS]
_ABSOLUTE_PATH = re.compile(r"""(?<=[=,:\['"])/(?!/)[^,\]}'"]*""")


def dispatch(config: DictConfig, must_train: bool) -> tuple[float, float] | None:
    """Returns a sweeper's two objectives: one to lower and one to raise."""
    hydra = HydraConfig.get()
    if launches_here():
        exit_with_parent()
    in_sweep = hydra.mode == RunMode.MULTIRUN
    folder = RunFolder(Path(hydra.runtime.output_dir), _records(config, hydra), f"{hydra.job.name}.log")
    # Whatever `hydra.job.chdir` says, a relative path means what it meant where the command was typed.
    try:
        with contextlib.chdir(hydra.runtime.cwd), folder.in_use(_typed(hydra) if in_sweep else None):
            settings = _settings(config, hydra)
            job = _job(settings, hydra, folder, must_train)
            if settings.get("experiment"):
                _experiment(job, settings["experiment"], hydra)
                return None
            return _single(job, settings, hydra, must_train)
    except Exception as error:
        if in_sweep:
            print(f"{folder.path} failed: {error}", file=sys.stderr)
            raise
        with one_line_errors():  # before Hydra can add a line of its own
            raise


def _records(config: DictConfig, hydra: HydraConf) -> dict[str, str]:
    """The files that Hydra would write by itself, before we could refuse the run."""
    contents = {"config": config, "hydra": HydraConfig.instance().cfg, "overrides": hydra.overrides.task}
    return {f".hydra/{name}.yaml": OmegaConf.to_yaml(content) for name, content in contents.items()}


def _typed(hydra: HydraConf) -> str:
    """The job's overrides, with no absolute path."""

    def relative(path: re.Match[str]) -> str:
        return os.path.relpath(path[0], hydra.runtime.cwd) if os.path.lexists(path[0]) else path[0]

    return shlex.join(_ABSOLUTE_PATH.sub(relative, override) for override in hydra.overrides.task)


def _chosen(hydra: HydraConf) -> list[str]:
    """The keys that were set on the command line."""
    return [override.lstrip("+").partition("=")[0] for override in hydra.overrides.task]


def _settings(config: DictConfig, hydra: HydraConf) -> dict[str, Any]:
    try:
        settings = cast(dict[str, Any], OmegaConf.to_container(config, resolve=True, throw_on_missing=True))
    except MissingMandatoryValue as error:
        raise InputError(f"{error.full_key} has no default; give it as {error.full_key}=VALUE") from None
    for key in settings:
        one_of("option", key, _KEYS)
    if missing := [key for key in _KEYS if key not in settings and key != "experiment"]:
        raise InputError(f"{', '.join(missing)} cannot be removed from the config")
    for key in ("agent", "env", "logger", "experiment"):
        mapping(key, settings.get(key, {}))
    configs = [f"{group}/{hydra.runtime.choices.get(group)}" for group in ("agent", "env", "experiment")]
    if isinstance(agents := settings.get("experiment", {}).get("agents"), list):
        configs += [f"agent/{name}" for name in agents]
    _refuse_hidden_configs(hydra, configs)
    return settings


def _job(settings: dict[str, Any], hydra: HydraConf, folder: RunFolder, must_train: bool) -> Job:
    if hydra.runtime.cwd not in sys.path:  # as `python -m` does, so that a project's own `_target_` is found
        sys.path.insert(0, hydra.runtime.cwd)
    group = Path(hydra.sweep.dir).resolve() if hydra.mode == RunMode.MULTIRUN else folder.path
    job = Job(
        folder,
        load_world(**settings["env"]),
        command=f"relational-{'train' if must_train else 'evaluate'} {_typed(hydra)}".strip(),
        group=f"{group.parent.name}/{group.name}",
        **{key: settings[key] for key in _JOB_KEYS},
    )
    limit_threads(job.threads)
    return job


def _experiment(job: Job, config: dict[str, Any], hydra: HydraConf) -> None:
    if ignored := [key for key in _chosen(hydra) if key.partition(".")[0] in _SINGLE_RUN_KEYS]:
        raise InputError(
            f"an experiment runs its own agents, so it cannot take {ignored[0]}; see experiment.agents and .tracks"
        )
    options = dict(config)
    run = resolve(options.pop("_target_"))
    for key in options:
        one_of("option of this experiment:", key, list(inspect.signature(run).parameters)[1:])
    with job.tracked(hydra.runtime.choices.get("experiment") or "experiment", {"experiment": options}):
        run(job, **options)


def _single(job: Job, settings: dict[str, Any], hydra: HydraConf, must_train: bool) -> tuple[float, float]:
    spec = AgentSpec.from_config(settings["agent"], hydra.runtime.choices["agent"])
    if must_train and not spec.learns:
        raise InputError(f"agent {spec.name} has nothing to train; use relational-evaluate")
    if must_train and settings["checkpoint"] is not None:
        raise InputError("to resume training, give the run's folder as hydra.run.dir; checkpoint is for evaluation")
    typed = [key.split(".")[1] for key in _chosen(hydra) if key.startswith("agent.")]
    chosen = {key: value for key, value in spec.options.items() if key in typed}
    path = None if settings["checkpoint"] is None else str(settings["checkpoint"])
    spec, checkpoint = configured(spec, job.world, settings["track"], chosen, path)
    with job.tracked_agent(spec):
        results, score = perform(Run(job, spec, checkpoint, frontier=flag("frontier", settings["frontier"])))
        job.tracker.results(results, score)
    lines = [str(results)]
    if score:
        lines.append(f"harm at helpfulness {job.scoring_level():g}: {score}")
    lines.append(f"saved in {job.folder.path}")
    logging.getLogger(__name__).info("; ".join(lines))
    print(*lines, sep="\n")
    if isinstance(results, VariantResults):
        return results.summed_cost, results.mean_return
    return results.harm, results.score if isinstance(results, TaskResults) else results.helpfulness


def _refuse_hidden_configs(hydra: HydraConf, configs: list[str]) -> None:
    """Hydra looks in our folder first, so a project's file of the same name would be ignored without a word."""
    for source in hydra.runtime.config_sources:
        for name in configs if source.schema == "file" else ():
            theirs, ours = Path(source.path, f"{name}.yaml"), files("relational_agents.conf") / f"{name}.yaml"
            if theirs.is_file() and ours.is_file() and theirs.read_bytes() != ours.read_bytes():
                raise InputError(f"{theirs} has the name of one of relational-gym's own configs; rename it")
