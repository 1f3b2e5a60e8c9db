"""The E step of EM for a hidden Markov model whose moves depend on an observed input (Bengio and Frasconi, 1995).

Shapes: S states, U inputs, V symbols, and N steps over all sequences. Nothing is padded.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

# A call to NumPy costs about as much as copying this many numbers.
_NUMBERS_PER_CALL = 2000


@dataclass(frozen=True)
class Counts:
    """Expected counts, given the sequences. The M step of plain EM normalises them."""

    log_likelihood: float
    starts: np.ndarray  # (S,): sequences that start in each state
    moves: np.ndarray  # (U, S, S): by input, state before and state after
    symbols: np.ndarray  # (V, S): steps that show each symbol in each state


@dataclass(frozen=True)
class _Step:
    """Every sequence's step of one number, as a block of rows sorted by input."""

    rows: slice
    earlier: np.ndarray  # the row before each, in its own sequence
    inputs: np.ndarray
    runs: list[tuple[int, slice]]  # each input, and its rows within the block

    def moved(self, vectors: np.ndarray, matrices: np.ndarray) -> np.ndarray:
        """Each row of `vectors` times its own input's matrix."""
        if vectors.size * vectors.shape[1] < _NUMBERS_PER_CALL * (len(self.runs) - 1):
            return (vectors[:, None] @ matrices.take(self.inputs, 0))[:, 0]
        products = np.empty_like(vectors)
        for index, rows in self.runs:
            np.matmul(vectors[rows], matrices[index], out=products[rows])
        return products


class Sequences:
    """Observed sequences, laid out once so that each round of EM takes all of them together.

    `inputs` and `symbols` are (N,) whole numbers from 0, one sequence after another, and `lengths` gives each
    sequence's number of steps, at least 1. A step's input drives the move into it, so a first step's is ignored.
    """

    def __init__(self, lengths: np.ndarray, inputs: np.ndarray, symbols: np.ndarray) -> None:
        lengths, inputs, symbols = (np.asarray(array, np.intp) for array in (lengths, inputs, symbols))
        if not len(lengths) or lengths.min() < 1 or not lengths.sum() == len(inputs) == len(symbols):
            raise ValueError("each sequence needs a step, and each step needs an input and a symbol")
        sequence = np.repeat(np.arange(len(lengths)), lengths)
        position = np.arange(len(inputs)) - (lengths.cumsum() - lengths)[sequence]
        order = np.lexsort((inputs, position))
        earlier = np.argsort(order)[order - 1]
        inputs = inputs[order]
        self._sequence, self._symbols = sequence[order], symbols[order]
        self._first = slice(0, len(lengths))
        self._steps = [
            _Step(slice(start, stop), earlier[start:stop], inputs[start:stop], _runs(inputs[start:stop]))
            for start, stop in pairwise(np.bincount(position).cumsum().tolist())
        ]
        later = len(lengths) + np.argsort(inputs[len(lengths) :], kind="stable")
        self._moves = [(index, earlier[later[rows]], later[rows]) for index, rows in _runs(inputs[later])]

    def expected_counts(
        self, start: np.ndarray, transitions: np.ndarray, emissions: np.ndarray, weights: np.ndarray | None = None
    ) -> Counts:
        """Run the scaled forward-backward recursions.

        `start` is (S,), `transitions` (U, S, S) and `emissions` (V, S): each symbol's chance in each state. None needs
        to sum to 1, so a symbol may stand for a partly missing message, or rule out states. `weights` says how many
        times each sequence counts, as in a bootstrap. A sequence that the model cannot give raises a ValueError.
        """
        evidence = np.asarray(emissions, float).take(self._symbols, 0)
        forward, scales = self._forward(start, transitions, evidence)
        evidence /= scales[:, None]
        backward, transposed = np.ones_like(evidence), np.ascontiguousarray(transitions.swapaxes(1, 2))
        for step in reversed(self._steps):
            evidence[step.rows] *= backward[step.rows]  # now that of this step and all that follow it
            backward[step.earlier] = step.moved(evidence[step.rows], transposed)

        log_scales = np.log(scales)
        if weights is not None:
            row_weights = np.asarray(weights, float)[self._sequence]
            forward *= row_weights[:, None]
            log_scales *= row_weights
        moves = np.zeros(transitions.shape)
        for index, before, after in self._moves:
            moves[index] = forward.take(before, 0).T @ evidence.take(after, 0)
        states = np.multiply(forward, backward, out=backward)
        symbols = np.column_stack([np.bincount(self._symbols, column, len(emissions)) for column in states.T])
        return Counts(float(log_scales.sum()), states[self._first].sum(0), moves * transitions, symbols)

    def _forward(
        self, start: np.ndarray, transitions: np.ndarray, evidence: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each step's filtered belief (N, S), and its symbol's chance given the steps before (N,)."""
        forward, scales, ones = np.empty_like(evidence), np.empty(len(evidence)), np.ones(len(start))

        def condition(prior: np.ndarray, rows: slice) -> None:
            joint = prior * evidence[rows]
            scales[rows] = joint @ ones
            np.divide(joint, scales[rows, None], out=forward[rows])

        with np.errstate(invalid="ignore"):
            condition(start, self._first)
            for step in self._steps:
                condition(step.moved(forward.take(step.earlier, 0), transitions), step.rows)
        if not (scales > 0).all():
            raise ValueError("a sequence is impossible under this model")
        return forward, scales


def _runs(ordered: np.ndarray) -> list[tuple[int, slice]]:
    """Each value in a sorted array, and where it stands."""
    values, starts = np.unique(ordered, return_index=True)
    bounds = pairwise([*starts.tolist(), len(ordered)])
    return [(value, slice(*bound)) for value, bound in zip(values.tolist(), bounds, strict=True)]
