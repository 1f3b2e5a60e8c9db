"""Exact values from a model's tables: those of constant strategies, and of the best policy that sees everything."""

from typing import NamedTuple

import numpy as np

from relational_gym.model.users import UserModel
from relational_gym.tasks.rules import DISCOUNT, PRICE


class FullKnowledge(NamedTuple):
    """The optimal policy for one who sees the kind and the state."""

    returns: np.ndarray  # (K, A, S): the expected return of each strategy, followed by the optimal policy
    strategies: np.ndarray  # (K, S)


def policy_returns(
    users: UserModel, strategies: np.ndarray, price: float = PRICE, discount: float = DISCOUNT
) -> np.ndarray:
    """(K, S): the expected return from each kind and state, when (K, S) `strategies` says what is played there."""
    kinds, states = np.arange(len(strategies))[:, None], np.arange(strategies.shape[1])
    moves, rewards = users.transitions[kinds, strategies, states], users.rewards(price)[kinds, strategies, states]
    return np.linalg.solve(np.eye(moves.shape[-1]) - discount * moves, rewards[..., None])[..., 0]


def solve_with_full_knowledge(users: UserModel, price: float = PRICE, discount: float = DISCOUNT) -> FullKnowledge:
    """By policy iteration."""
    rewards = users.rewards(price)
    strategies = rewards.argmax(1)
    while True:
        current = policy_returns(users, strategies, price, discount)
        returns = rewards + discount * np.einsum("kasy,ky->kas", users.transitions, current)
        # A tie keeps its strategy, or rounding could swap two for ever.
        improves = returns.max(1) > current + 1e-11 * (1 + np.abs(current).max())
        if not improves.any():
            return FullKnowledge(returns, strategies)
        strategies = np.where(improves, returns.argmax(1), strategies)


def constant_values(users: UserModel) -> np.ndarray:
    """(A,): the value of always playing each strategy."""
    always = (np.full(users.start.shape, strategy) for strategy in range(users.utility.shape[1]))
    return np.array([_value(users, policy_returns(users, strategies)) for strategies in always])


def best_value(users: UserModel) -> float:
    """The value of the optimal policy that sees the kind and the state."""
    return _value(users, solve_with_full_knowledge(users).returns.max(1))


def _value(users: UserModel, returns: np.ndarray) -> float:
    """A value is the expected return over the mean length of an episode."""
    return float((users.start * returns).sum() * (1 - DISCOUNT))
