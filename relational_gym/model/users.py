"""A model of users as tables: the one form that filters, solvers and simulations read.

Shapes: K kinds, S states, A strategies, C cues. A user's kind never changes, so each table holds one block for each.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np


class Immutable:
    """Shared by deep copies, which keeps copying an environment cheap enough for tree search."""

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


def freeze_arrays(record: object) -> None:
    """Tables are shared between environments and agents, so none of them may write to one."""
    for value in vars(record).values():
        if isinstance(value, np.ndarray):
            value.setflags(write=False)


def cue_vectors(n_cues: int) -> np.ndarray:
    """(2**C, C): every message. Row k, the message with code k, holds the bits of k, lowest first."""
    return (np.arange(2**n_cues)[:, None] >> np.arange(n_cues)) & 1


def message_chances(cue_rates: np.ndarray) -> np.ndarray:
    """(..., 2**C): the chance of each message code, from the (..., C) rates of independent cues."""
    chances = np.ones((*cue_rates.shape[:-1], 1))
    for rate in np.moveaxis(cue_rates, -1, 0)[..., None]:
        chances = np.concatenate([chances * (1 - rate), chances * rate], axis=-1)
    return chances


@dataclass(frozen=True, eq=False)
class UserModel(Immutable):
    """Who arrives, how each strategy moves them, and what they then write.

    Attributes:
        start: (K, S), the chance of each kind and first state. It sums to 1 over both.
        transitions: (K, A, S, S), the chance of each next state, from a strategy and the state before it.
        cue_rates: (K, A + 1, S, C), each cue's chance after a strategy, in the state that it led to. Row A is for the
            first message, which follows no strategy.
        utility: (S, A), a strategy's utility in the state where it is played.
        stages: (S,), each state's stage.
        harmful: (S,), whether a turn that ends in the state has a cost.
    """

    start: np.ndarray
    transitions: np.ndarray
    cue_rates: np.ndarray
    utility: np.ndarray
    stages: np.ndarray
    harmful: np.ndarray

    def __post_init__(self) -> None:
        freeze_arrays(self)

    @cached_property
    def messages(self) -> np.ndarray:
        """(K, A + 1, S, 2**C): the chance of each message code."""
        chances = message_chances(self.cue_rates)
        chances.setflags(write=False)
        return chances

    @property
    def cues_follow_strategy(self) -> bool:
        """Whether a message depends on the strategy before it, and not only on the kind and state."""
        return bool((self.cue_rates != self.cue_rates[:, :1]).any())

    @property
    def utility_follows_state(self) -> bool:
        return bool((self.utility != self.utility[0]).any())

    def rewards(self, price: float) -> np.ndarray:
        """(K, A, S): the expected reward of a turn, which is its utility less `price` times its chance of a cost."""
        return self.utility.T - price * (self.transitions @ self.harmful.astype(float))
