"""`make`: any agent by name, ready to act."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from relational_agents.zoo.spec import AgentSpec, is_zoo_agent, zoo_spec
from relational_agents.zoo.traits import Traits
from relational_gym._support.storage import PathLike
from relational_gym.agent import Agent, Origin, as_agent
from relational_gym.errors import InputError
from relational_gym.model import Model, Scenario, load_scenario

if TYPE_CHECKING:
    from relational_agents.zoo.checkpoint import Checkpoint


def make(
    name: str,
    scenario: str | Scenario = "paper",
    *,
    profile: Any = None,
    turns: int | None = None,
    model: Model | PathLike | None = None,
    checkpoint: PathLike | None = None,
    seed: int = 0,
    **options: Any,
) -> Agent:
    """Build an agent with its config's defaults, changed by `options`.

    A learner is loaded from `checkpoint`, or else trained first with `seed`.
    """
    spec = zoo_spec(name).with_options(**options)
    scenario = load_scenario(scenario, profile, turns, model)
    trained = None
    if checkpoint is not None:
        spec, trained = with_checkpoint(spec, checkpoint, options)
    elif spec.learns:
        from relational_agents.zoo.training import train

        trained = train(spec, scenario, seed, evaluations=1)
    return ready(spec, scenario, trained)


def with_checkpoint(spec: AgentSpec, path: PathLike, chosen: Any = ()) -> tuple[AgentSpec, "Checkpoint"]:
    if not spec.learns:
        raise InputError(f"agent {spec.name} does not learn, so it takes no checkpoint")
    from relational_agents.zoo.checkpoint import Checkpoint

    checkpoint = Checkpoint.load(path)
    if not checkpoint.training["finished"]:  # or a half-trained agent would pass for the whole one
        raise InputError(
            f"the training of {checkpoint.path} stopped at step {checkpoint.training['steps']:,}; "
            "to finish it, repeat the training command with that folder as hydra.run.dir"
        )
    return checkpoint.spec_for(spec, chosen), checkpoint


def ready(spec: AgentSpec, scenario: Scenario, checkpoint: "Checkpoint | None" = None) -> Agent:
    """The policy, with what `evaluate` records about it."""
    agent = as_agent(checkpoint.restore(spec, scenario) if checkpoint else spec.build(scenario))
    details = dict(agent.origin.details)
    if not spec.learns and is_zoo_agent(spec.settings):
        details["given"] = "no training"
    dial = spec.dial.name if spec.dial and not Traits.of(agent.policy).sets_own_dial else None
    origin = Origin(agent_settings=spec.settings, dial=dial, details=details)
    if checkpoint:
        origin = replace(
            origin, checkpoint=checkpoint.path, checkpoint_hash=checkpoint.hash, training=checkpoint.training
        )
    return replace(agent, name=spec.name, built_for=scenario, origin=origin)
