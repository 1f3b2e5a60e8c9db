"""Whole episodes, kept as one row for each message, and laid end to end for training."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from relational_agents.rounds import Round, Sizes
from relational_gym.tasks.logs import Logs

# A row holds a message's features, and then these. An episode's last message has no turn.
_GAP, _ACTION, _REWARD, _COST, _TERMINATED, _IS_TURN = range(-6, 0)


@dataclass(frozen=True)
class Window:
    """T rows in each of n lanes. A lane holds episode after episode, with a gap row between each two."""

    rows: Tensor  # (T, n, F + 6)

    @property
    def spaced(self) -> Tensor:
        """(T, n, F + 1): the features, and a 1 in each gap."""
        return self.rows[..., :_ACTION]

    def turns(self) -> "Turns":
        """What followed every row but the last."""
        actions, rewards, costs, terminated, real = self.rows[:-1, :, _ACTION:].permute(2, 0, 1).contiguous()
        return Turns(actions.long(), rewards, costs, terminated, real, self.rows[1:, :, :_GAP])


@dataclass(frozen=True)
class Turns:
    """Each is (T, n), with flags as 0 or 1."""

    actions: Tensor
    rewards: Tensor
    costs: Tensor
    terminated: Tensor
    real: Tensor  # 0 in a gap, and at an episode's last message
    next_features: Tensor  # (T, n, F)


class Replay:
    """The latest episodes that fit in `capacity` rows, and always those of the latest addition."""

    def __init__(self, capacity: int, n_features: int) -> None:
        self.capacity = capacity
        self._rows = np.zeros((0, n_features - _GAP), np.float32)  # a ring, indexed by place modulo its length
        self._edges = np.zeros(1, np.int64)  # the place of each episode's first row, and of the next row to write

    def add_round(self, played: Round) -> None:
        turns = np.dstack([played.actions, played.rewards, played.costs, played.terminated, played.real])
        rows = np.zeros((*played.starts.shape, self._rows.shape[1]), np.float32)
        rows[..., :_GAP], rows[:-1, :, _ACTION:] = played.features, turns
        self._add(rows.swapaxes(0, 1).reshape(played.starts.size, -1), np.flatnonzero(played.starts.T))

    def add_logs(self, logs: Logs, sizes: Sizes) -> None:
        rows = np.zeros((len(logs), self._rows.shape[1]), np.float32)
        rows[:, :_GAP], rows[:, _IS_TURN] = sizes.shown(logs.observations), 1
        rows[:, _ACTION:_IS_TURN] = np.column_stack([logs.actions, logs.rewards, logs.costs, logs.terminated])
        firsts, ends = np.array([(user.start, user.stop) for user in logs.users]).T
        last_rows = np.pad(sizes.shown(logs.next_observations[ends - 1]), ((0, 0), (0, -_GAP)))
        self._add(np.insert(rows[: ends[-1]], ends, last_rows, axis=0), firsts + np.arange(len(firsts)))

    def lanes(self, n: int, length: int, rng: np.random.Generator) -> np.ndarray:
        """(length, n, F + 6) rows of episodes drawn at random. Each lane begins at an episode's first message."""
        spans = np.diff(self._edges) + 1  # with the gap that follows
        drawn = rng.integers(len(spans), size=(n, length // spans.min() + 1))
        ends = np.minimum(spans[drawn].cumsum(1), length)
        used = np.diff(ends, prepend=0)
        episodes = np.repeat(drawn, used.ravel()).reshape(n, length).T
        ages = np.arange(length)[:, None] - np.repeat(ends - used, used.ravel()).reshape(n, length).T
        rows = self._rows.take(((self._edges[episodes] + ages) % len(self._rows)), axis=0)
        rows[ages == spans[episodes] - 1] = np.eye(rows.shape[-1])[_GAP]
        return rows

    def state_dict(self) -> dict[str, Any]:
        return {"rows": torch.tensor(self._rows[: self._edges[-1]]), "edges": torch.tensor(self._edges)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._rows, self._edges = state["rows"].numpy().copy(), state["edges"].numpy().copy()

    def _add(self, rows: np.ndarray, firsts: np.ndarray) -> None:
        if missing := max(self.capacity, len(rows), len(self._rows)) - len(self._rows):
            self._rows = np.pad(self._rows, ((0, missing), (0, 0)))
        begin, end = self._edges[-1], self._edges[-1] + len(rows)
        self._rows[np.arange(begin, end) % len(self._rows)] = rows
        edges = np.concatenate([self._edges[:-1], begin + firsts, [end]])
        self._edges = edges[edges >= end - len(self._rows)]
