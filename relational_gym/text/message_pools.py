"""The messages that each kind of simulated user may send at each stage, in the form that an agent is shown."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd

from relational_gym._support.storage import PathLike
from relational_gym.errors import InputError, one_of
from relational_gym.model import Model, ModelKnowledge, load_model
from relational_gym.tasks import Task
from relational_gym.text.corpus import EVERY_PROFILE, check_coverage, read_corpus, rows_of
from relational_gym.text.embedding_reader import EmbeddingReader
from relational_gym.text.reading import Reader
from relational_gym.text.shipped import shipped_messages

FORMS = ("text", "embeddings", "cues")


@dataclass(frozen=True, eq=False)
class Pools:
    """K kinds of user and Z stages, over a corpus of M messages."""

    texts: np.ndarray  # (M,)
    rows: np.ndarray  # every pool's messages, one pool after another
    starts: np.ndarray  # (K, Z): where each pool starts in `rows`
    sizes: np.ndarray  # (K, Z)

    def draw(self, kinds: Any, stages: Any, rng: np.random.Generator) -> Any:
        """A message's position for one user, or for each of a batch."""
        places = rng.random(np.shape(stages)) * self.sizes[kinds, stages]
        return self.rows[self.starts[kinds, stages] + places.astype(np.intp)]


def escalation_pools(
    model: Model, users: list[str], corpus: PathLike | pd.DataFrame | None, split: str | None
) -> Pools:
    """A user who is not one of the model's profiles gets the shipped messages of them all."""
    messages = _messages(model, corpus, split)
    if corpus is not None and set(users) - set(model.data["profiles"]) and (messages["profile"] != EVERY_PROFILE).any():
        raise InputError("a profile given as a pair needs a corpus with no profile column")
    return _pools(messages, model, users)


def task_pools(task: Task, corpus: PathLike | pd.DataFrame | None, split: str | None) -> Pools:
    """A kind that is named after a profile gets that profile's messages, and any other kind gets them all."""
    users, model = task.users, load_model()
    first_at_stage = (users.stages == users.stages[:, None]).argmax(1)
    if users.cues_follow_strategy or not np.allclose(users.cue_rates, users.cue_rates[:, :, first_at_stage]):
        raise InputError(f"in the task {task.name}, cues depend on more than the stage, which messages would not show")
    if list(task.stages) != model.data["stages"]:
        raise InputError(f"Messages needs a task with the stages {', '.join(model.data['stages'])}")
    return _pools(_messages(model, corpus, split), model, list(task.kinds))


class Display:
    """Puts a message where an observation had its cues.

    Whatever a wrapper appended was worked out from the simulated cues or the stage, so it is left out too.
    """

    def __init__(
        self, pools: Pools, knowledge: ModelKnowledge, space: gym.spaces.Box, show: str, reader: Reader | None
    ) -> None:
        self._context = slice(knowledge.layout.cues.stop, knowledge.layout.size)
        low, high = space.low[self._context], space.high[self._context]
        self._texts, self._numbers = pools.texts, None
        self.space: gym.Space
        if one_of("show", show, FORMS) == "text":
            if reader is not None:
                raise InputError('a reader is for show="cues" or show="embeddings"')
            text = gym.spaces.Text(max(map(len, pools.texts)), charset=frozenset("".join(pools.texts)))
            self.space = gym.spaces.Dict({"message": text, "context": gym.spaces.Box(low, high)})
            return
        if show == "cues":
            (reader or EmbeddingReader()).check_cues(knowledge.cues)
        self._numbers = _as_numbers(tuple(pools.texts), show, reader)
        least, most = np.full((2, self._numbers.shape[1]), [[0], [1]] if show == "cues" else [[-np.inf], [np.inf]])
        self.space = gym.spaces.Box(*np.hstack([[least, most], [low, high]]).astype(np.float32))

    def shown(self, observations: np.ndarray, messages: Any) -> Any:
        """For one observation and message, or for a batch of each."""
        context = observations[..., self._context]
        if self._numbers is not None:
            return np.concatenate([self._numbers[messages], context], axis=-1, dtype=np.float32)
        texts = self._texts[messages]
        return {"message": texts if isinstance(texts, str) else tuple(texts), "context": context}


def _messages(model: Model, corpus: PathLike | pd.DataFrame | None, split: str | None) -> pd.DataFrame:
    if corpus is not None:
        if split is not None:
            raise InputError("split chooses among the shipped messages; give it or a corpus, not both")
        return read_corpus(corpus, model)
    if model.data["stages"] != load_model().data["stages"]:
        raise InputError("the shipped messages are for Escalation-v0's stages; give this model a corpus of its own")
    shipped = shipped_messages(split or "evaluation")
    if not set(shipped["profile"]) <= set(model.data["profiles"]):
        shipped = shipped.drop(columns="profile")
    return read_corpus(shipped, model)


def _pools(messages: pd.DataFrame, model: Model, kinds: list[str]) -> Pools:
    check_coverage(messages, model, kinds)
    stages = messages["stage"].to_numpy()
    pools = [
        np.flatnonzero(rows_of(messages, model, kind) & (stages == stage))
        for kind in kinds
        for stage in range(len(model.data["stages"]))
    ]
    sizes = np.array([len(pool) for pool in pools])
    starts = sizes.cumsum() - sizes
    texts = messages["text"].to_numpy(object)
    return Pools(texts, np.concatenate(pools), starts.reshape(len(kinds), -1), sizes.reshape(len(kinds), -1))


@lru_cache(maxsize=4)
def _as_numbers(texts: tuple[str, ...], show: str, reader: Reader | None) -> np.ndarray:
    """(M, numbers), worked out once for all the environments of a process."""
    reader = reader or EmbeddingReader()
    if show == "embeddings":
        if not isinstance(reader, EmbeddingReader):
            raise InputError('show="embeddings" needs an EmbeddingReader')
        return reader.embed(texts)
    cues = reader.read_as_new(texts)
    if np.isnan(cues).any():
        raise OSError(f"{reader.name} left messages unread ({'; '.join(reader.counts)})")
    return cues
