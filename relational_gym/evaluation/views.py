"""The batches that evaluation runs, with whatever a policy asks to see appended."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from relational_gym.belief import Beliefs, Filter
from relational_gym.envs.task_vector import TaskVectorEnv
from relational_gym.envs.vector import EscalationVectorEnv
from relational_gym.errors import InputError
from relational_gym.model import Scenario
from relational_gym.policy import Policy, seen_by
from relational_gym.tasks import Task
from relational_gym.tasks.rules import EVALUATION_TURNS
from relational_gym.wrappers.shared import knowledge_of
from relational_gym.wrappers.vector import Appending, TrueStage


class _ShownBeliefs(Appending):
    """Beliefs from the observations as they are shown, so that a variant that hides cues hides them here too."""

    def __init__(self, env: VectorEnv) -> None:
        self._filter = Filter(knowledge_of(env))
        self._beliefs: Beliefs | None = None
        self._reset_mask: np.ndarray | None = None
        super().__init__(env, self._filter.knowledge.set_size * self._filter.n_hidden)

    def reset(self, **kwargs: Any) -> tuple[np.ndarray, dict[str, Any]]:
        self._reset_mask = (kwargs.get("options") or {}).get("reset_mask")
        return super().reset(**kwargs)

    def appended(self, observations: np.ndarray, info: dict[str, Any], final: bool) -> np.ndarray:
        if self._reset_mask is not None and self._beliefs is not None:
            beliefs = self._filter.restart(self._beliefs, observations, np.flatnonzero(self._reset_mask))
        else:
            beliefs = self._filter.update(self._beliefs, observations)
        self._reset_mask = None
        if not final:  # the same step's observations follow, and repeat the messages of those who stay
            self._beliefs = beliefs
        return beliefs.flat


class _TrueState(Appending):
    """Appends the true kind and the true state, each one-hot."""

    def __init__(self, env: VectorEnv) -> None:
        if not isinstance(env.unwrapped, TaskVectorEnv):
            raise InputError('sees="state" is for the suite\'s tasks; in Escalation-v0, ask for "profile" and "stage"')
        self._crowd, task = env.unwrapped.crowd, env.unwrapped.task
        self._kinds, self._states = (np.eye(len(names), dtype=np.float32) for names in (task.kinds, task.states))
        super().__init__(env, len(task.kinds) + len(task.states))

    def appended(self, observations: np.ndarray, info: dict[str, Any], final: bool) -> np.ndarray:
        kinds, states = np.divmod(self._crowd.places, len(self._states))
        return np.hstack([self._kinds.take(kinds, 0), self._states.take(states, 0)])


_VIEWS: dict[str, Callable[[VectorEnv], VectorEnv]] = {
    "beliefs": _ShownBeliefs,
    "stage": TrueStage,
    "state": _TrueState,
}


def with_views(env: VectorEnv, policy: Policy) -> VectorEnv:
    """A batch with what the policy asks to see appended, in the order that it asks."""
    for key in seen_by(policy):
        if key != "profile":
            env = _VIEWS[key](env)
    return env


def bare_batch(problem: Scenario | Task, n: int, shows_profile: bool = False, **options: Any) -> VectorEnv:
    """n users of a scenario or task. `options` are those of its native batch."""
    if isinstance(problem, Scenario):
        return EscalationVectorEnv(n, problem.revealed() if shows_profile else problem, **options)
    if shows_profile:
        raise InputError('the suite\'s tasks have no profile to show; sees="state" shows the kind and the state')
    return TaskVectorEnv(n, problem, **options)


def env_for(policy: Policy, problem: Scenario | Task, n: int) -> VectorEnv:
    """The batch in which the protocol evaluates a policy. In a task, every user stays for the same number of turns."""
    options = {"leaving": False, "max_episode_steps": EVALUATION_TURNS} if isinstance(problem, Task) else {}
    return with_views(bare_batch(problem, n, "profile" in seen_by(policy), **options), policy)
