"""What an agent that learns adds to the policy interface."""

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Protocol

from gymnasium.vector import VectorEnv

from relational_gym.policy import Policy

if TYPE_CHECKING:
    from relational_gym.tasks.logs import Logs

MakeEnv = Callable[..., VectorEnv]
"""`make_env(num_envs, autoreset_mode="NextStep")` gives a batch to train on. On a task it also takes `price`.

In a learning track its info has only the cost, and a step that would pass the track's budget of turns raises.
"""

Log = Callable[[int, Mapping[str, float]], None]
"""`log(step, {name: value})`, which goes to `log.csv` and to W&B."""


class Learner(Policy, Protocol):
    """A policy that can be trained. Its config also has `steps`, which goes to `learn`.

    Optional class attributes:
    `decision_options` names the options that may change after training; a checkpoint fixes all the others.
    `meets_true_user = False` makes `make_env` simulate the models in Escalation-v0's uncertainty set instead.

    Optional methods:
    `resume_state()` and `load_resume_state(state)` keep what only further training needs, such as a replay buffer,
    out of the checkpoint. It too is tensors and plain values.
    """

    def learn(self, make_env: MakeEnv, seed: int, steps: int, log: Log) -> Iterator[int]:
        """Train on from the present state to `steps` in all, yielding the total so far after each update.

        At any yield the learner may be saved. `seed` has 63 bits and is apart from evaluation's.
        """

    def state_dict(self) -> dict[str, Any]:
        """Tensors and plain values: all that acting and further training need."""

    def load_state_dict(self, state: dict[str, Any]) -> None: ...


class OfflineLearner(Protocol):
    """What a learner has, beside or in place of `learn`, to enter the offline track."""

    def learn_offline(self, logs: "Logs", seed: int, steps: int, log: Log) -> Iterator[int]:
        """As `learn`, but from logged conversations alone. `steps` is the learner's own measure of work."""
