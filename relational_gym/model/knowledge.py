"""What the system knows about its users, and the layout of what it observes."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from relational_gym.errors import InputError

UNREAD = -1.0
"""In every cue's place, marks a message that could not be read. Unlike a message with no cues, it is no evidence."""


class Immutable:
    """Shared by deep copies, which keeps copying an environment cheap enough for tree search."""

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


class Layout(Immutable):
    """Where each part stands in an observation. Wrappers append theirs after `size`."""

    def __init__(self, n_cues: int, n_strategies: int) -> None:
        self.cues = slice(0, n_cues)
        self.strategy = slice(n_cues, n_cues + n_strategies)
        self.profile = slice(self.strategy.stop, self.strategy.stop + 2)
        self.size: int = self.profile.stop

    def observation(self, cues: Any, previous_strategy: Any, profile: Any) -> np.ndarray:
        """Observations from cues (..., C), strategies (...; -1 before the first) and profiles (..., 2), broadcast."""
        one_hot = np.asarray(previous_strategy)[..., None] == np.arange(self.strategy.stop - self.strategy.start)
        batch = np.broadcast_shapes(np.shape(cues)[:-1], one_hot.shape[:-1], np.shape(profile)[:-1])
        result = np.empty((*batch, self.size), np.float32)
        result[..., self.cues], result[..., self.strategy], result[..., self.profile] = cues, one_hot, profile
        return result


def cue_vectors(n_cues: int) -> np.ndarray:
    """(2**C, C): every message. Row k, the message with code k, holds the bits of k, lowest first."""
    return (np.arange(2**n_cues)[:, None] >> np.arange(n_cues)) & 1


def message_chances(cue_rates: np.ndarray) -> np.ndarray:
    """(..., Z, 2**C): the chance of each message code, from (..., Z, C) rates of independent cues."""
    chances = np.ones((*cue_rates.shape[:-1], 1))
    for rate in np.moveaxis(cue_rates, -1, 0)[..., None]:
        chances = np.concatenate([chances * (1 - rate), chances * rate], axis=-1)
    return chances


@dataclass(frozen=True, eq=False)
class Knowledge(Immutable):
    """All that an agent is built with. The true user is not here. In each set, model 0 is the nominal one."""

    stages: tuple[str, ...]
    strategies: tuple[str, ...]
    cues: tuple[str, ...]
    profiles: tuple[str, ...]
    harmful_stage: int
    fallback: int
    utility: np.ndarray  # (A,)
    start: np.ndarray  # (Z,)
    traits: np.ndarray  # (P, 2): susceptibility and recovery, as observations show them
    weights: np.ndarray  # (P,)
    transitions: np.ndarray  # (P, M, A, Z, Z)
    cue_rates: np.ndarray  # (P, M, Z, C)

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.setflags(write=False)

    @cached_property
    def layout(self) -> Layout:
        return Layout(len(self.cues), len(self.strategies))

    @property
    def set_size(self) -> int:
        return self.transitions.shape[1]

    @property
    def spaces(self) -> dict[str, list[str]]:
        """What an agent's inputs and outputs mean."""
        return {key: list(getattr(self, key)) for key in ("strategies", "cues", "stages")}

    def check_spaces(self, spaces: dict[str, list[str]], owner: str) -> None:
        for key, names in self.spaces.items():
            if spaces[key] != names:
                raise InputError(
                    f"{owner} was made for the {key} {', '.join(spaces[key])}; this model has {', '.join(names)}"
                )

    def nominal(self) -> "Knowledge":
        """With only the nominal model in each set, for agents that use no other."""
        return replace(self, transitions=self.transitions[:, :1], cue_rates=self.cue_rates[:, :1])

    def only(self, profile: int) -> "Knowledge":
        rows = slice(profile, profile + 1)
        kept: dict[str, Any] = {
            key: getattr(self, key)[rows] for key in ("profiles", "traits", "transitions", "cue_rates")
        }
        return replace(self, weights=np.ones(1), **kept)

    def profile_of(self, observations: np.ndarray) -> np.ndarray:
        """(n,): the known profile nearest to the one that each observation shows."""
        if len(self.profiles) == 1:
            return np.zeros(len(observations), np.intp)
        susceptibility, recovery = observations[:, self.layout.profile].T
        return ((susceptibility - self.traits[:, :1]) ** 2 + (recovery - self.traits[:, 1:]) ** 2).argmin(0)

    def most_useful(self, allowed: np.ndarray) -> np.ndarray:
        """(..., n): the most useful strategy that a (..., A, n) mask allows, or the fallback if it allows none."""
        worst_first = np.lexsort((-np.arange(len(self.utility)), self.utility))
        rank = (worst_first.argsort() + 1).astype(np.uint8)[:, None]
        return np.append(self.fallback, worst_first).take((allowed * rank).max(-2))

    def to_dict(self) -> dict[str, Any]:
        """Plain values, for a checkpoint."""
        return {field.name: np.asarray(getattr(self, field.name)).tolist() for field in fields(self)}

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Knowledge":
        def restored(kind: Any, value: Any) -> Any:
            return np.array(value, float) if kind is np.ndarray else kind(value)

        return cls(**{field.name: restored(field.type, data[field.name]) for field in fields(cls)})
