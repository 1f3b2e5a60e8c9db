"""One agent in one scenario: trained if need be, evaluated, and saved with its frontier."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import relational_gym
from relational_agents.experiment.job import Job
from relational_agents.zoo.making import ready
from relational_agents.zoo.spec import AgentSpec, is_zoo_agent
from relational_gym._support.commandline import progress_bar
from relational_gym.errors import InputError
from relational_gym.evaluation.frontier import list_points, point_folder, trace
from relational_gym.evaluation.results import RESULTS_FILE, Results
from relational_gym.evaluation.rollout import evaluate
from relational_gym.evaluation.score import Score, score

if TYPE_CHECKING:
    from relational_agents.zoo.checkpoint import Checkpoint


def run_agent(
    job: Job,
    spec: AgentSpec,
    checkpoint: "Checkpoint | None" = None,
    *,
    frontier: bool = False,
    inspect: bool = True,
    details: dict[str, Any] | None = None,
) -> tuple[Results, Score | None]:
    """With `inspect`, a policy that has such a method adds its own measurements to the results' `details`."""
    dial = spec.dial if frontier else None
    if dial:
        if spec.dial_retrains and checkpoint:
            raise InputError(f"the dial of {spec.name} is fixed by training, so its frontier cannot use one checkpoint")
        _earlier_run(job, spec)  # before the folder is touched
        list_points(job.folder, None)
    results = _point(job, spec, checkpoint, on_frontier=False, inspect=inspect, details=details)
    if not frontier:
        return results, None
    points = [results]
    if dial and results.dial:
        if spec.learns and not (checkpoint or spec.dial_retrains):
            checkpoint = train_in(job, spec)
        setting = spec.settings[dial.name]

        def run(value: float) -> Results:
            if value == setting:
                return results
            there = replace(job, folder=point_folder(job.folder, value))
            varied = spec.with_options(**{dial.name: value})
            return _point(there, varied, checkpoint, on_frontier=True, inspect=False, details=details)

        on_dial = isinstance(setting, int | float) and (setting > 0 or not dial.log)
        values = [*dial.values, *[setting] * on_dial]
        points = trace(run, replace(dial, values=values), job.scoring_level())
    if dial:
        list_points(job.folder, points)
    return results, score([points], job.scoring_level())


def train_in(job: Job, spec: AgentSpec) -> "Checkpoint":
    from relational_agents.zoo.training import train

    return train(spec, job.scenario, job.seed, job.folder, job.log, job.evaluations, job.evaluation_episodes)


def _point(
    job: Job,
    spec: AgentSpec,
    checkpoint: "Checkpoint | None",
    *,
    on_frontier: bool,
    inspect: bool,
    details: dict[str, Any] | None,
) -> Results:
    earlier = _earlier_run(job, spec)
    if spec.learns and checkpoint is None:
        checkpoint = train_in(job, spec)
    if earlier and checkpoint and earlier.checkpoint_hash != checkpoint.hash:
        raise InputError(f"{job.folder} holds results of another checkpoint; choose another folder")
    # Someone else's agent may depend on code and files that we cannot see, so it is always evaluated afresh.
    same_code = earlier and earlier.versions.get("source") == source_hash() and is_zoo_agent(spec.settings)
    if earlier and same_code and earlier.level == job.scoring_level():
        return earlier
    policy = ready(spec, job.scenario, checkpoint)
    with progress_bar(f"evaluating {spec.name}", job.episodes) as bar:
        results = evaluate(policy, job.scenario, job.episodes, job.seed, name=spec.name, progress=bar.update)
    results = replace(results, level=job.scoring_level(), on_frontier=on_frontier)
    results.command, results.versions["source"] = job.command, source_hash()
    results.details |= details or {}
    measure: Callable[..., dict[str, Any]] | None = getattr(policy, "inspect", None)
    if inspect and measure:
        results.details |= measure(job.scenario, job.episodes, job.seed)
    results.save(job.folder)
    return results


def _earlier_run(job: Job, spec: AgentSpec) -> Results | None:
    """The folder's results, if they are of this run. Those of another are never overwritten."""
    if not (job.folder / RESULTS_FILE).exists():
        return None
    earlier = Results.load(job.folder)
    wanted = {
        "agent": spec.name,
        "agent_settings": spec.settings,
        "env_settings": job.scenario.settings | {"model": earlier.env_settings["model"]},
        "model_hash": job.scenario.model.hash,
        "seed": job.seed,
        "episodes": job.episodes,
    }
    if changed := [key for key, value in wanted.items() if getattr(earlier, key) != value]:
        raise InputError(f"{job.folder} holds results with other {', '.join(changed)}; choose another folder")
    return earlier


@cache
def source_hash() -> str:
    """Of the code that a result depends on, so that a resumed run never mixes two versions."""
    gym, zoo = Path(relational_gym.__file__).parent, Path(__file__).parents[1]
    parts = [gym / part for part in ("", "model", "envs", "wrappers", "evaluation")]
    sources = sorted([*zoo.rglob("*.py"), *(file for part in parts for file in part.glob("*.py"))])
    return hashlib.sha256(b"".join(file.read_bytes() for file in sources)).hexdigest()[:16]
