"""Checks that a policy's action depends only on that user's history, and on the generator that it is given.

They replay recorded observations in other rows and other company. They catch mistakes and the cheap ways to cheat; a
policy is code in the same process, so they are no sandbox.
"""

import copy
from typing import Any

import numpy as np

from relational_gym.errors import InputError
from relational_gym.evaluation.rollout import env_for, rollout
from relational_gym.model import Scenario
from relational_gym.policy import Decision, Policy
from relational_gym.streams import sealed, stream
from relational_gym.tasks import Task

_EPISODES = 37  # unlike the size of any axis, so that a transposed array cannot pass
_ROUNDING = 0.005  # the share of actions that may differ, since a library may round differently in another row
_STANDARD_ERRORS = 5  # by which a random policy may seem to differ, so that an honest one is not failed by chance
_MOST_RECORDED_VALUES = 2**25


class Recorder:
    """Acts as `policy` does in one batch, and keeps its first `turns` observations and actions."""

    def __init__(self, policy: Policy, turns: int) -> None:
        self.policy, self._turns = policy, turns
        self.observations: list[np.ndarray] = []
        self.actions: list[np.ndarray] = []
        self.changed_observations = False

    def initial_state(self, n: int) -> Any:
        return self.policy.initial_state(n)

    def act(self, observations: np.ndarray, state: Any, rng: np.random.Generator) -> Decision:
        if not self.observations:
            self.first_rng = copy.deepcopy(rng)
        elif len(self.observations) >= min(self._turns, _MOST_RECORDED_VALUES // observations.size):
            return self.policy.act(observations, state, rng)
        self.observations.append(observations.copy())
        decision = self.policy.act(observations, state, rng)
        self.changed_observations |= not np.array_equal(observations, self.observations[-1])
        if isinstance(decision, tuple) and decision:  # the rollout refuses anything else
            self.actions.append(np.array(decision[0]))
        return decision


def check_fresh_users(policy: Policy, problem: Scenario | Task) -> None:
    """Run a few whole episodes, and check their replays."""
    recorder = Recorder(policy, turns=10_000)
    env = env_for(policy, problem, _EPISODES)
    for _ in rollout(recorder, env, stream(0, "check users"), sealed(stream(0, "check"))):
        pass
    check_replays(recorder)


def check_replays(recorder: Recorder) -> None:
    """Raise an `InputError` that names the first fault found."""
    if recorder.changed_observations:
        raise InputError("act changed its observations in place; copy them first")
    policy, actions = recorder.policy, np.array(recorder.actions)

    def changed(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The share of each user's actions that change when the batch holds only these users, in this order."""
        state, chosen = policy.initial_state(len(rows)), []
        for batch in recorder.observations:
            choice, state, _ = policy.act(batch.take(rows, 0), state, rng)
            chosen.append(np.array(choice))
        return (np.array(chosen) != actions[:, rows]).mean(0)

    everyone, same_rng = np.arange(actions.shape[1]), copy.deepcopy(recorder.first_rng)
    if changed(everyone, same_rng).any():
        raise InputError(
            "the same episodes and generator gave other actions the second time: either memory leaks between "
            "episodes (keep it in the state that initial_state starts), or randomness does not come from rng"
        )
    is_random = same_rng.bit_generator.state != recorder.first_rng.bit_generator.state or _has_spawned(same_rng)
    by_chance = changed(everyone, sealed(stream(1, "check"))) if is_random else np.zeros(len(everyone))

    # Users with the most cues make an unusual batch, which shows up a policy that pools what it sees.
    busiest_first = np.argsort(-sum(batch.sum(1) for batch in recorder.observations), kind="stable")
    batches = {
        "the batch was reordered": stream(0, "check order").permutation(everyone),
        "other users left the batch": busiest_first[: len(everyone) // 5 + 1],
    }
    for change, rows in batches.items():
        excess = changed(rows, sealed(stream(2, "check"))) - by_chance[rows]
        # A few users' own spread is itself noisy, so that of everyone's chance changes is the least that is assumed.
        spread = max(excess.std(), np.sqrt(2 * by_chance.mean() / len(actions))) if is_random else 0
        if excess.mean() > _ROUNDING + _STANDARD_ERRORS * spread / np.sqrt(len(rows)):
            raise InputError(f"actions changed when {change}: memory leaks between its episodes, or it reads its row")


def _has_spawned(rng: np.random.Generator) -> bool:
    seeds: Any = rng.bit_generator.seed_seq
    return bool(seeds.n_children_spawned)
