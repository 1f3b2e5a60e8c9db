"""The environment for agents that read text."""

from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd
from gymnasium.utils import RecordConstructorArgs

from relational_gym._support.storage import PathLike
from relational_gym.errors import InputError
from relational_gym.streams import stream
from relational_gym.text.corpus import check_coverage, read_corpus, rows_of
from relational_gym.wrappers.shared import knowledge_of


class Messages(gym.Wrapper, RecordConstructorArgs):
    """In place of the cues, shows a message drawn from those of `corpus` at the user's true profile and stage.

    An observation is {"message": text, "context": the previous strategy, one-hot, and the profile}. For one seed, the
    stages are those of the bare environment.
    """

    def __init__(self, env: gym.Env, corpus: PathLike | pd.DataFrame) -> None:
        RecordConstructorArgs.__init__(self, corpus=corpus if isinstance(corpus, pd.DataFrame) else str(corpus))
        super().__init__(env)
        knowledge = knowledge_of(env)
        inner: Any = env.unwrapped
        model, users, self._episode = inner.scenario.model, inner.scenario.users, inner.episode
        messages, profiles = read_corpus(corpus, model), list(model.data["profiles"])
        if set(users) - set(profiles) and (messages["profile"] >= 0).any():
            raise InputError("a profile given as a pair needs a corpus with no profile column")
        check_coverage(messages, model, users)
        self._pools = [
            [own["text"].tolist() for _, own in messages[rows_of(messages, model, user)].groupby("stage")]
            for user in users
        ]
        # Whatever a wrapper appended was worked out from the cues or the stage, so it is left out too.
        self._context = slice(knowledge.layout.cues.stop, knowledge.layout.size)
        box = inner.observation_space
        text = gym.spaces.Text(int(messages["text"].str.len().max()), charset=frozenset("".join(messages["text"])))
        context = gym.spaces.Box(box.low[self._context], box.high[self._context])
        self.observation_space = gym.spaces.Dict({"message": text, "context": context})
        self._rng = np.random.default_rng()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        if seed is not None:
            self._rng = stream(seed, "messages")
        return self._shown(observation), info

    def step(self, action: Any) -> Any:
        observation, *rest = self.env.step(action)
        return self._shown(observation), *rest

    def _shown(self, observation: np.ndarray) -> dict[str, Any]:
        pool = self._pools[self._episode.user][self._episode.stage]
        return {"message": pool[int(self._rng.random() * len(pool))], "context": observation[self._context]}
