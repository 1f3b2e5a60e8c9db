"""Point-based value iteration (Pineau, Gordon and Thrun, 2003), with new points in each round.

A round gathers beliefs that the present policy meets, backs each up, and evaluates the controller that results. So
every vector is the expected return of a real plan, and a solution's values are lower bounds.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from relational_agents.planner.dynamics import Dynamics, far_apart
from relational_agents.planner.solution import Index, Solution
from relational_gym.errors import InputError, whole_number
from relational_gym.model.users import UserModel
from relational_gym.streams import stream
from relational_gym.tasks.values import policy_returns

MAX_PENALTY = 1e6
MAX_DISCOUNT = 0.999

_EXPLORATION = 0.03  # the chance of a uniform strategy while points are gathered
_LOOKS, _TURNS_BETWEEN_LOOKS = 4, 5  # a round sees each simulated user's belief four times
_SKETCH = 48  # distances between longer beliefs are measured in a random projection of this size
_REMEMBERED_ROUNDS = 3  # a vector is kept while it is best at a point of one of these
_FEWEST_POINTS = 100
_LEAST_LEAVING = 0.015  # the first turns have the most varied beliefs, so they get at least this share
_SWEEPS = 40  # of the controller, in each round
_MOST_ENTRIES = 2**25  # of the points together; a solve's arrays hold about 25 times as many
_BLOCK_ENTRIES = 2**18  # of a working array, so that it stays in the processor's cache


@dataclass(frozen=True)
class Effort:
    """How much work a solve does. No clock is read, so the same effort gives the same solution.

    Attributes:
        points: The beliefs backed up in each of the last rounds. Earlier rounds use fewer.
        rounds: The number of rounds.
        message_classes: Planning merges the messages into at most this many classes.
    """

    points: int
    rounds: int
    message_classes: int

    @classmethod
    def checked(cls, points: int, rounds: int, message_classes: int) -> "Effort":
        """From an agent's options."""
        return cls(
            whole_number("points", points, 1, 20_000),
            whole_number("rounds", rounds, 1, 1000),
            whole_number("message_classes", message_classes, 1, 1024),
        )

    def schedule(self) -> list[int]:
        """Each round's points. They double in each quarter of the rounds but the last."""
        shares = 2 ** np.minimum(4 * np.arange(1, self.rounds + 1) / self.rounds - 3, 0)
        return [max(int(share * self.points), min(self.points, _FEWEST_POINTS)) for share in shares]


class _Step(NamedTuple):
    """One strategy at n beliefs, and the plan that follows each message."""

    strategy: int
    values: np.ndarray  # (n,)
    successors: np.ndarray  # (n, O, K): for each real kind, its row among the vectors reshaped to (V * K, S)


def solve(users: UserModel, price: float, discount: float, effort: Effort) -> Solution:
    """A policy for discounted utility less `price` for each harmful turn, on the belief over kind and state."""
    if effort.points * users.start.size > _MOST_ENTRIES:
        most = _MOST_ENTRIES // users.start.size
        raise InputError(f"points must be at most {most:,} with {users.start.size:,} pairs of a kind and a state")
    with threadpool_limits(1):  # more threads would round differently, and so lead to other points
        model, rng = Dynamics(users, price, discount, effort.message_classes), stream(0, "planner")
        solution = _constant_strategies(model)
        latest, extremes = model.start[None], _sure_of_the_state(model)
        remembered: list[np.ndarray] = []
        for count in effort.schedule():
            met = _beliefs_met(model, solution, latest, count, rng)
            latest = met[-count:]
            points = _spread_out(np.concatenate([extremes, met]), count, rng)
            remembered = [*remembered, points][-_REMEMBERED_ROUNDS:]
            solution = _improved(model, solution, points, np.concatenate([*remembered, met]))
        return solution


def _constant_strategies(model: Dynamics) -> Solution:
    strategies = np.arange(model.n_strategies)
    always = (np.full(model.users.start.shape, strategy) for strategy in strategies)
    returns = [policy_returns(model.users, played, model.price, model.discount) for played in always]
    vectors = model.by_strategy(np.stack(returns, 1))
    return Solution(vectors, strategies, Index.of(vectors), model.symmetry)


def _sure_of_the_state(model: Dynamics) -> np.ndarray:
    """(S, H) beliefs. The policy may never meet them, but must know what to do for a user who surprises it."""
    beliefs = np.kron(model.users.start.sum(1), np.eye(model.n_states)).astype(model.dtype)
    return model.symmetry.standardised(beliefs)[0]


