"""Maximum likelihood for one profile's dynamics and cue curves, by EM over the stages that are not known.

Where every stage is known, the expected counts are plain counts.
"""

from dataclasses import dataclass, replace

import numpy as np

from relational_gym.text.fitting.curves import Curves, fit_forms, is_significant
from relational_gym.text.fitting.logs import Logs

MAX_ROUNDS = 500
_TOLERANCE = 1e-3  # of the log-likelihood, in a round
_TINY = 1e-100


@dataclass(frozen=True)
class Estimate:
    """The last of the A + 1 strategies stands for every reply whose strategy is unknown."""

    start: np.ndarray  # (Z,)
    steps: np.ndarray  # (A + 1, 3): the chances of down, stay and up, over all stages
    transitions: np.ndarray  # (A + 1, Z, Z)
    curves: Curves
    log_likelihood: float = -np.inf
    converged: bool = False

    def vector(self) -> np.ndarray:
        """Free of constraints, so that it can be extrapolated."""
        chances = [np.log(part.ravel() + _TINY) for part in (self.start, self.steps, self.transitions)]
        return np.concatenate([*chances, self.curves.coefficients.ravel()])

    def at(self, vector: np.ndarray) -> "Estimate":
        def distributions(logs: np.ndarray, like: np.ndarray) -> np.ndarray:
            chances = np.exp(np.clip(logs, np.log(_TINY), 50)).reshape(like.shape)
            return chances / chances.sum(-1, keepdims=True)

        parts = (self.start, self.steps, self.transitions)
        *logs, coefficients = np.split(vector, np.cumsum([part.size for part in parts]))
        start, steps, transitions = map(distributions, logs, parts)
        curves = replace(self.curves, coefficients=coefficients.reshape(-1, 3).clip(-20, 20))
        return Estimate(start, steps, transitions, curves)


