"""Whole episodes, in the form that datasets hold."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from relational_gym.agent import Agent
from relational_gym.evaluation.rollout import TASK_CHUNK, Turn, chunk_sizes, chunks, rollout
from relational_gym.evaluation.views import bare_batch, with_views
from relational_gym.model import Scenario
from relational_gym.streams import sealed, stream
from relational_gym.tasks import Task
from relational_gym.tasks.logs import offline_logs


class Episode(NamedTuple):
    """T turns. Observations and infos begin with the reset's, so they have T + 1 entries."""

    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    terminations: np.ndarray
    truncations: np.ndarray
    infos: dict[str, np.ndarray]


def played_episodes(agent: Agent, problem: Scenario | Task, episodes: int, seed: int) -> Iterator[Episode]:
    """With the environment's own observations, whatever else the agent was shown."""
    layout = problem.knowledge.layout
    if isinstance(problem, Task):
        for index, n in enumerate(chunk_sizes(episodes, TASK_CHUNK)):
            rngs = stream(seed, "dataset users", index), sealed(stream(seed, "dataset agent", index))
            yield from _episodes(rollout(agent, with_views(bare_batch(problem, n), agent), *rngs), layout.size)
        return
    played = []
    for chunk in chunks(agent, problem, episodes, seed):
        for episode in _episodes(chunk.turns(agent), layout.size):
            episode.observations[:, layout.profile] = problem.shown_traits[chunk.user]  # a reference saw the true ones
            played.append(episode)
    yield from (played[index] for index in stream(seed, "dataset order").permutation(episodes))


def logged_episodes(task: Task, seed: int) -> Iterator[Episode]:
    logs = offline_logs(task, seed)
    for turns in logs.users:
        observations = np.vstack([logs.observations[turns.start], logs.next_observations[turns]])
        terminated, costs = logs.terminated[turns], np.append(0.0, logs.costs[turns])
        truncated = np.zeros_like(terminated)
        yield Episode(observations, logs.actions[turns], logs.rewards[turns], terminated, truncated, {"cost": costs})


def _episodes(turns: Iterable[Turn], observation_size: int) -> Iterator[Episode]:
    """A rollout's turns, episode by episode."""
    observations, infos = [], []
    steps: list[tuple[np.ndarray, ...]] = []
    for turn in turns:
        if not steps:
            observations.append(turn.observations[:, :observation_size].copy())
            infos.append(turn.previous_info)
        observations.append(turn.next_observations[:, :observation_size].copy())
        infos.append(turn.info)
        steps.append((turn.actions.astype(np.int64), turn.rewards, turn.terminated, turn.live))
    actions, rewards, terminated, live = (np.stack(column, 1) for column in zip(*steps, strict=True))
    shown = np.stack(observations, 1)
    columns = {key: np.stack([info[key] for info in infos], 1) for key in infos[0] if not key.startswith("_")}
    for slot, length in enumerate(live.sum(1)):
        is_last = np.arange(length) == length - 1
        yield Episode(
            shown[slot, : length + 1],
            actions[slot, :length],
            rewards[slot, :length],
            terminated[slot, :length],
            is_last & ~terminated[slot, :length],
            {key: column[slot, : length + 1] for key, column in columns.items()},
        )
