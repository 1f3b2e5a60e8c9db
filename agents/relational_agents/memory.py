"""Runs an LSTM over turns among which episodes start, with no Python loop."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn

Memory = tuple[Tensor, ...]
"""The (1, n, H) output and cell of each LSTM, the actor's first. Empty for a network with no memory."""

_SHUT = -1e4  # a gate's input that makes its sigmoid exactly 0


@dataclass(frozen=True)
class Sequences:
    """T consecutive turns in each of n environments."""

    features: Tensor  # (T, n, F)
    starts: Tensor  # (T, n) bool: whether the turn is an episode's first
    memory: Memory  # before the first turn

    @cached_property
    def spaced(self) -> tuple[Tensor, Tensor]:
        """The turns with a gap before each new episode, (T + gaps, n, F + 1), and each turn's flat place, (T * n,).

        The added feature is 1 in a gap.
        """
        turns, n, size = self.features.shape
        gaps = self.starts.cumsum(0) - self.starts[0].long()  # `memory` is already blank where the first turn starts
        rows = torch.arange(turns, device=gaps.device)[:, None] + gaps
        places = (rows * n + torch.arange(n, device=gaps.device)).flatten()
        spaced = self.features.new_zeros(int(rows.max()) + 1, n, size + 1)
        spaced[..., size] = 1
        spaced.view(-1, size + 1).index_copy_(0, places, nn.functional.pad(self.features.flatten(0, 1), (0, 1)))
        return spaced, places


def run_lstm(lstm: nn.LSTM, sequences: Sequences, memory: Memory) -> Tensor:
    """(T * n, H) outputs, from one call of the fused kernel however many episodes start on the way."""
    spaced, places = sequences.spaced
    outputs, _ = run_spaced(lstm, spaced, memory)
    return outputs.flatten(0, 1).index_select(0, places)


def run_spaced(lstm: nn.LSTM, spaced: Tensor, memory: Memory) -> tuple[Tensor, Memory]:
    """(T, n, H) outputs and the last memory, from (T, n, F + 1) features of which the last marks a gap.

    That feature shuts every gate, which leaves the output and the cell exactly 0.
    """
    input_weights, *others = lstm.parameters()
    weights = [nn.functional.pad(input_weights, (0, 1), value=_SHUT), *others]
    outputs, *after = torch.lstm(
        spaced, memory, weights, has_biases=True, num_layers=1, dropout=0.0, train=True, bidirectional=False,
        batch_first=False,
    )  # fmt: skip
    return outputs, tuple(after)
