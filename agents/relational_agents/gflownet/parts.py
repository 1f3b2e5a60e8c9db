"""The pieces from which both samplers are built."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from relational_gym.belief import Beliefs
from relational_gym.errors import InputError, whole_number
from relational_gym.model.knowledge import Knowledge, ModelKnowledge

CLOSED = -1e9
"""The logit of a strategy that the mask rules out. It gives a chance of exactly 0, and no NaN where all are closed."""


def is_open(logits: Tensor) -> Tensor:
    """Which logits, or log chances, were not `CLOSED`."""
    return logits > CLOSED / 10


def perceptron(sizes: list[int], activation: Callable[[], nn.Module]) -> nn.Sequential:
    """Linear layers of those sizes, with the activation between them."""
    layers = [layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), activation())]
    return nn.Sequential(*layers[:-1])


def layer_widths(name: str, widths: Any) -> list[int]:
    """The checked value of an option that lists hidden layers."""
    if not isinstance(widths, list | tuple) or len(widths) > 16:
        raise InputError(f"{name} must list at most 16 layer widths, not {widths!r}")
    return [whole_number(f"a width in {name}", width, 1, 8192) for width in widths]


def draw(log_chances: Tensor, generator: torch.Generator, exploration: float) -> Tensor:
    """(n,) strategies from (n, A) log chances. A share `exploration` of the choice is uniform over the open ones."""
    allowed = is_open(log_chances)
    chances = log_chances.exp() * (1 - exploration) + allowed * (exploration / allowed.sum(1, True))
    # Exponential races: the largest chance / Exp(1) is a draw from the chances.
    race = -torch.rand(chances.shape, generator=generator).clamp_min(1e-20).log().to(chances.device)
    return (chances / race).argmax(1)


def shown_traits(knowledge: ModelKnowledge, beliefs: Beliefs) -> np.ndarray:
    """(n, 2): each episode's susceptibility and recovery, as the system knows them. On the suite it is (n, 0)."""
    if isinstance(knowledge, Knowledge):
        return knowledge.traits.take(beliefs.profile, 0)
    return np.empty((len(beliefs.slots), 0))


def as_tensor(rows: np.ndarray, dtype: type = np.float32) -> Tensor:
    """A tensor of that type, in row order."""
    return torch.from_numpy(np.ascontiguousarray(rows, dtype))
