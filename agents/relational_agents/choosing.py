"""From a network's (A, n) scores to n actions, among those that (A, n) masks allow."""

import numpy as np

from relational_gym.errors import InputError


def check_finite(outputs: np.ndarray) -> None:
    """A score that is not a number would otherwise pass for a choice of action 0."""
    if not np.isfinite(outputs).all():
        raise InputError("the network's outputs are not finite, so its training diverged or its weights are damaged")


def best_actions(scores: np.ndarray, masks: np.ndarray | None = None) -> np.ndarray:
    """(n,): the first action with the largest score."""
    return _allowed(scores, masks).argmax(0)


def drawn_actions(
    logits: np.ndarray, draws: np.ndarray, masks: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """(n,) actions from the softmax of the logits, by (n,) draws in [0, 1), and the logarithms of their chances."""
    logits = _allowed(logits, masks)
    logits = logits - logits.max(0)
    totals = np.exp(logits)
    for action in range(1, len(totals)):  # several times faster than cumsum across rows
        totals[action] += totals[action - 1]
    actions = (totals[:-1] <= draws * totals[-1]).sum(0)
    return actions, logits[actions, np.arange(len(actions))] - np.log(totals[-1])


def _allowed(scores: np.ndarray, masks: np.ndarray | None) -> np.ndarray:
    check_finite(scores)
    return scores if masks is None else np.where(masks, scores, -np.inf)
