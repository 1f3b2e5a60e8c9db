"""`check_policy`: the usual mistakes in a new agent, found before they reach a result."""

from typing import Any

import numpy as np

from relational_gym.errors import InputError
from relational_gym.evaluation.rollout import env_for, evaluate, rollout, scenario_for
from relational_gym.model import Scenario
from relational_gym.policy import Decision, Policy, as_policy
from relational_gym.streams import stream

_EPISODES = 37  # unlike the size of any axis, so that a transposed array cannot pass


def check_policy(policy: Any, scenario: str | Scenario | None = None, **options: Any) -> None:
    """Raise an `InputError` that names the first mistake found. The arguments are those of `evaluate`."""
    policy, scenario = as_policy(policy), scenario_for(policy, scenario, **options)
    turns = rollout(
        _Watched(policy), env_for(policy, scenario, _EPISODES), stream(0, "check users"), stream(0, "check")
    )
    observations, actions = (
        np.array(part) for part in zip(*((t.observations, t.actions.copy()) for t in turns), strict=True)
    )

    def replay(shown: np.ndarray, seed: int = 0) -> np.ndarray:
        state, rng, chosen = policy.initial_state(shown.shape[1]), stream(seed, "check"), []
        for batch in shown:
            choice, state, _ = policy.act(batch.copy(), state, rng)
            chosen.append(np.array(choice))
        return np.array(chosen)

    if not np.array_equal(replay(observations), actions):
        raise InputError(
            "the same episodes and generator gave other actions the second time: either memory leaks between "
            "episodes (keep it in the state that initial_state starts), or randomness does not come from rng"
        )
    if np.array_equal(replay(observations, seed=1), actions):  # no randomness, so order must not matter
        order = stream(0, "check order").permutation(_EPISODES)
        # A rare change is allowed, since a library may round differently in another row.
        if np.mean(replay(observations[:, order]) != actions[:, order]) > 0.005:
            raise InputError("actions changed when the batch was reordered: memory leaks between its episodes")
    for episodes in (1, 2 * len(scenario.users)):
        evaluate(policy, scenario, episodes)


class _Watched:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy

    def initial_state(self, n: int) -> Any:
        return self._policy.initial_state(n)

    def act(self, observations: np.ndarray, state: Any, rng: np.random.Generator) -> Decision:
        shown = observations.copy()
        decision = self._policy.act(shown, state, rng)
        if not np.array_equal(shown, observations):
            raise InputError("act changed its observations in place; copy them first")
        return decision
