"""Maximum causal entropy IRL on count tables, batched over resamples.

Shapes: `counts` (B, S, A, S + 1) holds pairs by state, action and next state, the last slot being "none".
`pairs`, values, rewards and policies are (B, S, A); `transitions` is (B, S, A, S).
"""

from typing import NamedTuple

import numpy as np

DISCOUNT = 0.95
L2 = 0.5
_MAX_STEPS = 5_000  # Most fits take under ten; one where a state has next to no pairs can take hundreds.
_MAX_HALVINGS = 30
_TOLERANCE = 1e-9  # On the gain that the next step promises, in nats.


class Fit(NamedTuple):
    values: np.ndarray
    policy: np.ndarray
    reward: np.ndarray


def shares(counts: np.ndarray) -> np.ndarray:
    """Counts as shares of their last axis; uniform where there are none."""
    totals = counts.sum(-1, keepdims=True)
    return np.where(totals > 0, counts / np.where(totals > 0, totals, 1), 1 / counts.shape[-1])


def transitions_of(counts: np.ndarray) -> np.ndarray:
    return shares(counts[..., :-1])


def soft_maximum(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The soft state values (B, S), and the policy, at temperature 1."""
    peak = values.max(-1, keepdims=True)
    weights = np.exp(values - peak)
    total = weights.sum(-1, keepdims=True)
    return (peak + np.log(total))[..., 0], weights / total


def fit(counts: np.ndarray, start: np.ndarray | None = None) -> Fit:
    """Maximise Σ N(s, a) log π_R(a | s) − (L2 / 2) ‖R‖², starting from the soft values `start`.

    The search is over the soft action values Q, not R. The two are in one-to-one correspondence, and
    R = Q − γ P V(Q) is explicit, so no step needs value iteration.
    """
    pairs, transitions = counts.sum(-1).astype(float), transitions_of(counts)
    values = np.log(shares(pairs + 0.5)) if start is None else np.broadcast_to(start, pairs.shape).copy()
    active = np.arange(len(pairs))
    for _ in range(_MAX_STEPS):
        values[active], promised = _improve(values[active], pairs[active], transitions[active])
        active = active[~(promised < _TOLERANCE)]
        if not len(active):
            _, policy, reward = _evaluate(values, pairs, transitions)
            return Fit(values, policy, reward)
    raise ArithmeticError(f"{len(active)} fits did not converge")


def _evaluate(values: np.ndarray, pairs: np.ndarray, transitions: np.ndarray) -> tuple[np.ndarray, ...]:
    state_values, policy = soft_maximum(values)
    reward = values - DISCOUNT * np.einsum("bsat,bt->bsa", transitions, state_values)
    objective = (pairs * (values - state_values[..., None]) - L2 / 2 * reward**2).sum((1, 2))
    return objective, policy, reward


def _improve(values: np.ndarray, pairs: np.ndarray, transitions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One Newton step, halved until it gains. Also returns the gain that the whole step promised."""
    objective, policy, reward = _evaluate(values, pairs, transitions)
    weight = pairs.sum(-1) - L2 * DISCOUNT * np.einsum("bsat,bsa->bt", transitions, reward)
    gradient = pairs - weight[..., None] * policy - L2 * reward
    # A negative weight, possible in a state with next to no pairs, is cut to 0: Gauss-Newton there.
    step = _newton_step(gradient, np.maximum(weight, 0), policy, transitions)
    promised = (gradient * step).sum((1, 2)) / 2
    trying = np.flatnonzero(promised > 1e-6)  # Smaller steps are safe, and their gain is lost in rounding.
    needed = 0.2 * promised
    for _ in range(_MAX_HALVINGS):
        if not len(trying):
            break
        reached = _evaluate(values[trying] + step[trying], pairs[trying], transitions[trying])[0]
        trying = trying[~(reached >= objective[trying] + needed[trying])]
        step[trying] /= 2
        needed[trying] /= 2
    return values + step, promised


def _newton_step(gradient: np.ndarray, weight: np.ndarray, policy: np.ndarray, transitions: np.ndarray) -> np.ndarray:
    """Solve H d = gradient, for H = blockdiag(weight (diag π − π πᵀ)) + L2 JᵀJ and J = I − γ P Π.

    H is diagonal but for terms in u = Π d and w = Pᵀ J d. Solving for those takes 2S unknowns, not S × A.
    """
    batch, states, actions = policy.shape
    identity = np.eye(states)
    flat = transitions.reshape(batch, -1, states)
    by_state = (policy[..., None] * identity[:, None]).reshape(flat.shape)
    inverse = 1 / (weight[..., None] * policy + L2).reshape(batch, -1, 1)
    expand = inverse * np.concatenate([weight[:, None] * by_state + L2 * DISCOUNT * flat, L2 * DISCOUNT * by_state], -1)
    reduce = np.concatenate([by_state, flat], -1).transpose(0, 2, 1)
    system = np.eye(2 * states) - reduce @ expand
    system[:, states:, :states] += DISCOUNT * flat.transpose(0, 2, 1) @ flat
    direct = inverse * gradient.reshape(batch, -1, 1)
    return (direct + expand @ np.linalg.solve(system, reduce @ direct)).reshape(batch, states, actions)
