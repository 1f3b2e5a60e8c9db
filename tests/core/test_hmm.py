from itertools import product

import numpy as np
import pytest

from relational_gym.model import hmm


@pytest.mark.parametrize("lengths", [[1, 4, 3, 5, 2, 4], [1, 1]])
@pytest.mark.parametrize("numbers_per_call", [0, 10**9])
def test_expected_counts_match_a_sum_over_every_path(monkeypatch, lengths, numbers_per_call):
    monkeypatch.setattr(hmm, "_NUMBERS_PER_CALL", numbers_per_call)
    rng = np.random.default_rng(0)
    start, transitions, emissions = rng.random(3), rng.random((4, 3, 3)), rng.random((6, 3))
    inputs, symbols, weights = rng.integers(3, size=sum(lengths)), rng.integers(5, size=sum(lengths)), rng.random(6)
    total, starts, moves, shown = 0, np.zeros(3), np.zeros((4, 3, 3)), np.zeros((6, 3))
    for rows, weight in zip(np.split(np.arange(sum(lengths)), np.cumsum(lengths)[:-1]), weights, strict=False):
        paths = np.array(list(product(range(3), repeat=len(rows))))
        steps = (inputs[rows[1:]], paths[:, :-1], paths[:, 1:])
        chances = start[paths[:, 0]] * transitions[steps].prod(1) * emissions[symbols[rows], paths].prod(1)
        total += weight * np.log(chances.sum())
        shares = weight * chances / chances.sum()
        np.add.at(starts, paths[:, 0], shares)
        np.add.at(moves, steps, shares[:, None])
        np.add.at(shown, (symbols[rows], paths), shares[:, None])
    found = hmm.Sequences(lengths, inputs, symbols).expected_counts(start, transitions, emissions, weights)
    assert found.log_likelihood == pytest.approx(total) and found.starts == pytest.approx(starts)
    assert found.moves == pytest.approx(moves) and found.symbols == pytest.approx(shown)


def test_an_impossible_sequence_raises():
    with pytest.raises(ValueError, match="impossible"):
        hmm.Sequences([2], [0, 0], [0, 1]).expected_counts(np.ones(2) / 2, np.eye(2)[None], np.eye(2))
