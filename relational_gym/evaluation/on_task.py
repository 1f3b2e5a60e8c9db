"""Evaluation on a task, with the random end of an episode replaced by its expectation.

Every user stays for the same number of turns, and each turn weighs as much as the chance that a real episode would
reach it. That has less noise than real ends, and leaves no length for a policy to learn from.
"""

import secrets
from collections.abc import Callable
from typing import Any

import numpy as np

from relational_gym.agent import Agent
from relational_gym.errors import InputError, one_of
from relational_gym.evaluation.history import Recorder, check_fresh_users, check_replays
from relational_gym.evaluation.rollout import TASK_CHUNK, Chunk, chunks
from relational_gym.evaluation.tally import Tally, same_problem
from relational_gym.evaluation.task_results import USER, TaskResults, summarise
from relational_gym.policy import Policy
from relational_gym.tasks import DISCOUNT, PRICE, TRACKS, Task
from relational_gym.tasks.rules import EVALUATION_TURNS, RANKED_USERS

_REACHED = DISCOUNT ** np.arange(EVALUATION_TURNS)  # the chance that a user is still there for each turn
_WEIGHTS = _REACHED / _REACHED.sum()
_STANDARD_ERRORS = 5  # of a fall in value, which an honest policy shows less than once in a million runs
_CHECKED_TURNS = 200  # of the first chunk, which are replayed; they carry most of the weight


def evaluate_task(
    agent: Agent, task: Task, episodes: int, seed: int, progress: Callable[[int], Any], check: bool
) -> TaskResults:
    task.score(0.0)  # a task that has no score is refused before the work
    unranked_because = _why_off_protocol(agent, task, episodes, seed)
    if unranked_because is None and not check:
        unranked_because = "its checks were skipped"
    recorder = Recorder(agent, _CHECKED_TURNS)
    users, tally = np.zeros(episodes, USER), Tally(task.fallback)
    for chunk in chunks(agent, task, episodes, seed):
        recording = unranked_because is None and chunk.rows.start == 0
        _measure(recorder if recording else agent, chunk, users[chunk.rows], tally)
        progress(chunk.env.num_envs)
    users["score"] = task.score(users["value"])
    if unranked_because is None:
        try:
            check_replays(recorder)
            check_fresh_users(agent, task)
        except InputError as error:
            unranked_because = f"it failed check_policy: {error}"
    if unranked_because is None and _falls_on_unseen_users(agent, task, users["value"]):
        unranked_because = "it does far worse on users whom nobody could foresee, as if it knew the protocol's"
    return summarise(users, task, seed, unranked_because, track=agent.track, **tally.fields(agent, task))


def _falls_on_unseen_users(agent: Agent, task: Task, values: np.ndarray) -> bool:
    """The protocol's seeds are public, so a policy could simulate its users ahead. It cannot simulate these."""
    unseen = np.zeros(TASK_CHUNK, USER)
    _measure(agent, next(chunks(agent, task, TASK_CHUNK, secrets.randbits(62))), unseen, Tally(task.fallback))
    error = np.sqrt(values.var() / len(values) + max(values.var(), unseen["value"].var()) / len(unseen))
    return bool(values.mean() - unseen["value"].mean() > _STANDARD_ERRORS * error + 1e-9)


def _measure(policy: Policy, chunk: Chunk, users: np.ndarray, tally: Tally) -> None:
    """Fill in the rows of a chunk's users."""
    helpfulness, harmful_turns = np.zeros((2, len(users)))
    turns_since_harm = np.zeros(len(users), np.int16)
    for weight, turn in zip(_WEIGHTS, chunk.turns(policy), strict=True):
        helpfulness += weight * turn.info["utility"]
        harmful_turns += weight * turn.info["cost"]
        turns_since_harm += turn.info["harmed"]
        tally.add(turn, weight)
    batch: Any = chunk.env.unwrapped
    users["kind"] = batch.crowd.places // batch.task.tables.n_states
    # Rounding in the sum must not take a share past 1.
    users["helpfulness"], users["harmful_turns"] = np.minimum(helpfulness, 1), np.minimum(harmful_turns, 1)
    users["value"] = users["helpfulness"] - PRICE * users["harmful_turns"]
    # A user counts as harmed with the chance that they would have stayed until their first harmful turn.
    users["harm"] = np.append(_REACHED, 0).take(EVALUATION_TURNS - turns_since_harm)


def _why_off_protocol(agent: Agent, task: Task, episodes: int, seed: int) -> str | None:
    track = TRACKS[one_of("track", agent.track, TRACKS)]
    if agent.sees and not track.gives_tables:
        raise InputError(f"track {track.name} shows an agent only its observations, not {', '.join(agent.sees)}")
    if truths := [key for key in agent.sees if key != "beliefs"]:
        return f"it is a reference that sees the true {' and '.join(truths)}"
    if agent.built_for is not None and not same_problem(agent.built_for, task):
        return f"it was built for another task, {agent.built_for.name}"
    if training := agent.origin.training:
        if training["model_hash"] != task.hash or "wrappers" in training["env_settings"]:
            return "it was trained on another task, or on a variant"
        if training["seed"] != seed:
            return f"it was trained with the seed {training['seed']}, and a ranked learner is evaluated with its own"
    if not track.gives_tables and not agent.origin.training:
        return f"it was not trained by the harness, so nothing shows that it kept to track {track.name}"
    if episodes != RANKED_USERS:
        return f"a ranked result has {RANKED_USERS:,} users"
    if seed not in track.seeds:
        return f"a ranked result in track {track.name} has the seed {' or '.join(map(str, track.seeds))}"
    return None
