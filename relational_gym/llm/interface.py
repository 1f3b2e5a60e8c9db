"""What is asked of a language model, what comes back, and what a back end must do."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

UNREADABLE = "the answer could not be read"
TOO_LONG = "the prompt is too long for the model"


@dataclass(frozen=True)
class Request:
    messages: tuple[tuple[str, str], ...]  # (role, content)
    choices: tuple[str, ...] = ()  # the only valid answers; with none, the model writes freely
    max_tokens: int = 256  # of free writing
    temperature: float = 0.0  # of free writing; a choice is always the likeliest one
    seed: int = 0


@dataclass(frozen=True)
class Answer:
    text: str | None  # None when the answer is missing
    scores: tuple[float, ...] | None = None  # each choice's log-probability, from back ends that know it
    problem: str = ""  # why it is missing; never holds a message's text
    final: bool = True  # False when the model never answered, so that a later run asks again


Deliver = Callable[[Mapping[int, Answer]], None]


class Backend(Protocol):
    """One that holds much memory may also have `release()`, which a job calls before it turns to another model."""

    @property
    def name(self) -> str:
        """The model, as outputs record it."""

    @property
    def identity(self) -> str:
        """Everything besides a request that decides its answer, for the cache."""

    def answer(self, requests: Sequence[Request], deliver: Deliver) -> None:
        """Pass every answer to `deliver`, by its request's position, as soon as it is known and from any thread."""
