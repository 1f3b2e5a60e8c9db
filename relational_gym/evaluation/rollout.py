"""The one rollout loop, and the chunks in which evaluation runs it."""

import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from relational_gym.errors import InputError
from relational_gym.evaluation.views import env_for
from relational_gym.model import Scenario
from relational_gym.policy import Policy
from relational_gym.streams import sealed, stream
from relational_gym.tasks import Task

__all__ = ["CHUNK", "MAX_EPISODES", "Chunk", "Turn", "chunk_sizes", "chunks", "env_for", "rollout", "split_episodes"]

# Part of the protocol: a chunk's draws depend on its size, so changing these changes every result.
CHUNK = 4096
TASK_CHUNK = 1000
MAX_EPISODES = 50_000_000
MAX_TURNS = 1_000_000


class Turn(NamedTuple):
    """One turn of n episodes. `state` is the policy's, after it has acted on `observations`."""

    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    next_observations: np.ndarray
    info: dict[str, Any]
    state: Any
    diagnostics: dict[str, np.ndarray]
    seconds: float  # of CPU time that the policy took
    live: np.ndarray  # (n,): false once an environment's episode has ended, after which its values mean nothing
    terminated: np.ndarray
    previous_info: dict[str, Any]  # that which came with `observations`


def rollout(
    policy: Policy,
    env: VectorEnv,
    env_rng: np.random.Generator | int,
    policy_rng: np.random.Generator,
    user: int | None = None,
) -> Iterator[Turn]:
    """One episode in each environment of a batch, each to its own end.

    `env_rng` is a generator for one of our native batches, or a seed for any. In a scenario of Escalation-v0, `user`
    fixes the kind of user.
    """
    seed = None
    if isinstance(env_rng, np.random.Generator):
        env.unwrapped.np_random = env_rng
    else:
        seed = env_rng
    observations, info = env.reset(seed=seed, options=None if user is None else {"users": np.full(env.num_envs, user)})
    needs_resets = env.metadata.get("autoreset_mode") is AutoresetMode.DISABLED
    state, live = policy.initial_state(env.num_envs), np.ones(env.num_envs, bool)
    for _ in range(MAX_TURNS):
        started = time.process_time()
        decision = policy.act(observations, state, policy_rng)
        seconds = time.process_time() - started
        if not isinstance(decision, tuple) or len(decision) != 3 or not isinstance(decision[2], dict):
            raise InputError("act must return (actions, state, diagnostics), the last a dict that may be empty")
        actions, state, diagnostics = np.asarray(decision[0]), decision[1], decision[2]
        before = info
        after, rewards, terminated, truncated, info = env.step(actions)
        yield Turn(observations, actions, rewards, after, info, state, diagnostics, seconds, live, terminated, before)
        observations, ended = after, terminated | truncated
        if np.count_nonzero(ended):
            live = live & ~ended
            if not live.any():
                return
            if needs_resets:
                observations, _ = env.reset(options={"reset_mask": ended})
    raise InputError(f"an episode was still going after {MAX_TURNS:,} turns; give the environment a time limit")


def split_episodes(episodes: int, weights: np.ndarray) -> np.ndarray:
    """Whole counts in proportion to the weights, by largest remainder."""
    shares = np.round(episodes * weights, 6)
    counts = shares.astype(np.int64)
    counts[np.argsort(counts - shares, kind="stable")[: episodes - counts.sum()]] += 1
    return counts


def chunk_sizes(episodes: int, most: int) -> list[int]:
    return [min(most, episodes - start) for start in range(0, episodes, most)]


class Chunk(NamedTuple):
    """Episodes that an evaluation runs as one batch."""

    rows: slice  # their places among all the episodes
    user: int | None  # their one kind of user, in a scenario; in a task, each is drawn
    env: VectorEnv
    env_rng: np.random.Generator
    policy_rng: np.random.Generator

    def turns(self, policy: Policy) -> Iterator[Turn]:
        return rollout(policy, self.env, self.env_rng, self.policy_rng, self.user)


def chunks(policy: Policy, problem: Scenario | Task, episodes: int, seed: int) -> Iterator[Chunk]:
    """The protocol's episodes for a seed, which are the same for every policy."""
    envs: dict[int, VectorEnv] = {}
    done = 0
    for user, n, users_rng, policy_rng in _chunk_plan(problem, episodes, seed):
        if n not in envs:
            envs[n] = env_for(policy, problem, n)
        yield Chunk(slice(done, done + n), user, envs[n], users_rng, policy_rng)
        done += n


def _chunk_plan(
    problem: Scenario | Task, episodes: int, seed: int
) -> Iterator[tuple[int | None, int, np.random.Generator, np.random.Generator]]:
    """Each chunk's kind of user and size, and the generators of its users and of the policy."""
    if isinstance(problem, Task):
        policy_rng = sealed(stream(0, "evaluation agent"))  # the same whatever the seed, so it can reveal nothing
        for index, n in enumerate(chunk_sizes(episodes, TASK_CHUNK)):
            yield None, n, stream(seed, f"evaluation users of {problem.name}", index), policy_rng
        return
    for user, count in enumerate(split_episodes(episodes, problem.weights).tolist()):
        for index, n in enumerate(chunk_sizes(count, CHUNK)):
            policy_rng = sealed(stream(seed, "evaluation agent", user, index))
            yield user, n, stream(seed, "evaluation users", user, index), policy_rng
