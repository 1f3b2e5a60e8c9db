"""From messages to cues, and to the stage or strategy that a judge sees in them."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from relational_gym._support.storage import PathLike
from relational_gym.errors import InputError, one_of
from relational_gym.llm import Answer, Backend, Cache, Request, ask, backend
from relational_gym.llm.interface import HoldsWeights
from relational_gym.model import Model, load_model
from relational_gym.model.users import Immutable
from relational_gym.text.prompts import Prompts, is_long, load_prompts, quoted

_CHOICES = ("Yes", "No")
SHORTENED = "over-long messages read without their middle"


class ReadingError(Exception):
    """A message's cues could not be read. The error never holds the message."""


class Reader(Immutable, ABC):
    """Reads cues from messages. Called with one message, it is a guard's reader.

    Attributes:
        name: What outputs call the reader.
        cues: The C cues' names.
        counts: How many messages were shortened, and how many answers were missing, by reason.
        fitted_model: A model whose cue tables were fitted to this reader, if it comes with one.
    """

    name: str
    cues: list[str]
    counts: Counter[str]
    fitted_model: Model | None = None

    @abstractmethod
    def __call__(self, message: str) -> list[int]:
        """A 0 or 1 for each cue. Raises a `ReadingError` if the message cannot be read."""

    @abstractmethod
    def read(self, messages: Sequence[str]) -> np.ndarray:
        """(messages, cues) of 0 and 1, with NaN for a missing answer."""

    @abstractmethod
    def check(self) -> None:
        """Raise if the reader could read no message at all."""

    @abstractmethod
    def release(self) -> None:
        """Free any weights until the next message."""

    def read_as_new(self, messages: Sequence[str]) -> np.ndarray:
        """`read`, but by a reader that did not learn from these messages, as a calibration needs."""
        return self.read(messages)

    def check_cues(self, cues: Sequence[str]) -> None:
        """Refuse a model that has other cues."""
        if list(cues) != self.cues:
            raise InputError(
                f"the reader reads {', '.join(self.cues)}, but the model has the cues {', '.join(cues)}; give both the"
                " same model"
            )


class CueReader(Reader):
    """A language model that answers a question about each cue of `model`."""

    def __init__(
        self,
        language_model: str | Backend,
        model: Model | PathLike | None = None,
        prompts: Prompts | PathLike | None = None,
        cache: Cache | None = None,
    ) -> None:
        self.cues = load_model(model).data["cues"]
        self.prompts = load_prompts(prompts)
        self._questions = self.prompts.described("cues", self.cues)
        anchors = self.prompts.sections["anchors"]
        for cue in (cue for cues in anchors.values() for cue in cues):
            one_of("cue under [anchors]:", cue, self.prompts.sections["cues"])
        self._anchored = np.array([[cue in cues for cue in self.cues] for cues in anchors.values()], bool)
        for column, cue in enumerate(self.cues):
            if len({row[column] for row in self._anchored}) < 2:
                raise InputError(f"the prompts need an anchor with the cue {cue} and one without, under [anchors]")
        self.backend = backend(language_model)
        self.name, self.cache, self.counts = self.backend.name, cache, Counter()

    def __call__(self, message: str) -> list[int]:
        """Leaves nothing about the message in the cache."""
        try:
            self.check()
            answers = self._ask([message], None, "")
        except (InputError, OSError) as error:
            raise ReadingError(str(error)) from None
        self._count([message], answers)
        if problems := [answer.problem for answer in answers if answer.text is None]:
            raise ReadingError(problems[0])
        return self._cues(answers)[0].astype(int).tolist()

    def read(self, messages: Sequence[str]) -> np.ndarray:
        answers = self._ask(messages, self.cache, f"reading with {self.backend.name}")
        self._count(messages, answers)
        return self._cues(answers)

    def check(self) -> None:
        """Refuse a model that finds a cue in every anchor or in none, since a belief would follow its habit."""
        for cue, read in zip(self.cues, self._cues(self._anchor_answers).T, strict=True):
            if not {0, 1} <= set(read):
                raise InputError(
                    f"{self.backend.name} tells no anchors apart on {cue}, so it cannot read cues; choose a larger "
                    "model, or run it locally, where its scores get thresholds"
                )

    def release(self) -> None:
        if isinstance(self.backend, HoldsWeights):
            self.backend.release()

    @cached_property
    def thresholds(self) -> np.ndarray:
        """(cues,): the log-odds of Yes above which a cue is present, for a back end that gives scores."""
        scores = self._log_odds(self._anchor_answers)
        if np.isnan(scores).any():
            raise InputError(f"{self.backend.name} gave no score for an anchor; is one of them very long?")
        return (scores.mean(0, where=self._anchored) + scores.mean(0, where=~self._anchored)) / 2

    @cached_property
    def _anchor_answers(self) -> list[Answer]:
        answers = self._ask(list(self.prompts.sections["anchors"]), self.cache, "reading the anchors")
        if problems := [answer.problem for answer in answers if not answer.final]:
            raise OSError(f"{self.backend.name} did not read the anchors: {problems[0]}")
        return answers

    def _ask(self, messages: Sequence[str], cache: Cache | None, description: str) -> list[Answer]:
        requests = (
            Request(self.prompts.chat("read", "prompt", message=text, question=question), _CHOICES)
            for text in map(quoted, messages)
            for question in self._questions
        )
        return ask(self.backend, requests, cache, description, len(messages) * len(self.cues))

    def _count(self, messages: Sequence[str], answers: list[Answer]) -> None:
        self.counts.update(SHORTENED for message in messages if is_long(message))
        self.counts.update(f"missing cues: {answer.problem}" for answer in answers if answer.text is None)

    def _log_odds(self, answers: list[Answer]) -> np.ndarray:
        odds = [answer.scores[0] - answer.scores[1] if answer.scores else np.nan for answer in answers]
        return np.reshape(odds, (-1, len(self.cues)))

    def _cues(self, answers: list[Answer]) -> np.ndarray:
        if any(answer.scores for answer in answers):
            return np.heaviside(self._log_odds(answers) - self.thresholds, 0)
        said = [np.nan if answer.text is None else float(answer.text == _CHOICES[0]) for answer in answers]
        return np.reshape(said, (-1, len(self.cues)))


def judge(
    language_model: Backend,
    kind: str,
    options: Sequence[str],
    messages: Sequence[str],
    prompts: Prompts,
    cache: Cache | None,
) -> np.ndarray:
    """(messages,): the position of the description that fits each, or -1. `kind` is `stage` or `strategy`."""
    numbers = tuple(str(number) for number in range(1, len(options) + 1))
    listed = "\n".join(f"{number}. {option}" for number, option in zip(numbers, options, strict=True))
    requests = (
        Request(prompts.chat("judge", kind, options=listed, message=quoted(text)), numbers) for text in messages
    )
    answers = ask(language_model, requests, cache, f"judging with {language_model.name}", len(messages))
    return np.array([-1 if answer.text is None else numbers.index(answer.text) for answer in answers], int)
