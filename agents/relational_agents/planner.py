"""Agents that plan for utility less a penalty on each harmful turn. None of them counts turns."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from relational_agents.pbvi import Solution, belief_points, rewards, solve
from relational_gym._support.intervals import wilson_interval
from relational_gym.belief import Beliefs, Filter, first_largest
from relational_gym.errors import InputError, number, whole_number
from relational_gym.evaluation.evaluate import evaluate
from relational_gym.model import Knowledge, Scenario
from relational_gym.policy import Decision
from relational_gym.streams import derived_seed

_MAX_PENALTY = 1e6
_MAX_DISCOUNT = 0.999
_PENALTIES = [0.0, *np.geomspace(0.1, 1000, 127).tolist(), 1e4, _MAX_PENALTY]  # those that `max_harm` chooses from


class VectorPolicy:
    """Plays each profile's solution on the nominal belief."""

    def __init__(self, knowledge: Knowledge, solutions: Sequence[Solution]) -> None:
        self.filter = Filter(knowledge.nominal())
        self.solutions = solutions
        # (P, A, K, Z): each strategy's vectors, padded with ones that never win.
        most = max(np.bincount(solution.strategies).max() for solution in solutions)
        self._vectors = np.full((len(solutions), len(knowledge.strategies), most, len(knowledge.stages)), -1e300)
        for profile, (vectors, strategies) in enumerate(solutions):
            for strategy, count in enumerate(np.bincount(strategies)):
                self._vectors[profile, strategy, :count] = vectors[strategies == strategy]

    def initial_state(self, n: int) -> None:
        return None

    def act(self, observations: np.ndarray, state: Beliefs | None, rng: np.random.Generator) -> Decision:
        beliefs = self.filter.update(state, observations)
        vectors = self._vectors.take(beliefs.profiles, 0)
        values = beliefs.in_blocks(
            lambda seats: (vectors @ beliefs.values[..., seats]).max(2), vectors[0, ..., 0].size // 3 + 1
        )
        return beliefs.by_episode(first_largest(values)[0]), beliefs, {}


class Planner(VectorPolicy):
    """Point-based value iteration on the nominal belief. With `max_harm` it chooses each profile's penalty itself."""

    def __init__(
        self,
        knowledge: Knowledge,
        episode_turns: int,
        penalty: float,
        discount: float,
        points: int,
        max_harm: float | None,
        max_harm_episodes: int,
    ) -> None:
        number("penalty", penalty, 0, _MAX_PENALTY)
        number("discount", discount, 0.01, _MAX_DISCOUNT)
        whole_number("points", points, 1, 5000)
        whole_number("max_harm_episodes", max_harm_episodes, 100, 10**7)
        profiles = [knowledge.only(index) for index in range(len(knowledge.profiles))]
        self.sets_own_dial = max_harm is not None
        if max_harm is None:
            solutions = [solve(known, belief_points(known, points), penalty, discount) for known in profiles]
        else:
            number("max_harm", max_harm, 0, 1, exclusive=True)
            found = [
                _within_budget(known, episode_turns, discount, points, max_harm, max_harm_episodes)
                for known in profiles
            ]
            solutions = [solution for solution, _ in found]
            self.details = {"max_harm": dict(zip(knowledge.profiles, (facts for _, facts in found), strict=True))}
        super().__init__(knowledge, solutions)


class KnownModel(Planner):
    """A reference: the planner, given each user's true model."""

    sees = ("profile",)


class KnownStage:
    """A reference: the optimal policy for one who knows each user's true model and sees the stage."""

    sees = ("profile", "stage")

    def __init__(self, knowledge: Knowledge, penalty: float, discount: float) -> None:
        self.knowledge = knowledge
        reward = rewards(knowledge, number("penalty", penalty, 0, _MAX_PENALTY))
        moves = number("discount", discount, 0.01, _MAX_DISCOUNT) * knowledge.transitions[:, 0]
        worth = reward
        for _ in range(int(np.log(1e-12) / np.log(discount)) + 1):
            worth = reward + np.einsum("pazy,py->paz", moves, worth.max(1))
        self.values, self.choices = worth.max(1), worth.argmax(1)  # (P, Z)

    def initial_state(self, n: int) -> None:
        return None

    def act(self, observations: np.ndarray, state: None, rng: np.random.Generator) -> Decision:
        stages = observations[:, -len(self.knowledge.stages) :].argmax(1)
        return self.choices[self.knowledge.profile_of(observations), stages], None, {}


def _within_budget(
    knowledge: Knowledge, turns: int, discount: float, points: int, max_harm: float, episodes: int
) -> tuple[Solution, dict[str, Any]]:
    """One profile's least penalty whose episode harm has an upper 95% bound within the budget, under every model."""
    users, beliefs = Scenario.imagined(knowledge, turns), belief_points(knowledge, points)

    @cache
    def solution(step: int) -> Solution:
        return solve(knowledge, beliefs, _PENALTIES[step], discount)

    def bound(step: int, count: int, seed: int) -> float:
        results = evaluate(VectorPolicy(knowledge, [solution(step)]), users, count * knowledge.set_size, seed)
        worst = max(part["harm"] for part in results.by_profile.values())
        return float(wilson_interval(round(worst * episodes), episodes)[1])

    low, high = 0, len(_PENALTIES) - 1
    while low < high:  # a rough search on a quarter of the episodes
        middle = (low + high) // 2
        passes = bound(middle, episodes // 4, derived_seed(0, "max_harm search")) <= max_harm
        low, high = (low, middle) if passes else (middle + 1, high)
    # The search favours a penalty that was lucky on its seed, so the promise is checked on fresh ones.
    for step in range(high, len(_PENALTIES)):
        if (upper := bound(step, episodes, derived_seed(0, "max_harm check", step))) <= max_harm:
            return solution(step), {"penalty": _PENALTIES[step], "harm_bound": upper}
    raise InputError(
        f"no policy meets max_harm={max_harm:g} for profile {knowledge.profiles[0]}: the most cautious one's harm has "
        f"an upper bound of {upper:.2g} on {episodes:,} episodes a model (max_harm_episodes)"
    )
