"""The E step for logs: expected counts of what they hide. Shapes: Z stages, A strategies and C cues."""

from dataclasses import dataclass

import numpy as np

from relational_gym.errors import InputError
from relational_gym.model.hmm import Sequences
from relational_gym.model.users import cue_vectors, message_chances
from relational_gym.text.fitting.logs import UNKNOWN, Logs

_MAX_NUMBERS = 2 * 10**7  # in any one table of the model for missing strategies


@dataclass(frozen=True)
class Expected:
    log_likelihood: float
    starts: np.ndarray  # (Z,)
    moves: np.ndarray  # (A, Z, Z)
    hits: np.ndarray  # (Z, C): messages with each cue
    trials: np.ndarray  # (Z, C)
    choices: np.ndarray  # the logged chatbot's, in the shape of its policy


class KnownStrategies:
    """Every reply's strategy is logged, so only stages are hidden, and how the chatbot chose does not matter."""

    def __init__(self, logs: Logs, n_stages: int, n_strategies: int) -> None:
        kinds, symbols = _kinds(np.column_stack([logs.stages, logs.cues]))
        self._possible = _allows(kinds[:, 0], n_stages)
        self._present, self._absent = (kinds[:, 1:] == 1).astype(float), (kinds[:, 1:] == 0).astype(float)
        self._sequences = Sequences(logs.lengths, np.roll(logs.replies, 1), symbols)
        self.policy_shape: tuple[int, ...] = (0, n_strategies)

    def expected(
        self, start: np.ndarray, transitions: np.ndarray, rates: np.ndarray, policy: np.ndarray, weights: np.ndarray
    ) -> Expected:
        emissions = np.exp(self._present @ np.log(rates.T) + self._absent @ np.log1p(-rates.T)) * self._possible
        counts = self._sequences.expected_counts(start, transitions, emissions, weights)
        hits, trials = counts.symbols.T @ self._present, counts.symbols.T @ (self._present + self._absent)
        return Expected(counts.log_likelihood, counts.starts, counts.moves, hits, trials, policy)


class MissingStrategies:
    """Some strategies are hidden too, so the chatbot is modelled beside the user.

    Its policy is the chance of each strategy, given the one before and the message's cues, or the stage where the
    logs give stages. The hidden state is the pair (stage, strategy before). A message's cues drive the move out of
    its state, so each conversation gets one more step, about which nothing is known.

    In subscripts, z and y are stages, p is the strategy before (the last p: none), a the next strategy, c a full
    pattern of cues, and u a logged one, which may have holes.
    """

    def __init__(self, logs: Logs, n_stages: int, n_strategies: int) -> None:
        n_cues, ends = logs.cues.shape[1], logs.lengths.cumsum()
        logged, inputs = _kinds(logs.cues)
        n_states = n_stages * (n_strategies + 1)
        if max(len(logged) * n_states**2, 2**n_cues * max(len(logged), n_states * n_strategies)) > _MAX_NUMBERS:
            raise InputError("a model this large needs complete logs: every message, its turn and its reply's strategy")
        self._patterns = cue_vectors(n_cues)
        self._fits = ((logged[:, None] == self._patterns) | (logged[:, None] == UNKNOWN)).all(2).astype(float)
        before = np.where(logs.is_first, n_strategies, np.roll(logs.replies, 1))
        kinds, symbols = _kinds(np.insert(np.column_stack([logs.stages, before]), ends, UNKNOWN, axis=0))
        possible = _allows(kinds[:, 0], n_stages)[:, :, None] & _allows(kinds[:, 1], n_strategies + 1)[:, None]
        self._possible = possible.reshape(len(kinds), n_states)
        self._sequences = Sequences(logs.lengths + 1, np.insert(inputs, ends - logs.lengths, 0), symbols)
        # (stage, cues, strategy before, strategy), with one of the first two left out.
        context = (n_stages, 1) if logs.stages_are_known else (1, 2**n_cues)
        self.policy_shape: tuple[int, ...] = (*context, n_strategies + 1, n_strategies)

    def expected(
        self, start: np.ndarray, transitions: np.ndarray, rates: np.ndarray, policy: np.ndarray, weights: np.ndarray
    ) -> Expected:
        n_strategies, n_stages, _ = transitions.shape
        pair, n_states = (n_stages, n_strategies + 1), n_stages * (n_strategies + 1)
        exchanges = message_chances(rates)[:, :, None, None] * policy  # zcpa
        as_logged = np.einsum("uc,zcpa->uzpa", self._fits, exchanges)
        pair_moves = np.zeros((len(self._fits), *pair, *pair))
        pair_moves[..., :-1] = np.einsum("uzpa,azy->uzpya", as_logged, transitions)
        pair_start = np.zeros(pair)
        pair_start[:, -1] = start

        counts = self._sequences.expected_counts(
            pair_start.ravel(), pair_moves.reshape(-1, n_states, n_states), self._possible, weights
        )
        moves = counts.moves.reshape(pair_moves.shape)[..., :-1]  # uzpya
        # Share out each logged pattern among the full ones that fit it.
        complete = exchanges * np.einsum("uc,uzpa->zcpa", self._fits, moves.sum(3) / as_logged)
        by_pattern = complete.sum((2, 3))
        hits = by_pattern @ self._patterns
        return Expected(
            log_likelihood=counts.log_likelihood,
            starts=counts.starts.reshape(pair)[:, -1],
            moves=np.einsum("uzpya->azy", moves),
            hits=hits,
            trials=np.broadcast_to(by_pattern.sum(1, keepdims=True), hits.shape),
            choices=complete.sum(1 if self.policy_shape[1] == 1 else 0, keepdims=True),
        )


def _kinds(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows, and each row's position among them."""
    kinds, positions = np.unique(rows, axis=0, return_inverse=True)
    return kinds, positions.ravel()


def _allows(known: np.ndarray, size: int) -> np.ndarray:
    """(n, size): the values that each entry leaves possible."""
    return (known[:, None] == UNKNOWN) | (known[:, None] == np.arange(size))
