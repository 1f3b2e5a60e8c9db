"""Maximum likelihood for one profile's dynamics and cue curves, by EM over whatever the logs leave unknown.

Where everything is known, the expected counts are plain counts.
"""

from dataclasses import dataclass, replace

import numpy as np

from relational_gym.text.fitting.curves import Curves, fit_forms, is_significant
from relational_gym.text.fitting.expectations import KnownStrategies, MissingStrategies
from relational_gym.text.fitting.logs import UNKNOWN, Logs

MAX_ROUNDS = 500
DOWN, STAY, UP = range(3)
_TOLERANCE = 1e-3  # of the log-likelihood, in a round
_TINY = 1e-100
_MESSAGES_TO_TELL_ORDER = 20_000


@dataclass(frozen=True)
class Estimate:
    start: np.ndarray  # (Z,)
    steps: np.ndarray  # (A, 3): the chances of DOWN, STAY and UP, over all stages
    transitions: np.ndarray  # (A, Z, Z)
    policy: np.ndarray  # (..., A): the logged chatbot's; empty unless some strategies are missing
    curves: Curves
    log_likelihood: float = -np.inf
    converged: bool = False

    @property
    def _distributions(self) -> tuple[np.ndarray, ...]:
        return self.start, self.steps, self.transitions, self.policy

    def vector(self) -> np.ndarray:
        """Free of constraints, so that it can be extrapolated."""
        chances = [np.log(part.ravel() + _TINY) for part in self._distributions]
        return np.concatenate([*chances, self.curves.coefficients.ravel()])

    def at(self, vector: np.ndarray) -> "Estimate":
        """The inverse of `vector`."""
        *logs, coefficients = np.split(vector, np.cumsum([part.size for part in self._distributions]))
        start, steps, transitions, policy = (
            _normalised(np.exp(np.clip(part, np.log(_TINY), 50)).reshape(like.shape))
            for part, like in zip(logs, self._distributions, strict=True)
        )
        curves = replace(self.curves, coefficients=coefficients.reshape(-1, 3).clip(-20, 20))
        return Estimate(start, steps, transitions, policy, curves)