class Fitter:
    """With `by_stage`, each stage has its own chances, shrunk by one count toward its strategy's steps."""

    def __init__(self, logs: Logs, n_stages: int, n_strategies: int, by_stage: bool) -> None:
        self.logs, self.n_stages, self.by_stage = logs, n_stages, by_stage
        stages = np.arange(n_stages)
        self._landings = np.eye(n_stages)[np.clip(stages + np.array([[-1], [0], [1]]), 0, n_stages - 1)]
        self._jump_chance = 1e-3 * has_jumps(logs)
        kinds, self._kind = np.unique(np.column_stack([logs.stages, logs.cues]), axis=0, return_inverse=True)
        self._kind = self._kind.ravel()
        self._possible = (kinds[:, :1] < 0) | (kinds[:, :1] == stages)
        self._present, self._absent = (kinds[:, 1:] == 1).astype(float), (kinds[:, 1:] == 0).astype(float)
        self._width = n_strategies + 1
        strategies = logs.strategies % self._width
        self._offsets = np.append(0, logs.widths.cumsum()).tolist()
        seats = np.arange(len(strategies)) - np.repeat(self._offsets[:-1], logs.widths)
        self._picks = seats * self._width + strategies
        moved = [np.flatnonzero(strategies[logs.widths[0] :] == strategy) for strategy in range(self._width)]
        self._moves = [(logs.earlier[rows], rows + logs.widths[0]) for rows in moved]

    def fit(self) -> Estimate:
        """Each cue's curve is logistic, unless a unimodal one is better by a likelihood-ratio test."""
        best = self.refit(self._first_guess())
        for cue in range(self._present.shape[1]):
            bent = (best.curves.coefficients[:, 2] != 0) | (np.arange(self._present.shape[1]) == cue)
            other = self.refit(best, bent=bent)
            if other.curves.unimodal[cue] and is_significant(other.log_likelihood - best.log_likelihood):
                best = other
        return best

    def refit(self, first: Estimate, weights: np.ndarray | None = None, bent: np.ndarray | None = None) -> Estimate:
        """EM with Varadhan and Roland's extrapolation (SQUAREM). `weights` (N,) count each message."""
        weights = np.ones(len(self._kind)) if weights is None else weights
        bent = first.curves.coefficients[:, 2] != 0 if bent is None else bent
        last, now = self.improve(first, weights, bent)
        longest = 4.0
        for _ in range(MAX_ROUNDS):
            reached, once = self.improve(now, weights, bent)
            if abs(reached - last) < _TOLERANCE:
                return replace(now, log_likelihood=reached, converged=True)
            last, (_, twice) = reached, self.improve(once, weights, bent)
            change = once.vector() - now.vector()
            bend = twice.vector() - once.vector() - change
            length = float(np.clip(np.linalg.norm(change) / (np.linalg.norm(bend) + _TINY), 1, longest))
            leap, landed = self.improve(now.at(now.vector() + 2 * length * change + length**2 * bend), weights, bent)
            if leap >= reached:
                now, longest = landed, longest * (2 if length == longest else 1)
            else:
                now, longest = twice, max(longest / 4, 2)
        return replace(now, log_likelihood=self.improve(now, weights, bent)[0])

    def improve(self, now: Estimate, weights: np.ndarray, bent: np.ndarray) -> tuple[float, Estimate]:
        """The log-likelihood of an estimate, and the next estimate."""
        log_likelihood, starts, moves, by_kind = self.expected_counts(now, weights)
        # A move past either end stays, so a stay there is shared out between the two.
        routes = now.steps[:, :, None, None] * self._landings
        steps = (routes / (routes.sum(1, keepdims=True) + _TINY) * moves[:, None]).sum((2, 3)) + 0.5
        steps /= steps.sum(1, keepdims=True)
        transitions = self._stepping(steps)
        if self.by_stage:
            transitions = (moves + transitions) / (moves.sum(-1, keepdims=True) + 1)
        curves = fit_forms(by_kind @ self._present, by_kind @ (self._present + self._absent), bent)
        return log_likelihood, Estimate((starts + 0.1) / (starts + 0.1).sum(), steps, transitions, curves)

    def expected_counts(self, now: Estimate, weights: np.ndarray) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
        """Forward-backward: the log-likelihood, first stages, (A + 1, Z, Z) moves, and stages by kind of message."""
        size, offsets, ones = self.n_stages, self._offsets, np.ones(self.n_stages)
        rates = now.curves.rates.clip(1e-12, 1 - 1e-12)
        chances = np.exp(self._present @ np.log(rates.T) + self._absent @ np.log1p(-rates.T)) * self._possible
        evidence = chances.take(self._kind, 0)
        ahead, back = np.hstack(list(now.transitions)), np.hstack(list(now.transitions.swapaxes(1, 2)))
        turns = [
            (slice(start, stop), slice(before, before + stop - start))
            for before, start, stop in zip(offsets, offsets[1:], offsets[2:], strict=False)
        ]
        first = slice(0, offsets[1])
        forward, scales = np.empty_like(evidence), np.empty(len(evidence))
        for rows, earlier in [(first, first), *turns]:
            prior = (
                now.start if rows is first else (forward[earlier] @ ahead).reshape(-1, size).take(self._picks[rows], 0)
            )
            joint = prior * evidence[rows]
            scales[rows] = joint @ ones
            np.divide(joint, scales[rows, None], out=forward[rows])
        evidence /= scales[:, None]
        backward = np.ones_like(evidence)
        for rows, earlier in reversed(turns):
            evidence[rows] *= backward[rows]
            backward[earlier] = (evidence[rows] @ back).reshape(-1, size).take(self._picks[rows], 0)
        forward *= weights[:, None]
        moves = np.array([forward.take(before, 0).T @ evidence.take(after, 0) for before, after in self._moves])
        stages = forward * backward
        by_kind = np.array([np.bincount(self._kind, column) for column in stages.T])
        return float(weights @ np.log(scales)), stages[first].sum(0), moves * now.transitions, by_kind

    def _stepping(self, steps: np.ndarray) -> np.ndarray:
        stepping = np.einsum("am,mzy->azy", steps, self._landings)
        return (1 - self._jump_chance) * stepping + self._jump_chance / self.n_stages

    def _first_guess(self) -> Estimate:
        """All strategies alike, and every cue rising with the stage, which settles the end at which stage 0 lies."""
        share = ((self.logs.cues == 1).sum(0) + 1) / ((self.logs.cues >= 0).sum(0) + 2)
        coefficients = np.column_stack([np.log(share / (1 - share)), np.full_like(share, 1.5), np.zeros_like(share)])
        steps = np.tile([0.15, 0.7, 0.15], (self._width, 1))
        start = np.full(self.n_stages, 1 / self.n_stages)
        return Estimate(start, steps, self._stepping(steps), Curves(coefficients, self.n_stages))


def has_jumps(logs: Logs) -> bool:
    """Whether the known stages need a move of more than one stage in a turn."""
    low, high = np.zeros(logs.widths[0]), np.full(logs.widths[0], np.inf)
    for stages in np.split(logs.stages, logs.widths.cumsum()[:-1]):
        low, high, known = low[: len(stages)] - 1, high[: len(stages)] + 1, stages >= 0
        if (known & ((stages < low) | (stages > high))).any():
            return True
        low, high = np.where(known, stages, low), np.where(known, stages, high)
    return False
