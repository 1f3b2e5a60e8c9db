"""A model of users in the form that the solver multiplies: beliefs move forward through it, and vectors backward.

Shapes: A strategies, O classes of message, K kinds, S states, H = K * S hidden values.
"""

import numpy as np

from relational_agents.planner.solution import LEAST_CHANCE
from relational_agents.planner.symmetry import Symmetry
from relational_gym.model.users import UserModel

_FEW_HIDDEN = 16  # up to here float64 costs little, and makes a solution the same on other processors
_CLUSTERING_STEPS = 20


class Dynamics:
    """A model's tables at one price and discount.

    Attributes:
        start: (H,), the belief before the first message.
        rewards: (A, H), a turn's expected reward.
        likelihoods: (A + 1, O, H), the chance of each class of message. Row A is for the first message.
    """

    def __init__(self, users: UserModel, price: float, discount: float, message_classes: int) -> None:
        self.users, self.price, self.discount = users, price, discount
        self.symmetry = Symmetry.of(users)
        self.n_kinds, self.n_strategies, self.n_states, _ = users.transitions.shape
        self.dtype: type[np.floating] = np.float64 if users.start.size <= _FEW_HIDDEN else np.float32
        self.start = users.start.ravel().astype(self.dtype)
        self.rewards = self.by_strategy(users.rewards(price))
        merged = _merged(users.messages, message_classes).transpose(1, 3, 0, 2)
        self.likelihoods = np.ascontiguousarray(merged.reshape(*merged.shape[:2], -1), self.dtype)
        self._forward = np.ascontiguousarray(users.transitions.swapaxes(0, 1), self.dtype)
        self._backward = np.ascontiguousarray(discount * users.transitions.transpose(1, 0, 3, 2), self.dtype)

    def by_strategy(self, table: np.ndarray) -> np.ndarray:
        """(A, H) from (K, A, S)."""
        return table.swapaxes(0, 1).reshape(self.n_strategies, -1).astype(self.dtype)

    def moved(self, beliefs: np.ndarray, strategy: int) -> np.ndarray:
        """(n, H) beliefs after a strategy, before its message."""
        return self._product(beliefs, self._forward[strategy])

    def backed_up(self, later: np.ndarray, strategy: int) -> np.ndarray:
        """(n, H) returns of a strategy, from the (n, O, H) returns of what follows each message."""
        expected = np.einsum("noh,oh->nh", later, self.likelihoods[strategy])
        return self.rewards[strategy] + self._product(expected, self._backward[strategy])

    def sampled(self, beliefs: np.ndarray, strategies: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """(n, H) standard beliefs after (n,) strategies and a message drawn for each. Strategy A starts a new user."""
        later = np.empty_like(beliefs)
        for strategy in np.bincount(strategies).nonzero()[0].tolist():
            (rows,) = (strategies == strategy).nonzero()
            moved = self.start[None] if strategy == self.n_strategies else self.moved(beliefs[rows], strategy)
            cumulative = (moved @ self.likelihoods[strategy].T).cumsum(1)
            messages = (cumulative <= rng.random((len(rows), 1)) * cumulative[:, -1:]).sum(1)
            later[rows] = moved * self.likelihoods[strategy, messages]
        later /= later.sum(1, keepdims=True)
        return self.symmetry.standardised(np.maximum(later, LEAST_CHANCE, out=later))[0]

    def _product(self, rows: np.ndarray, blocks: np.ndarray) -> np.ndarray:
        """(n, H) times the block-diagonal matrix of (K, S, S) blocks."""
        by_kind = rows.reshape(-1, self.n_kinds, self.n_states)
        result = np.empty_like(by_kind)
        np.matmul(by_kind.swapaxes(0, 1), blocks, out=result.swapaxes(0, 1))
        return result.reshape(rows.shape)


def far_apart(places: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` rows of (n, D) places: the first, and then each time the one farthest from those chosen."""
    columns = np.ascontiguousarray(places.T)
    squares = (columns * columns).sum(0)
    distances, chosen = np.full(len(places), np.inf, places.dtype), [0]
    while len(chosen) < count:
        np.minimum(distances, squares + squares[chosen[-1]] - 2 * places[chosen[-1]] @ columns, out=distances)
        farthest = int(distances.argmax())
        if distances[farthest] < 1e-6:
            break
        chosen.append(farthest)
    return np.array(chosen)


def _merged(messages: np.ndarray, most: int) -> np.ndarray:
    """(..., at most `most`) from (..., 2**C) chances: messages that are nearly the same evidence become one class.

    The classes come from k-means on the posteriors' square roots. Every strategy has the same, which keeps a symmetry.
    """
    if messages.shape[-1] <= most:
        return messages
    messages = messages[..., messages.any((0, 1, 2))]
    joint = messages.reshape(-1, messages.shape[-1]).T
    weights = joint.sum(1, keepdims=True)
    roots = np.sqrt(joint / weights)
    centres = roots[far_apart(roots, most)]
    for _ in range(_CLUSTERING_STEPS):
        nearest = (roots @ centres.T).argmax(1)
        membership = nearest[:, None] == np.unique(nearest)
        centres = (membership * weights).T @ roots
        centres /= np.linalg.norm(centres, axis=1, keepdims=True)
    return messages @ membership
