"""Many runs as one experiment: spread over the cores, then reported."""

import logging
import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

from hydra import compose
from hydra.core.global_hydra import GlobalHydra
from omegaconf import OmegaConf

from relational_agents.experiment.job import Job, announce_failure, limit_threads
from relational_agents.experiment.runs import run_agent, train_in
from relational_agents.zoo.making import with_checkpoint
from relational_agents.zoo.spec import AgentSpec, names, zoo_spec
from relational_gym._support.commandline import progress_bar
from relational_gym.errors import InputError, mapping, one_of, whole_number
from relational_gym.report import write_report
from relational_gym.report.runs import FAILURE_FILE


@dataclass(frozen=True)
class Run:
    """An agent's frontier. A learner trains first as `training` says, once however many runs share that."""

    job: Job
    spec: AgentSpec
    training: Job | None = None
    inspect: bool = True
    details: dict[str, Any] | None = None


def specs(agents: Sequence[str], options: dict[str, dict[str, Any]]) -> list[AgentSpec]:
    """The named agents, ours or those in the project's own conf/agent/, changed by their `options`."""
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

    return [spec(name).with_options(**options.get(name, {})) for name in dict.fromkeys(map(str, agents))]


def run_all(job: Job, runs: Sequence[Run], workers: int | None) -> None:
    """A run that fails costs no other: it is listed in the report, and the experiment ends with an error."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    workers = max(cores // job.threads, 1) if workers is None else whole_number("workers", workers, 1, 1024)
    for run in {(run.spec.name, repr(run.spec.settings)): run for run in runs}.values():
        run.spec.check(run.job.scenario)
    runs = [replace(run, training=None) if run.spec.dial_retrains else run for run in runs]
    trainings = {run.training.folder: partial(_train, run.training, run.spec) for run in runs if run.training}
    failed = list(_failures("training", trainings, workers, job.threads))
    ready = [run for run in runs if not run.training or run.training.folder not in failed]
    failed += _failures("evaluating", {run.job.folder: partial(_evaluate, run) for run in ready}, workers, job.threads)
    if len(failed) < len(runs):
        report = write_report(job.folder, leaderboard=False)
        for name, (header, rows) in report.tables.items():
            job.tracker.table(name, header, rows)
        print(report.markdown, f"report: {report.page}", sep="\n")
    if failed:
        raise InputError(f"{len(failed)} runs failed; the first is in {failed[0] / FAILURE_FILE}")


def _train(job: Job, spec: AgentSpec) -> None:
    with job.tracked_agent(spec):
        train_in(job, spec)


def _evaluate(run: Run) -> None:
    spec, checkpoint = with_checkpoint(run.spec, run.training.folder) if run.training else (run.spec, None)
    run_agent(run.job, spec, checkpoint, frontier=True, inspect=run.inspect, details=run.details)


def _failures(what: str, tasks: Mapping[Path, Callable[[], None]], workers: int, threads: int) -> Iterator[Path]:
    """Run the tasks, and yield the folders of those that fail."""
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(workers, context, _start_worker, (threads,)) if min(workers, len(tasks)) > 1 else None
    try:
        outcomes: Iterator[tuple[Path, Callable[[], None]]] = iter(tasks.items())
        if pool:
            futures = {pool.submit(task): folder for folder, task in tasks.items()}
            outcomes = ((futures[future], future.result) for future in as_completed(futures))
        for folder, outcome in progress_bar(what, len(tasks), iterable=outcomes):
            try:
                outcome()
                (folder / FAILURE_FILE).unlink(missing_ok=True)
            except Exception as error:
                logging.getLogger(__name__).exception("%s failed", folder)
                announce_failure(folder, what, error)
                yield folder
    finally:
        if pool:
            pool.shutdown(cancel_futures=True)


def _start_worker(threads: int) -> None:
    limit_threads(threads)
    os.environ["TQDM_DISABLE"] = "1"  # the parent shows the one bar

    def exit_with_parent() -> None:
        """Or a killed experiment's workers would go on writing beside the rerun's."""
        wait([multiprocessing.parent_process().sentinel])  # type: ignore[union-attr]
        os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()
