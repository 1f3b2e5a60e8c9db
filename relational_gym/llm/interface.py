"""What is asked of a language model, what comes back, and what a back end must do."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

UNREADABLE = "the answer could not be read"
TOO_LONG = "the prompt is too long for the model"
CUT = "the answer was cut at the token limit"

Chat = tuple[tuple[str, str], ...]  # each message's role and content


@dataclass(frozen=True)
class Request:
    messages: Chat
    choices: tuple[str, ...] = ()  # the only valid answers; with none, the model writes freely
    max_tokens: int = 256  # of free writing, unless the back end was given a limit of its own
    temperature: float = 0.0  # of free writing; a choice is always the likeliest one
    seed: int = 0


@dataclass(frozen=True)
class Answer:
    text: str | None  # None when the answer is missing; free writing that was cut keeps its start
    scores: tuple[float, ...] | None = None  # each choice's log-probability, from back ends that know it
    problem: str = ""  # why it is missing or cut; never holds a message's text
    final: bool = True  # False when the model never finished, so that the job is not finished either
    sampled: bool = False  # a choice that a server drew at a temperature above 0

    @property
    def whole(self) -> bool:
        """Only a whole answer may be cached, or enter a corpus."""
        return self.text is not None and self.final and not self.problem


Deliver = Callable[[Mapping[int, Answer]], None]


class Backend(Protocol):
    @property
    def name(self) -> str:
        """The model, as outputs record it."""

    @property
    def identity(self) -> str:
        """Everything besides a request that decides its answer, for the cache."""

    def answer(self, requests: Sequence[Request], deliver: Deliver) -> None:
        """Pass every answer to `deliver`, by its request's position, as soon as it is known and from any thread."""


@runtime_checkable
class HoldsWeights(Protocol):
    """A back end that holds much memory."""

    def release(self) -> None:
        """Free it until the next request. A job calls this before it turns to another model."""


def without_system_role(messages: Chat) -> Chat:
    """For models that take no system message: its words open the first user message."""
    if len(messages) < 2 or messages[0][0] != "system":
        return messages
    (_, instructions), (role, content), *rest = messages
    return ((role, f"{instructions}\n\n{content}"), *rest)
