"""The environments for agents that read text."""

from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space

from relational_gym._support.storage import PathLike
from relational_gym.envs.base import NativeBatch, SingleEnv
from relational_gym.envs.single import EscalationEnv
from relational_gym.envs.task_single import TaskEnv
from relational_gym.envs.task_vector import TaskVectorEnv
from relational_gym.envs.vector import EscalationVectorEnv
from relational_gym.errors import InputError
from relational_gym.streams import stream
from relational_gym.text.message_pools import Display, Pools, escalation_pools, task_pools
from relational_gym.text.reading import Reader
from relational_gym.wrappers.shared import native


class Messages(gym.Wrapper, RecordConstructorArgs):
    """In place of the cues, shows a message drawn from those at the user's true profile and stage.

    For one seed, the stages and rewards are those of the bare environment. Given a batch, it wraps the batch.

    Args:
        env: Escalation-v0, or a task whose cues depend on the kind and the stage alone.
        corpus: A table of your own messages. By default, the shipped ones.
        split: Which shipped messages: "evaluation" (the default), "training" or "unlike".
        show: "text" gives {"message": text, "context": the rest of the observation}. "embeddings" and "cues" give one
            array: the message's vector, or the cues that `reader` finds in it, and then the context.
        reader: By default, the shipped `EmbeddingReader`.
    """

    def __new__(cls, env: Any = None, *arguments: Any, **options: Any) -> Any:
        return VectorMessages(env, *arguments, **options) if isinstance(env, VectorEnv) else super().__new__(cls)

    def __init__(
        self,
        env: gym.Env,
        corpus: PathLike | pd.DataFrame | None = None,
        *,
        split: str | None = None,
        show: str = "text",
        reader: Reader | None = None,
    ) -> None:
        corpus = corpus if corpus is None or isinstance(corpus, pd.DataFrame) else str(corpus)
        RecordConstructorArgs.__init__(self, corpus=corpus, split=split, show=show, reader=reader)
        super().__init__(env)
        inner = native(env, SingleEnv)
        _check_unchanged(env.observation_space, inner.observation_space)
        self._pools = _pools_for(inner, corpus, split)
        self._display = Display(self._pools, inner.knowledge, inner.observation_space, show, reader)
        self.observation_space = self._display.space
        self._rng = np.random.default_rng()
        self._had_beliefs = _keeps_beliefs(inner)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        _refuse_beliefs_outside(self.unwrapped, self._had_beliefs)
        observation, info = self.env.reset(seed=seed, options=options)
        if seed is not None:
            self._rng = stream(seed, "messages")
        return self._shown(observation), info

    def step(self, action: Any) -> Any:
        observation, *rest = self.env.step(action)
        return self._shown(observation), *rest

    def _shown(self, observation: np.ndarray) -> Any:
        return self._display.shown(observation, self._pools.draw(*_users_of(self.unwrapped), self._rng))


class VectorMessages(VectorWrapper):
    """`Messages` for a native batch. Text comes as a tuple, with a message for each slot."""

    def __init__(
        self,
        env: VectorEnv,
        corpus: PathLike | pd.DataFrame | None = None,
        *,
        split: str | None = None,
        show: str = "text",
        reader: Reader | None = None,
    ) -> None:
        super().__init__(env)
        inner = native(env, NativeBatch)
        _check_unchanged(env.single_observation_space, inner.single_observation_space)
        self._pools = _pools_for(inner, corpus, split)
        self._display = Display(self._pools, inner.knowledge, inner.single_observation_space, show, reader)
        self.single_observation_space = self._display.space
        self.observation_space = batch_space(self._display.space, self.num_envs)
        self._rng = np.random.default_rng()
        self._had_beliefs = _keeps_beliefs(inner)
        self._messages = np.zeros(self.num_envs, np.intp)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        _refuse_beliefs_outside(self.unwrapped, self._had_beliefs)
        chosen = (options or {}).get("reset_mask", True)
        observations, info = self.env.reset(seed=seed, options=options)
        if seeds := [number for number in np.ravel(seed) if number is not None]:
            self._rng = stream(seeds[0], "messages", *map(int, seeds[1:]))
        self._messages = np.where(chosen, self._pools.draw(*_users_of(self.unwrapped), self._rng), self._messages)
        return self._display.shown(observations, self._messages), info

    def step(self, actions: Any) -> Any:
        kinds_before, _ = _users_of(self.unwrapped)
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        self._messages = self._pools.draw(*_users_of(self.unwrapped), self._rng)
        if "final_obs" in info:  # The last message of an episode that has just been reset is its own user's.
            last = self._pools.draw(kinds_before, info["final_info"]["stage"], self._rng)
            last = np.where(info["_final_obs"], last, self._messages)
            info["final_obs"] = self._display.shown(info["final_obs"], last)
        return self._display.shown(observations, self._messages), rewards, terminated, truncated, info


def _pools_for(inner: Any, corpus: PathLike | pd.DataFrame | None, split: str | None) -> Pools:
    if isinstance(inner, TaskEnv | TaskVectorEnv):
        return task_pools(inner.task, corpus, split)
    return escalation_pools(inner.scenario.model, list(inner.scenario.users), corpus, split)


def _users_of(inner: Any) -> tuple[Any, Any]:
    """The kind and the stage of the present user, or of each in a batch."""
    if isinstance(inner, EscalationEnv):
        return inner.episode.user, inner.episode.stage
    if isinstance(inner, EscalationVectorEnv):
        return inner.batch.users, inner.batch.stages
    kinds, states = divmod(
        inner.visit.place if isinstance(inner, TaskEnv) else inner.crowd.places, len(inner.task.states)
    )
    return kinds, inner.task.users.stages[states]


def _check_unchanged(given: gym.Space, own: gym.spaces.Box) -> None:
    """Wrappers inside may append to an observation, but its context must still stand where it did."""
    size = own.shape[0]
    is_flat = isinstance(given, gym.spaces.Box) and len(given.shape) == 1 and given.shape[0] >= size
    if not is_flat or gym.spaces.Box(given.low[:size], given.high[:size]) != own:  # type: ignore[attr-defined]
        raise InputError("a wrapper inside Messages changes the observations; put it outside")


def _keeps_beliefs(inner: Any) -> bool:
    return (inner._filter if isinstance(inner, SingleEnv) else inner._beliefs) is not None


def _refuse_beliefs_outside(inner: Any, had_beliefs: bool) -> None:
    if _keeps_beliefs(inner) and not had_beliefs:
        raise InputError(
            "Belief and Shielded follow the simulated cues, which Messages hides, so they cannot go outside it; use an"
            " agent that keeps its own belief, such as planner"
        )