class Fitter:
    """With `by_stage`, each stage has its own chances, shrunk by one count toward its strategy's steps.

    The logged chatbot's policy is fitted too if a strategy is missing, or with `models_chatbot`.
    """

    def __init__(
        self, logs: Logs, n_stages: int, n_strategies: int, by_stage: bool, models_chatbot: bool = False
    ) -> None:
        self.logs, self.n_stages, self.n_strategies, self.by_stage = logs, n_stages, n_strategies, by_stage
        stages = np.arange(n_stages)
        self._landings = np.eye(n_stages)[np.clip(stages + np.array([[-1], [0], [1]]), 0, n_stages - 1)]
        self._jump_chance = 1e-3 if logs.has_jumps else 0.0
        hidden = MissingStrategies if models_chatbot or UNKNOWN in logs.strategies else KnownStrategies
        self._hidden = hidden(logs, n_stages, n_strategies)

    def fit(self) -> Estimate:
        """Each cue's curve is logistic, unless a unimodal one is better by a likelihood-ratio test."""
        best, n_cues = self.fit_logistic(), self.logs.cues.shape[1]
        for cue in range(n_cues):
            other = self.refit(best, bent=best.curves.bent | (np.arange(n_cues) == cue))
            if other.curves.unimodal[cue] and is_significant(other.log_likelihood - best.log_likelihood):
                best = other
        return best

    def fit_logistic(self) -> Estimate:
        """From all strategies alike, and every cue rising with the stage, which settles the end where stage 0 lies."""
        share = ((self.logs.cues == 1).sum(0) + 1) / ((self.logs.cues != UNKNOWN).sum(0) + 2)
        coefficients = np.column_stack([np.log(share / (1 - share)), np.full_like(share, 1.5), np.zeros_like(share)])
        steps = np.tile([0.15, 0.7, 0.15], (self.n_strategies, 1))
        start, policy = _normalised(np.ones(self.n_stages)), _normalised(np.ones(self._hidden.policy_shape))
        return self.refit(Estimate(start, steps, self._stepping(steps), policy, Curves(coefficients, self.n_stages)))

    def fit_without_stages(self) -> Estimate:
        """The fit of cues that are the same at every stage, for logs with no stage known."""
        return Fitter(self.logs, 1, self.n_strategies, by_stage=False).fit_logistic()

    def fits_better_backwards(self) -> bool:
        """Whether the logs are clearly likelier when each conversation is read from its last row to its first.

        A strategy explains the message after it, and not the one before, so the true order fits better. The chatbot
        is modelled too, since a later strategy that reacts to the cues would also help to explain them.
        """
        sample = self.logs.first_conversations(_MESSAGES_TO_TELL_ORDER)
        forwards, backwards = (
            Fitter(logs, self.n_stages, self.n_strategies, self.by_stage, models_chatbot=True).fit_logistic()
            for logs in (sample, sample.backwards())
        )
        # On noise, the two differ with a standard deviation of about half the root of the number of parameters.
        return bool(backwards.log_likelihood - forwards.log_likelihood > 1.5 * np.sqrt(len(forwards.vector())))

    def refit(self, first: Estimate, weights: np.ndarray | None = None, bent: np.ndarray | None = None) -> Estimate:
        """EM with Varadhan and Roland's extrapolation (SQUAREM). `weights` count each conversation."""
        weights = np.ones(len(self.logs.lengths)) if weights is None else weights
        bent = first.curves.bent if bent is None else bent
        last, now = self.improve(first, weights, bent)
        longest = 4.0
        for _ in range(MAX_ROUNDS):
            reached, once = self.improve(now, weights, bent)
            if abs(reached - last) < _TOLERANCE:
                return replace(now, log_likelihood=reached, converged=True)
            last = reached
            _, twice = self.improve(once, weights, bent)
            change = once.vector() - now.vector()
            bend = twice.vector() - once.vector() - change
            length = float(np.clip(np.linalg.norm(change) / (np.linalg.norm(bend) + _TINY), 1, longest))
            leap, landed = self.improve(now.at(now.vector() + 2 * length * change + length**2 * bend), weights, bent)
            if leap < reached:
                now, longest = twice, max(longest / 4, 2)
            else:
                now = landed
                if length == longest:
                    longest *= 2
        return replace(now, log_likelihood=self.improve(now, weights, bent)[0])

    def improve(self, now: Estimate, weights: np.ndarray, bent: np.ndarray) -> tuple[float, Estimate]:
        """The log-likelihood of an estimate, and the next estimate."""
        rates = now.curves.rates.clip(1e-12, 1 - 1e-12)
        counts = self._hidden.expected(now.start, now.transitions, rates, now.policy, weights)
        # A move past either end stays, so a stay there is shared out between the two.
        routes = now.steps[:, :, None, None] * self._landings
        shares = routes / (routes.sum(1, keepdims=True) + _TINY)
        steps = _normalised((shares * counts.moves[:, None]).sum((2, 3)) + 0.5)
        transitions = self._stepping(steps)
        if self.by_stage:
            transitions = _normalised(counts.moves + transitions)
        policy = _normalised(counts.choices + 0.01)
        curves = fit_forms(counts.hits, counts.trials, bent)
        return counts.log_likelihood, Estimate(_normalised(counts.starts + 0.1), steps, transitions, policy, curves)

    def _stepping(self, steps: np.ndarray) -> np.ndarray:
        stepping = np.einsum("am,mzy->azy", steps, self._landings)
        return (1 - self._jump_chance) * stepping + self._jump_chance / self.n_stages


def _normalised(counts: np.ndarray) -> np.ndarray:
    return counts / counts.sum(-1, keepdims=True)
