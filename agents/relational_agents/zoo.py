"""`make`: any agent by name, ready to act."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

from relational_agents.spec import AgentSpec, is_zoo_agent, zoo_spec
from relational_gym.errors import InputError
from relational_gym.model import Model, Scenario, load_scenario
from relational_gym.storage import PathLike

if TYPE_CHECKING:
    from relational_agents.checkpoint import Checkpoint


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
) -> Any:
    """Build an agent with its config's defaults, changed by `options`.

    A learner is loaded from `checkpoint`, or else trained first with `seed`.
    """
    spec = zoo_spec(name).with_options(**options)
    scenario = load_scenario(scenario, profile, turns, model)
    trained = None
    if checkpoint is not None:
        spec, trained = with_checkpoint(spec, checkpoint, options)
    elif spec.learns:
        from relational_agents.training import train

        trained = train(spec, scenario, seed, evaluations=1)
    return ready(spec, scenario, trained)


def with_checkpoint(spec: AgentSpec, path: PathLike, chosen: Any = ()) -> tuple[AgentSpec, "Checkpoint"]:
    if not spec.learns:
        raise InputError(f"agent {spec.name} does not learn, so it takes no checkpoint")
    from relational_agents.checkpoint import Checkpoint

    checkpoint = Checkpoint.load(path)
    if not checkpoint.training["finished"]:  # or a half-trained agent would pass for the whole one
        raise InputError(
            f"the training of {checkpoint.path} stopped at step {checkpoint.training['steps']:,}; "
            "to finish it, repeat the training command with that folder as hydra.run.dir"
        )
    return checkpoint.spec_for(spec, chosen), checkpoint


def ready(spec: AgentSpec, scenario: Scenario, checkpoint: "Checkpoint | None" = None) -> Any:
    """The policy, carrying what `evaluate` records about it."""
    policy: Any = checkpoint.restore(spec, scenario) if checkpoint else spec.build(scenario)
    with suppress(AttributeError):  # a user's class may be frozen
        policy.name, policy.built_for = spec.name, scenario
        policy.provenance = provenance(spec, policy, checkpoint)
    return policy


def provenance(spec: AgentSpec, policy: Any, checkpoint: "Checkpoint | None") -> dict[str, Any]:
    """Fields of `Results`. A policy's optional `details` are what it settled for itself, such as a dial."""
    has_dial = spec.dial and not getattr(policy, "sets_own_dial", False)
    known: dict[str, Any] = {
        "agent_settings": spec.settings,
        "dial": spec.dial.name if spec.dial and has_dial else None,
    }
    known["details"] = dict(getattr(policy, "details", {}))
    if not spec.learns and is_zoo_agent(spec.settings):
        known["details"]["given"] = "no training"
    if checkpoint:
        known |= {"checkpoint": checkpoint.path, "checkpoint_hash": checkpoint.hash, "training": checkpoint.training}
    return known
