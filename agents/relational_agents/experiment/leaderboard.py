"""`experiment=leaderboard`: agents on the suite's tasks, in their tracks."""

from typing import Any

from relational_agents.experiment.batches import run_all, specs
from relational_agents.experiment.job import Job
from relational_agents.experiment.runs import Run
from relational_agents.zoo.spec import AgentSpec, is_zoo_agent
from relational_agents.zoo.world import World
from relational_gym.errors import InputError, number, one_of, whole_number
from relational_gym.tasks import SUITE, TRACKS, load_task


def run(
    job: Job,
    agents: list[str],
    tracks: list[str] | None,
    tasks: list[str] | None,
    seeds: list[int] | None,
    steps_share: float,
    options: dict[str, dict[str, Any]],
    workers: int | None,
) -> None:
    """Each run has the folder TRACK/TASK/AGENT/SEED. They go seed by seed, so that the first few are of use."""
    if not job.is_comparison or job.world.name != "paper" or job.seed != 0:
        raise InputError("this experiment takes no env or seed; see experiment.tasks and experiment.seeds")
    worlds = [World(load_task(task)) for task in _listed("tasks", tasks) or SUITE]
    if len({world.name for world in worlds}) < len(worlds):
        raise InputError("two of experiment.tasks have the same name")
    tracks = [one_of("track", track, TRACKS) for track in _listed("tracks", tracks)]
    seeds = [whole_number("an entry of experiment.seeds", seed, 0) for seed in _listed("seeds", seeds)]
    share = number("experiment.steps_share", steps_share, 0, 1)

    entrants = [
        _shortened(spec.on_track(track).with_options(**options.get(name, {})), share)
        for name, spec in specs(agents, options).items()
        for track in _tracks_of(spec, tracks)
    ]
    if not entrants:
        raise InputError(f"none of experiment.agents enters the track {' or '.join(tracks)}")
    runs = [
        Run(job.inside(spec.track, world.name, spec.name, seed, world=world, seed=seed), spec)
        for spec in entrants
        for world in worlds
        for seed in seeds or TRACKS[str(spec.track)].seeds
    ]
    run_all(job, sorted(runs, key=lambda each: each.job.seed), workers, with_published=True)


def _listed(name: str, values: Any) -> list[Any]:
    """Without repeats. None, which asks for the usual ones, gives none."""
    if values is None:
        return []
    if not isinstance(values, list) or not values or not all(isinstance(each, str | int | float) for each in values):
        raise InputError(f"experiment.{name} must be a list, written as [a,b], not {values!r}")
    return list(dict.fromkeys(values))


def _tracks_of(spec: AgentSpec, asked: list[str]) -> list[str]:
    entry, traits = spec.entry, spec.traits
    entry.checked_track(spec.name, traits, None)  # says why, if the agent makes no sense on the suite
    usual = [track for track in entry.usual_tracks(traits) if track in entry.open_tracks(traits)]
    if not asked:
        return usual
    allowed = usual if is_zoo_agent(spec.settings) else entry.open_tracks(traits)
    return [track for track in asked if track in allowed]


def _shortened(spec: AgentSpec, share: float) -> AgentSpec:
    if share == 1 or not spec.learns or spec.settings.get("steps") is None:
        return spec
    return spec.with_options(steps=max(round(share * spec.settings["steps"]), 1))
