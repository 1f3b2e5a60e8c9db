"""What an agent that learns adds to the policy interface."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Protocol

from gymnasium.vector import VectorEnv

from relational_gym.policy import Policy

MakeEnv = Callable[..., VectorEnv]
"""`make_env(num_envs, autoreset_mode="NextStep")` gives a native batch of the training scenario."""

Log = Callable[[int, Mapping[str, float]], None]
"""`log(step, {name: value})`."""


class Learner(Policy, Protocol):
    """A policy that can be trained. Its config also has `steps`, the budget, which goes to `learn`.

    Optional class attributes:
    `decision_options` names the options that may change after training; a checkpoint fixes all the others.
    `meets_true_user = False` makes `make_env` simulate the models in the uncertainty set instead.
    """

    def learn(self, make_env: MakeEnv, seed: int, steps: int, log: Log) -> Iterator[int]:
        """Train on from the present state to `steps` in all, yielding the total so far after each update.

        At any yield the learner may be evaluated and saved. `seed` has 63 bits and is apart from evaluation's.
        """

    def state_dict(self) -> dict[str, Any]:
        """Tensors and plain values: all that acting and further training need."""

    def load_state_dict(self, state: dict[str, Any]) -> None: ...
