"""A leaky sum, and the strategy for each band of its values."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from relational_gym.errors import InputError

_FIRST_LEAK_ODDS = 1.0  # a leak of 0.73


@dataclass(frozen=True, eq=False)
class Rule:
    """At each message, count = leak * count + weights @ features, and the first message also adds `opening`.

    Each strategy has a line, slope * count + intercept, and the highest line is played. So the lines set the
    thresholds and each band's strategy together, and a softmax over them is a smooth form of the same rule.

    Attributes:
        parameters: (2 A + F + 2,): the intercepts, the slopes, the weights, `opening`, and the leak's log-odds.
    """

    parameters: np.ndarray
    n_actions: int

    def __post_init__(self) -> None:
        if not np.isfinite(self.parameters).all():
            raise InputError("the counter's weights are not finite, so its training diverged or they are damaged")

    @classmethod
    def untrained(cls, n_features: int, n_cues: int, n_actions: int) -> "Rule":
        """It counts every cue alike, and prefers no strategy."""
        weights = np.where(np.arange(n_features) < n_cues, 1 / n_cues, 0)
        return cls(np.concatenate([np.zeros(2 * n_actions), weights, [0, _FIRST_LEAK_ODDS]]), n_actions)

    @cached_property
    def intercepts(self) -> np.ndarray:
        return self.parameters[: self.n_actions]

    @cached_property
    def slopes(self) -> np.ndarray:
        return self.parameters[self.n_actions : 2 * self.n_actions]

    @cached_property
    def weights(self) -> np.ndarray:
        return self.parameters[2 * self.n_actions : -2]

    @cached_property
    def opening(self) -> float:
        return float(self.parameters[-2])

    @cached_property
    def leak(self) -> float:
        """The share of the count that is kept from one message to the next."""
        return float(1 + np.tanh(self.parameters[-1] / 2)) / 2

    def counted(self, counts: np.ndarray, features: np.ndarray, starts: np.ndarray | bool) -> np.ndarray:
        """The (n,) counts after messages with (n, F) features, of which `starts` marks an episode's first."""
        return np.where(starts, self.opening, self.leak * counts) + features @ self.weights

    def lines(self, counts: np.ndarray) -> np.ndarray:
        """(A, n): each strategy's line at (n,) counts."""
        return self.slopes[:, None] * counts + self.intercepts[:, None]

    def sharpened(self, factor: float) -> "Rule":
        """The same rule, whose smooth form has its temperature divided by `factor`."""
        parameters = self.parameters.copy()
        parameters[: 2 * self.n_actions] *= factor
        return Rule(parameters, self.n_actions)

    def tilted(self, bonus: np.ndarray) -> "Rule":
        """With an (A,) bonus added to the lines, which moves the thresholds."""
        return Rule(np.concatenate([self.intercepts + bonus, self.parameters[self.n_actions :]]), self.n_actions)

    @cached_property
    def bands(self) -> tuple[np.ndarray, np.ndarray]:
        """The (B - 1,) rising thresholds and the (B,) strategies between them."""
        slopes, intercepts = self.slopes, self.intercepts
        strategies, thresholds = [int(np.lexsort((-intercepts, slopes))[0])], []
        while (steeper := np.flatnonzero(slopes > slopes[strategies[-1]])).size:
            highest = strategies[-1]
            crossings = (intercepts[highest] - intercepts[steeper]) / (slopes[steeper] - slopes[highest])
            thresholds.append(crossings.min())
            strategies.append(int(steeper[crossings.argmin()]))
        return np.array(thresholds), np.array(strategies)
