"""A policy together with what is known of it."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from relational_gym.policy import Decision, Policy, as_policy, seen_by

if TYPE_CHECKING:
    from relational_gym.model import Scenario
    from relational_gym.tasks import Task


@dataclass(frozen=True)
class Origin:
    """What made an agent. Each field goes into its results under the same name."""

    agent_settings: dict[str, Any] = field(default_factory=dict)
    dial: str | None = None  # the key in `agent_settings` that a frontier varies
    checkpoint: str | None = None
    checkpoint_hash: str | None = None
    training: dict[str, Any] | None = None
    details: dict[str, Any] = field(default_factory=dict)  # what the agent settled or measured for itself


@dataclass(frozen=True, eq=False)
class Agent:
    """A policy with its name, its inputs and its origin. It acts as that policy does, and has its attributes."""

    policy: Policy
    name: str
    sees: tuple[str, ...] = ()
    built_for: "Scenario | Task | None" = None
    track: str = "model"  # what it was given, if it is run on a task of the suite
    origin: Origin = field(default_factory=Origin)

    def initial_state(self, n: int) -> Any:
        return self.policy.initial_state(n)

    def act(self, observations: np.ndarray, state: Any, rng: np.random.Generator) -> Decision:
        return self.policy.act(observations, state, rng)

    def __getattr__(self, name: str) -> Any:
        if name == "policy" or name.startswith("__"):  # asked for while unpickling, before there is a policy
            raise AttributeError(name)
        return getattr(self.policy, name)


def as_agent(candidate: Any) -> Agent:
    """From an `Agent`, a policy or a function of one observation. A policy's optional attributes are read here."""
    if isinstance(candidate, Agent):
        return candidate
    policy = as_policy(candidate)
    name = getattr(candidate, "name", None) or getattr(candidate, "__name__", type(candidate).__name__)
    details = dict(getattr(policy, "details", {}))
    return Agent(policy, str(name), tuple(seen_by(policy)), origin=Origin(details=details))
