"""`make`: any agent by name, ready to act."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from relational_agents.zoo.spec import AgentSpec, is_zoo_agent, zoo_spec
from relational_agents.zoo.traits import Traits
from relational_agents.zoo.world import Place, World, as_world, load_world
from relational_gym._support.storage import PathLike
from relational_gym.agent import Agent, Origin, as_agent
from relational_gym.errors import InputError
from relational_gym.evaluation.stored import AnyResults
from relational_gym.evaluation.task_results import TaskResults
from relational_gym.model import Model, Scenario
from relational_gym.tasks import Task

if TYPE_CHECKING:
    from relational_agents.zoo.checkpoint import Checkpoint


def make(
    name: str,
    scenario: str | PathLike | Scenario | Task | None = None,
    *,
    track: str | None = None,
    profile: Any = None,
    turns: int | None = None,
    model: Model | PathLike | None = None,
    wrappers: Sequence[Callable[..., Any]] = (),
    env: Callable[[int], Any] | None = None,
    checkpoint: PathLike | None = None,
    seed: int = 0,
    **options: Any,
) -> Agent:
    """Build an agent of the zoo, with its config's defaults changed by `options`.

    Args:
        name: One of `names()`.
        scenario: A task (its name, its file or a `Task`), or a scenario of Escalation-v0. None is `paper`.
        track: On a task, what the agent is given. None is the checkpoint's track, or the agent's first.
        profile: With `turns` and `model`, changes a scenario as in `load_scenario`.
        wrappers: Vector wrappers for a learner to train under. Give `evaluate` the same ones.
        env: In place of `scenario`, a function from n to a batch of n environments for a learner to train on.
        checkpoint: A trained learner's file or folder. A learner without one is trained first.
        seed: Of that training.
    """
    world = load_world(scenario, profile=profile, turns=turns, model=model, wrappers=wrappers, make=env)
    spec, trained = configured(zoo_spec(name), world, track, options, checkpoint)
    if spec.learns and trained is None:
        from relational_agents.zoo.training import train

        trained = train(spec, world, seed, evaluations=1)
    return ready(spec, world, trained)


def configured(
    spec: AgentSpec, world: World, track: str | None, chosen: dict[str, Any], checkpoint: PathLike | None
) -> tuple[AgentSpec, "Checkpoint | None"]:
    """The spec on its track, if the world has tracks, with the `chosen` options, and any checkpoint."""
    trained = None if checkpoint is None else _finished_checkpoint(spec, checkpoint)
    if world.has_tracks:
        spec = spec.on_track(trained.track if trained and track is None else track)
    elif track is not None:
        raise InputError(f"Escalation-v0 has no tracks; track={track} needs a task, such as personal")
    spec = spec.with_options(**chosen)
    return trained.spec_for(spec, chosen) if trained else spec, trained


def with_checkpoint(spec: AgentSpec, path: PathLike, chosen: Any = ()) -> tuple[AgentSpec, "Checkpoint"]:
    """The spec with the options that training fixed, and the checkpoint. `chosen` names those that the user set."""
    checkpoint = _finished_checkpoint(spec, path)
    return checkpoint.spec_for(spec, chosen), checkpoint


def ready(spec: AgentSpec, place: Place, checkpoint: "Checkpoint | None" = None) -> Agent:
    """The policy, with what `evaluate` records about it."""
    world, started = as_world(place), time.process_time()
    agent = as_agent(checkpoint.restore(spec, world) if checkpoint else spec.build(world))
    details = dict(agent.origin.details)
    if spec.track and not spec.learns:
        details["build_seconds"] = time.process_time() - started
    if spec.track and world.is_variant:  # whose results have no key of their own for it
        details["track"] = spec.track
    if spec.track and spec.entry.declares:
        details["declares"] = spec.entry.declares
    if not spec.learns and is_zoo_agent(spec.settings):
        details["given"] = "no training"
    dial = spec.dial.name if spec.dial and not Traits.of(agent.policy).sets_own_dial else None
    origin = Origin(agent_settings=spec.settings, dial=dial, details=details)
    if checkpoint:
        origin = replace(
            origin, checkpoint=checkpoint.path, checkpoint_hash=checkpoint.hash, training=checkpoint.training
        )
    return replace(agent, name=spec.name, built_for=world.base, track=spec.track or agent.track, origin=origin)


def track_of(results: AnyResults) -> str | None:
    """The track of the agent that gave these results. It is None on Escalation-v0."""
    return results.track if isinstance(results, TaskResults) else results.details.get("track")


def _finished_checkpoint(spec: AgentSpec, path: PathLike) -> "Checkpoint":
    if not spec.learns:
        raise InputError(f"agent {spec.name} does not learn, so it takes no checkpoint")
    from relational_agents.zoo.checkpoint import Checkpoint

    checkpoint = Checkpoint.load(path)
    if not checkpoint.training["finished"]:  # or a half-trained agent would pass for the whole one
        raise InputError(
            f"the training of {checkpoint.path} stopped at step {checkpoint.training['steps']:,}; "
            "to finish it, repeat the training command with that folder as hydra.run.dir"
        )
    return checkpoint
