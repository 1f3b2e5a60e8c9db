"""The natural policy gradient (Kakade, 2001) of a rule's smooth form, with a linear critic."""

from dataclasses import dataclass

import numpy as np

from relational_agents.counter.rule import Rule
from relational_agents.rounds import Round

_CRITIC_LEAKS = (0.5, 0.9)
_CRITIC_KNOTS = (-1.0, 0.0, 1.0, 2.0)  # in standard deviations of the count
_CRITIC_FADING = 0.8  # of earlier rounds' equations, at each new one
_RIDGE = 1e-3


@dataclass(frozen=True)
class Critic:
    """Least-squares temporal differences, LSTD(lambda) (Boyan, 2002), over recent rounds.

    It is used only in training, so it may see past costs.

    Attributes:
        equations: (D, D + 1), the linear system for its D weights. None before the first round.
    """

    discount: float
    trace: float
    equations: np.ndarray | None = None

    def judge(
        self, played: Round, counts: np.ndarray, rewards: np.ndarray, stops: np.ndarray
    ) -> tuple["Critic", np.ndarray]:
        """The critic after this round, and the round's (T, n) advantages. Nothing follows a turn that `stops`."""
        inputs, real = _critic_inputs(played, counts), played.real
        size, fading = inputs.shape[-1], self.discount * self.trace
        drops = inputs[:-1] - np.where(stops, 0, self.discount).astype(np.float32)[..., None] * inputs[1:]
        traces = (leaky_sums(inputs[:-1], fading, played.starts[:-1]) * real[..., None]).reshape(-1, size)
        equations = np.column_stack([traces.T @ drops.reshape(-1, size), traces.T @ rewards.ravel()]).astype(float)
        if self.equations is not None:
            equations += _CRITIC_FADING * self.equations
        weights = np.linalg.solve(equations[:, :-1] + _RIDGE * real.sum() * np.eye(size), equations[:, -1])
        errors = np.where(real, rewards - drops @ weights.astype(np.float32), 0)
        advantages = leaky_sums(errors[::-1], fading, ~real[::-1])[::-1]
        return Critic(self.discount, self.trace, equations), advantages


def counts_in(rule: Rule, played: Round) -> np.ndarray:
    """(T + 1, n): the count after each message."""
    added = played.features @ rule.weights + rule.opening * played.starts
    return leaky_sums(added, rule.leak, played.starts)


def log_chances(rule: Rule, played: Round, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each step's log-chance of its action under the softmax of the lines, (T * n,), and its gradient, (P, T * n)."""
    starts = played.starts[:-1]
    earlier = np.where(starts, 0, np.roll(counts[:-1], 1, axis=0))
    added = np.dstack([played.features[:-1], starts, rule.leak * (1 - rule.leak) * earlier]).astype(np.float32)
    count_gradients = leaky_sums(added, rule.leak, starts).reshape(starts.size, -1).T

    flat_counts = counts[:-1].ravel()
    lines = rule.lines(flat_counts)
    chances = np.exp(lines - lines.max(0), dtype=np.float32)
    chances /= chances.sum(0)
    chosen = played.actions.ravel() == np.arange(rule.n_actions)[:, None]
    surprises = chosen - chances
    by_count = rule.slopes.astype(np.float32) @ surprises
    gradients = np.vstack([surprises, surprises * flat_counts.astype(np.float32), by_count * count_gradients])
    return np.log((chosen * chances).sum(0)), gradients


def natural_step(gradients: np.ndarray, advantages: np.ndarray, divergence: float, damping: float) -> np.ndarray:
    """(P,): the step that gains most within a mean Kullback-Leibler `divergence`, from (P, N) gradients."""
    turns = len(advantages)
    fisher = (gradients @ gradients.T).astype(float) / turns + damping * np.eye(len(gradients))
    slope = gradients @ (advantages - advantages.mean()) / turns
    direction = np.linalg.solve(fisher, slope)
    return direction * np.sqrt(2 * divergence / max(direction @ slope, np.finfo(np.float32).tiny))


def leaky_sums(added: np.ndarray, leak: float, restarts: np.ndarray) -> np.ndarray:
    """Running sums down (T, n, ...) values, which keep `leak` of the sum before, or nothing where (T, n) `restarts`."""
    kept = np.where(restarts, 0, leak).astype(added.dtype).reshape(restarts.shape + (1,) * (added.ndim - 2))
    sums = added.copy()
    for step in range(1, len(sums)):
        sums[step] += kept[step] * sums[step - 1]
    return sums


def _critic_inputs(played: Round, counts: np.ndarray) -> np.ndarray:
    """(T + 1, n, D): the message and the last cost, their leaky means, and a broken line in the count."""
    latest = np.dstack([played.features, np.pad(played.costs, ((1, 0), (0, 0)))])
    means = [(1 - leak) * leaky_sums(latest, leak, played.starts) for leak in _CRITIC_LEAKS]
    standard = ((counts - counts.mean()) / (counts.std() or 1)).astype(np.float32)
    bends = [np.maximum(standard - knot, 0) for knot in _CRITIC_KNOTS]
    return np.dstack([latest, *means, *bends, np.ones_like(standard)])