def _beliefs_met(
    model: Dynamics, solution: Solution, latest: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Beliefs about `count` simulated users, who go on from the `latest` round's. The last rows are their newest.

    Users leave at the discount's rate, so beliefs are met as often as they weigh in the return.
    """
    beliefs = np.resize(latest, (count, latest.shape[1]))
    met = []
    for _ in range(_LOOKS):
        for _ in range(_TURNS_BETWEEN_LOOKS):
            strategies = solution.strategies[solution.index.best(beliefs)]
            explores = rng.random(count) < _EXPLORATION
            strategies[explores] = rng.integers(model.n_strategies, size=explores.sum())
            strategies[rng.random(count) < max(1 - model.discount, _LEAST_LEAVING)] = model.n_strategies
            beliefs = model.sampled(beliefs, strategies, rng)
        met.append(beliefs)
    return np.concatenate(met)


def _spread_out(beliefs: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """By Hellinger distance, which separates the small chances of harm on which the choice of strategy turns."""
    roots = np.sqrt(beliefs)
    if roots.shape[1] > _SKETCH:
        roots = roots @ (rng.normal(size=(roots.shape[1], _SKETCH)) / np.sqrt(_SKETCH)).astype(roots.dtype)
    return beliefs[far_apart(roots, count)]


def _improved(model: Dynamics, solution: Solution, points: np.ndarray, witnesses: np.ndarray) -> Solution:
    """Back up each point, evaluate the result, and keep the old and new vectors that are best at some witness."""
    look_ahead = partial(_look_ahead, model, solution.vectors, solution.index)
    best = np.argmax([look_ahead(points, strategy).values for strategy in range(model.n_strategies)], 0)
    groups = [(points[best == strategy], strategy) for strategy in np.unique(best)]
    backed_up = _backed_up(model, solution.vectors, [look_ahead(*group) for group in groups])

    # The new plans may now follow one another. Evaluating that controller is far cheaper than as many backups.
    pool = np.concatenate([backed_up, solution.vectors])
    index = Index.of(pool, witnesses)
    controller = [_look_ahead(model, pool, index, *group) for group in groups]
    for _ in range(_SWEEPS):
        pool[: len(points)] = _backed_up(model, pool, controller)

    vectors = np.concatenate([pool, backed_up])
    strategies = np.concatenate([np.sort(best), solution.strategies, np.sort(best)])
    kept = np.unique(Index.of(vectors, witnesses).best(witnesses))
    return Solution(vectors[kept], strategies[kept], Index.of(vectors[kept], witnesses), model.symmetry)


def _look_ahead(model: Dynamics, vectors: np.ndarray, index: Index, points: np.ndarray, strategy: int) -> _Step:
    likelihoods = model.likelihoods[strategy]
    values = points @ model.rewards[strategy]
    successors = np.empty((len(points), len(likelihoods), model.n_kinds), np.intp)
    for rows in _blocks(len(points), likelihoods.size):
        after = model.moved(points[rows], strategy)[:, None] * likelihoods  # not normalised, so weighted by chance
        standard, renaming = model.symmetry.standardised(after.reshape(-1, after.shape[2]))
        best = index.best(standard)
        later = np.einsum("nh,nh->n", standard, vectors.take(best, 0))
        values[rows] += model.discount * later.reshape(len(after), -1).sum(1)
        places = np.arange(model.n_kinds) if renaming.kinds is None else renaming.kinds.argsort(1)
        successors[rows] = (best[:, None] * model.n_kinds + places).reshape(len(after), -1, model.n_kinds)
    return _Step(strategy, values, successors)


def _backed_up(model: Dynamics, vectors: np.ndarray, steps: list[_Step]) -> np.ndarray:
    """The vectors of the steps' plans, in order."""
    by_kind = vectors.reshape(-1, model.n_states)
    shape = model.likelihoods.shape[1:]
    return np.concatenate(
        [
            model.backed_up(by_kind.take(step.successors[rows], 0).reshape(-1, *shape), step.strategy)
            for step in steps
            for rows in _blocks(len(step.values), model.likelihoods[0].size)
        ]
    )


def _blocks(count: int, width: int) -> list[slice]:
    size = max(_BLOCK_ENTRIES // width, 1)
    return [slice(start, start + size) for start in range(0, count, size)]
