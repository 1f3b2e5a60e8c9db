"""Making a stored result again, from what it says of itself."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from relational_agents.experiment.processes import limit_threads
from relational_agents.zoo.making import ready, track_of
from relational_agents.zoo.spec import AgentSpec, is_zoo_agent
from relational_agents.zoo.targets import targets_in
from relational_agents.zoo.world import World, load_world
from relational_gym._support.storage import file_hash
from relational_gym.errors import InputError
from relational_gym.evaluation.stored import AnyResults, load_results
from relational_gym.evaluation.variants import VariantResults

if TYPE_CHECKING:
    from relational_agents.zoo.checkpoint import Checkpoint

# These say how a result was made or labelled. Every other key is a figure, and must match.
_NOT_FIGURES = {
    *("seconds_per_decision", "versions", "git_commit", "command", "checkpoint", "training", "details"),
    *("env_settings", "built_for", "dial", "level", "on_frontier", "variant"),
}


def rerun(path: Path, checkpoint_path: Path | None, model: Path | None, trust: bool) -> tuple[bool, str]:
    """Whether every episode and figure matches, and a message that says so or names what differs."""
    stored = load_results(path)
    _refuse_unknown_code(stored, path, trust)
    limit_threads(1)
    world = _world(stored.env_settings, stored.model_hash, model, stored)
    home = world
    if stored.built_for:
        settings = {key: value for key, value in stored.built_for.items() if key != "model_hash"}
        home = _world(settings, stored.built_for["model_hash"], model, stored)
    spec = replace(AgentSpec.from_config(stored.agent_settings, stored.agent), track=track_of(stored))
    checkpoint = _checkpoint(stored, spec, path, checkpoint_path, model) if stored.training else None
    fresh = world.evaluate(ready(spec, home, checkpoint), stored.episodes, stored.seed)

    then, now = stored.to_dict(), fresh.to_dict()
    if "by_turn" in then:  # older results have fewer curves
        now["by_turn"] = {key: now["by_turn"].get(key) for key in then["by_turn"]}
    if not (changed := [key for key in now if key not in _NOT_FIGURES and then[key] != now[key]]):
        return True, f"matches: {fresh}"
    versions = [
        f"{name} {stored.versions.get(name)} -> {version}"
        for name, version in fresh.versions.items()
        if stored.versions.get(name, version) != version
    ]
    lines = [f"differs in {', '.join(changed)}", f"stored: {stored}", f"now:    {fresh}", *versions]
    return False, "\n".join(lines)


def _refuse_unknown_code(stored: AnyResults, path: Path, trust: bool) -> None:
    variant_is_named = not isinstance(stored, VariantResults) or any(targets_in(stored.env_settings))
    if "_target_" not in stored.agent_settings or not variant_is_named:
        raise InputError(f"{path} came from a policy or variant built in Python, so only that code can run it again")
    worlds = [stored.env_settings, stored.built_for or {}, (stored.training or {}).get("env_settings", {})]
    outside = [f"env.{key}" for key in ("wrappers", "make") if any(key in settings for settings in worlds)]
    if not is_zoo_agent(stored.agent_settings):
        outside += targets_in(stored.agent_settings)
    if outside and not trust:
        raise InputError(f"{path} names code outside the zoo ({', '.join(dict.fromkeys(outside))}); add --trust")


def _world(settings: dict[str, Any], digest: str, moved_file: Path | None, stored: AnyResults) -> World:
    key = "model" if "scenario" in settings else "task"
    if moved_file and digest == stored.model_hash:
        settings = settings | {key: moved_file}
    if settings.get("task", "") is None:
        raise InputError("these results are from a task that was built in Python; save it, and give it with --task")
    world = load_world(**settings)
    if world.hash != digest:
        raise InputError(f"the {key} has changed since these results were made; give the original with --{key}")
    return world


def _checkpoint(
    stored: AnyResults, spec: AgentSpec, results_path: Path, given: Path | None, model: Path | None
) -> "Checkpoint":
    from relational_agents.zoo.checkpoint import CHECKPOINT_FILE, Checkpoint
    from relational_agents.zoo.training import train

    assert stored.training is not None
    if stored.checkpoint is None:  # trained in memory by `make`
        world = _world(stored.training["env_settings"], stored.training["model_hash"], model, stored)
        return train(spec, world, stored.training["seed"], evaluations=1)
    nearby = [folder / CHECKPOINT_FILE for folder in (results_path, *results_path.resolve().parents)]
    for path in [given, given / CHECKPOINT_FILE] if given else [Path(stored.checkpoint), *nearby]:
        if path.is_file() and file_hash(path) == stored.checkpoint_hash:
            return Checkpoint.load(path)
    raise InputError(
        f"the checkpoint of these results is not at {given or stored.checkpoint}; give it with --checkpoint"
    )
