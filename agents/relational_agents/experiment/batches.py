"""Many runs as one experiment: checked, spread over the cores, then reported."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from hydra import compose
from hydra.core.global_hydra import GlobalHydra
from omegaconf import OmegaConf

from relational_agents.experiment.job import Job
from relational_agents.experiment.runs import Run, perform, refuse, train_in
from relational_agents.experiment.workers import Work, failures
from relational_agents.zoo.spec import AgentSpec, names, zoo_spec
from relational_gym.errors import InputError, mapping, one_of, whole_number
from relational_gym.report import write_report
from relational_gym.report.runs import FAILURE_FILE


def specs(agents: Sequence[str], options: dict[str, dict[str, Any]]) -> dict[str, AgentSpec]:
    """By their files' names, our agents or those in the project's own conf/agent/, changed by their `options`."""
    if not isinstance(agents, list) or not agents:
        raise InputError(f"experiment.agents must be a list of names, such as [exact,planner], not {agents!r}")
    for name in mapping("experiment.options", options):
        mapping(f"experiment.options.{name}", options[name])
        one_of("agent in experiment.options:", name, agents)

    def spec(name: str) -> AgentSpec:
        if name in names():
            return zoo_spec(name)
        one_of("agent", name, GlobalHydra.instance().config_loader().get_group_options("agent"))
        config: Any = OmegaConf.to_container(compose("evaluate", [f"agent={name}"]).agent, resolve=True)
        return AgentSpec.from_config(config, name)

    by_file = {name: spec(name).with_options(**options.get(name, {})) for name in map(str, agents)}
    if len({each.name for each in by_file.values()}) < len(by_file):
        raise InputError("two of experiment.agents have the same `name` in their files")
    return by_file


def run_all(job: Job, runs: Sequence[Run], workers: int | None, with_published: bool = False) -> None:
    """A run that fails costs no other: it is listed in the report, and the experiment ends with an error.

    `with_published` lets the report show the published rows beside an agent that is not among them.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    workers = max(cores // job.threads, 1) if workers is None else whole_number("workers", workers, 1, 1024)
    runs = [replace(run, training=None) if run.spec.dial_retrains else run for run in runs]
    for run in {(run.spec.name, run.spec.track, repr(run.spec.settings)): run for run in runs}.values():
        run.spec.check(run.job.world)
    for run in runs:
        refuse(run)
    job.folder.begin()

    shared = {
        run.training.folder.path: Work(run.training.folder, "training", partial(_train, run.training, run.spec))
        for run in runs
        if run.training
    }
    failed = failures(list(shared.values()), workers, job.threads)
    untrained = {work.folder.path for work in failed}
    evaluations = [
        Work(run.job.folder, "evaluating", partial(_perform, run))
        for run in runs
        if not run.training or run.training.folder.path not in untrained
    ]
    unevaluated = failures(evaluations, workers, job.threads)

    if len(unevaluated) < len(evaluations):
        report = write_report(job.folder.path, leaderboard=None if with_published else False)
        for name, (header, rows) in report.tables.items():
            job.tracker.table(name, header, rows)
        print(report.markdown, f"report: {report.page}", sep="\n")
    if failed := failed + unevaluated:
        raise InputError(f"{len(failed)} runs failed; the first is in {failed[0].folder.path / FAILURE_FILE}")


def _perform(run: Run) -> None:
    with run.job.tracked_agent(run.spec):
        results, score = perform(run)
        if run.job.tracker.started:  # only training makes a W&B run of its own
            run.job.tracker.results(results, score)


def _train(job: Job, spec: AgentSpec) -> None:
    with job.tracked_agent(spec):
        train_in(job, spec, job.folder.path)
