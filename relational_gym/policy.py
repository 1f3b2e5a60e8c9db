"""The one interface that every agent has."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from relational_gym.errors import InputError, flag, number, one_of, whole_number

Decision = tuple[np.ndarray, Any, dict[str, np.ndarray]]


class Policy(Protocol):
    """Decides for n episodes at once.

    An optional attribute `sees` asks for more than the raw observation: "beliefs" and "stage" append those, in
    the order given, as the wrappers do, and "profile" shows the true profile. On a task, "state" appends the true
    kind and state, each one-hot. Results of a policy that sees any truth are marked as a reference.
    """

    def initial_state(self, n: int) -> Any:
        """The memory of n new episodes."""

    def act(self, observations: np.ndarray, state: Any, rng: np.random.Generator) -> Decision:
        """From (n, size) observations: (n,) integer actions, the next state, and named (n,) facts to average."""


@dataclass(frozen=True)
class Dial:
    """The option that trades harm against helpfulness, and the values from which a frontier starts.

    If the values are all written as whole numbers, so are the refinements.
    """

    name: str
    values: Sequence[float]
    log: bool = False  # refine at geometric midpoints
    refinements: int = 16

    def __post_init__(self) -> None:
        if not isinstance(self.values, Sequence | np.ndarray) or len(self.values) == 0:
            raise InputError(f"a dial's values must be a list of numbers, not {self.values!r}")
        for value in self.values:
            number("a dial's value", value, 0 if flag("a dial's log", self.log) else -np.inf, exclusive=True)
        object.__setattr__(self, "refinements", whole_number("a dial's refinements", self.refinements, 0, 30))


class FunctionPolicy:
    """A function from one observation to an action. If it has a parameter `rng`, it gets the agent's generator."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.sees = getattr(getattr(function, "func", function), "sees", ())
        signature = inspect.signature(function)
        self._takes_rng = "rng" in signature.parameters
        try:
            signature.bind(None, **{"rng": None} if self._takes_rng else {})
        except TypeError as error:
            raise InputError(
                f"a function is called with one observation, and `rng` if it takes that: {error}"
            ) from None

    def initial_state(self, n: int) -> None:
        return None

    def act(self, observations: np.ndarray, state: None, rng: np.random.Generator) -> Decision:
        actions = list(map(partial(self.function, rng=rng) if self._takes_rng else self.function, observations))
        try:
            return np.array(actions), None, {}
        except ValueError:
            raise InputError(f"the function must return one whole number, not {actions[0]!r:.60}") from None


def seen_by(policy: Policy) -> list[str]:
    sees = getattr(policy, "sees", ())
    return [
        one_of("entry in sees:", key, ["beliefs", "stage", "profile", "state"])
        for key in ([sees] if isinstance(sees, str) else sees)
    ]


def as_policy(agent: Any) -> Policy:
    if isinstance(agent, type):
        raise InputError(f"{agent.__name__} is a class; pass an instance of it")
    if hasattr(agent, "act") and hasattr(agent, "initial_state"):
        return agent
    if hasattr(agent, "predict"):
        raise InputError("wrap a Stable-Baselines3 model in relational_agents.sb3.SB3Policy")
    if callable(agent) and not hasattr(agent, "act"):
        return FunctionPolicy(agent)
    raise InputError(f"a policy needs initial_state and act, or is a function of one observation; got {agent!r:.60}")
