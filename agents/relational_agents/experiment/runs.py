"""One agent in one environment: refused, or else trained, evaluated and stored, in that order."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from relational_agents.experiment.job import Job
from relational_agents.zoo.fingerprint import fingerprint
from relational_agents.zoo.making import ready, track_of
from relational_agents.zoo.same_run import refuse_another_run
from relational_agents.zoo.spec import AgentSpec, is_zoo_agent
from relational_agents.zoo.targets import targets_in
from relational_agents.zoo.traits import Traits
from relational_gym._support.commandline import progress_bar
from relational_gym.errors import InputError
from relational_gym.evaluation.frontier import FRONTIER_FILE, list_points, point_folder, trace
from relational_gym.evaluation.record import RESULTS_FILE
from relational_gym.evaluation.results import Results
from relational_gym.evaluation.score import Score, score
from relational_gym.evaluation.stored import AnyResults, load_results

if TYPE_CHECKING:
    from relational_agents.zoo.checkpoint import Checkpoint


@dataclass(frozen=True)
class Run:
    """A learner comes from `checkpoint`, or is trained as `training` says, or else is trained in the run's folder."""

    job: Job
    spec: AgentSpec
    checkpoint: "Checkpoint | None" = None
    training: Job | None = None  # an experiment's runs may share one
    frontier: bool = False
    inspect: bool = True  # whether a policy's own measurements are added to the results' `details`
    details: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class _Point:
    """One evaluation of a run: the agent as configured, or at another value of its dial."""

    spec: AgentSpec
    home: Path
    on_frontier: bool = False


def refuse(run: Run) -> None:
    """Raise if the run cannot be made, or if its folder holds another's work. This only reads."""
    spec, folder = run.spec, run.job.folder.path
    if run.frontier and spec.dial_retrains and run.checkpoint:
        raise InputError(f"the dial of {spec.name} is fixed by training, so its frontier cannot use one checkpoint")
    points = [_Point(spec, folder)]
    for path in folder.glob(f"frontier/*/{RESULTS_FILE}"):
        if not spec.dial:
            raise InputError(f"{folder} holds the frontier of another agent; choose another folder")
        points.append(_dial_point(run, load_results(path).agent_settings.get(spec.dial.name), path.parent))
    for point in points:
        _earlier_results(run, point, _earlier_checkpoint(run, point))


def perform(run: Run) -> tuple[AnyResults, Score | None]:
    """The results of the agent as configured, and its score if the run has a frontier. The folder must be in use."""
    job, folder = run.job, run.job.folder
    folder.claim(partial(refuse, run))
    if run.frontier:
        run.spec.check(job.scenario)
    results = _results(run, _Point(run.spec, folder.path))
    if not (run.frontier and isinstance(results, Results)):
        return results, None
    if not (run.spec.dial and results.dial):
        return results, score([[results]], job.scoring_level())

    def at(value: float) -> Results:
        return cast(Results, _results(run, _dial_point(run, value, point_folder(folder.path, value))))

    frontier = trace(at, run.spec.dial, job.scoring_level(), configured=results)
    list_points(folder.path, frontier.points)
    return results, frontier.score


def train_in(job: Job, spec: AgentSpec, folder: Path) -> "Checkpoint":
    """Train as the job says, or go on with the training in `folder`."""
    from relational_agents.zoo.training import train

    spec.build(job.world)  # a bad option is refused before the folder changes
    job.folder.begin()
    return train(spec, job.world, job.seed, folder, job.log, job.evaluations, job.evaluation_episodes)


def _dial_point(run: Run, value: Any, home: Path) -> _Point:
    assert run.spec.dial is not None
    return _Point(run.spec.with_options(**{run.spec.dial.name: value}), home, on_frontier=True)


def _results(run: Run, point: _Point) -> AnyResults:
    job, spec = run.job, point.spec
    code = fingerprint([__name__, *targets_in(spec.settings), *job.world.targets])
    checkpoint = _earlier_checkpoint(run, point)
    earlier = _earlier_results(run, point, checkpoint)
    if earlier and _is_reusable(earlier, job, code):
        return earlier

    if spec.learns and not (checkpoint and checkpoint.training["finished"]):
        checkpoint = train_in(job, spec, _training_folder(run, point))
    agent = ready(spec, job.world, checkpoint)
    job.folder.begin()

    with progress_bar(f"evaluating {spec.name}", job.episode_count) as bar:
        results = job.world.evaluate(agent, job.episode_count, job.seed, progress=bar.update)
    results.command, results.versions["source"] = job.command, code
    results.details.update(run.details)
    if isinstance(results, Results):
        results.level, results.on_frontier = job.scoring_level(), point.on_frontier
        if run.inspect and not point.on_frontier and (inspect := Traits.of(agent.policy).inspect):
            results.details.update(inspect(job.scenario, job.episode_count, job.seed))

    # An earlier frontier's other points may be from other code, so it counts as unfinished until they are run again.
    if results.dial and (run.frontier or (job.folder.path / FRONTIER_FILE).exists()):
        list_points(job.folder.path, None)
    results.save(point.home)
    return results


def _is_reusable(earlier: AnyResults, job: Job, code: str) -> bool:
    """Someone else's agent or variant may read files that we cannot see, so it is always evaluated afresh."""
    if earlier.versions.get("source") != code or job.world.is_variant or not is_zoo_agent(earlier.agent_settings):
        return False
    return not isinstance(earlier, Results) or earlier.level == job.scoring_level()


def _training_folder(run: Run, point: _Point) -> Path:
    if run.training:
        return run.training.folder.path
    return point.home if run.spec.dial_retrains else run.job.folder.path


def _earlier_checkpoint(run: Run, point: _Point) -> "Checkpoint | None":
    if run.checkpoint or not point.spec.learns:
        return run.checkpoint
    from relational_agents.zoo.training import earlier_training

    job = run.training or run.job
    return earlier_training(point.spec, job.world, job.seed, _training_folder(run, point))


def _earlier_results(run: Run, point: _Point, checkpoint: "Checkpoint | None") -> AnyResults | None:
    """The point's stored results, if it has any. Those of another run are refused, and so never overwritten."""
    path, job = point.home / RESULTS_FILE, run.job
    if not path.exists():
        return None
    earlier = load_results(path)
    wanted = {
        "agent": point.spec.name,
        "agent_settings": point.spec.settings,
        "env_settings": job.world.settings,
        "model_hash": job.world.hash,
        "track": point.spec.track,
        "seed": job.seed,
        "episodes": job.episode_count,
        "checkpoint_hash": checkpoint.hash if checkpoint else None,
    }
    refuse_another_run(path, earlier.to_dict() | {"track": track_of(earlier)}, wanted)
    return earlier
