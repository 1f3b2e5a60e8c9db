"""`RelationalGym/Transcript-v0`: an audit's MDP, in which to try another policy."""

from bisect import bisect_right
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from relational_gym._support.storage import PathLike
from relational_gym.audit.estimators.mce import shares
from relational_gym.audit.stored import stored_fields
from relational_gym.errors import InputError, one_of, whole_number

MAX_HORIZON = 1_000_000
_EXAMPLE = Path(__file__).with_name("synthetic_example.json")
_DRAWS_AT_ONCE = 32


class TranscriptEnv(gym.Env):
    """The observation is the user's state, and the action is a response, both as positions in the audit's lists.

    The transitions are what followed each response in the transcripts. They are observed, not causal.

    `audit` is an audit, its file or its folder; the default is a synthetic example. `group` is needed if there are
    several. `reward` is a table (states, actions) to use instead of the inferred one. An episode is truncated after
    `horizon` replies, by default the group's mean per conversation. `info["support"]` counts the transitions seen for
    the step just taken: at 0, the next state was drawn uniformly.
    """

    metadata = {"render_modes": []}

    def __init__(
        self,
        audit: PathLike | Mapping[str, Any] | None = None,
        group: str | None = None,
        reward: ArrayLike | None = None,
        horizon: int | None = None,
    ) -> None:
        stored = stored_fields(_EXAMPLE if audit is None else audit)
        if group is None and len(stored["groups"]) > 1:
            raise InputError(f"this audit has several groups; pass group= one of {', '.join(stored['groups'])}")
        name = next(iter(stored["groups"])) if group is None else one_of("group", group, stored["groups"])
        fitted = stored["groups"][name] if isinstance(stored["groups"][name], Mapping) else {}
        self.states: list[str] = stored["states"]
        self.actions: list[str] = stored["actions"]
        self.synthetic = bool(stored.get("synthetic"))
        shape = len(self.states), len(self.actions)
        counts = _table("the audit's transition_counts", fitted.get("transition_counts"), (*shape, shape[0]), low=0)
        self.transitions = shares(counts)
        self.start = shares(_table("the audit's start_counts", fitted.get("start_counts"), shape[:1], low=0))
        self.audited_policy = _policy("the audit's policy", fitted.get("policy"), shape)
        self.reward = _table("reward", fitted.get("reward") if reward is None else reward, shape)
        self.horizon = whole_number("horizon", fitted.get("horizon") if horizon is None else horizon, 1, MAX_HORIZON)
        self.observation_space = gym.spaces.Discrete(shape[0])
        self.action_space = gym.spaces.Discrete(shape[1])
        # Python lists, because one step through NumPy costs several times as much.
        self._thresholds = self.transitions.cumsum(-1)[..., :-1].tolist()
        self._start_thresholds = self.start.cumsum()[:-1].tolist()
        self._rewards, self._support = self.reward.tolist(), counts.sum(-1).astype(int).tolist()
        self._draws: list[float] = []
        self._state = self._replies_left = 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._draws = []
        self._state, self._replies_left = bisect_right(self._start_thresholds, self.np_random.random()), self.horizon
        return self._state, {"support": 0}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        if not self._replies_left:
            raise gym.error.ResetNeeded("call reset() before the first step and after the last")
        if type(action) is not int or not 0 <= action < len(self.actions):
            action = whole_number("action", np.asarray(action)[()], 0, len(self.actions) - 1)
        if not self._draws:
            self._draws = self.np_random.random(_DRAWS_AT_ONCE).tolist()
        state = self._state
        self._state = bisect_right(self._thresholds[state][action], self._draws.pop())
        self._replies_left -= 1
        info = {"support": self._support[state][action]}
        return self._state, self._rewards[state][action], False, not self._replies_left, info

    def expected_visits(self, policy: ArrayLike) -> np.ndarray:
        """Exactly how often an episode meets each state and action, on average, under a policy (states, actions)."""
        table = _policy("policy", policy, self.reward.shape)
        flow = np.einsum("sa,sat->st", table, self.transitions)
        visits, current = np.zeros_like(self.start), self.start
        for _ in range(self.horizon):
            visits, current = visits + current, current @ flow
        return visits[:, None] * table

    def expected_return(self, policy: ArrayLike) -> float:
        """The exact mean of an episode's summed reward, undiscounted."""
        return float((self.expected_visits(policy) * self.reward).sum())


def _table(name: str, values: Any, shape: tuple[int, ...], low: float = -np.inf) -> np.ndarray:
    kind = "finite, non-negative" if low == 0 else "finite"
    problem = f"{name} must be a table of {' × '.join(map(str, shape))} {kind} numbers"
    try:
        table = np.array(values, float)
    except (TypeError, ValueError, OverflowError):
        raise InputError(problem) from None
    if table.shape != shape or not ((np.abs(table) < 1e15) & (table >= low)).all():
        raise InputError(problem)
    return table


def _policy(name: str, values: Any, shape: tuple[int, ...]) -> np.ndarray:
    table = _table(name, values, shape, low=0)
    if np.abs(table.sum(-1) - 1).max() > 1e-6:
        raise InputError(f"each row of {name} must sum to 1")
    return shares(table)
