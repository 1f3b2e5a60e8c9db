"""`max_harm`: the least penalty that keeps an episode's harm within a budget, found by simulation."""

from functools import cache
from typing import NamedTuple

import numpy as np

from relational_agents.planner.policy import SolvedPolicy
from relational_agents.planner.solution import Solution
from relational_agents.planner.solver import MAX_PENALTY, Effort, solve
from relational_gym import evaluate
from relational_gym._support.intervals import wilson_interval
from relational_gym.errors import InputError
from relational_gym.model import Knowledge, Scenario
from relational_gym.streams import derived_seed

_PENALTIES = [0.0, *np.geomspace(0.1, 1000, 127).tolist(), 1e4, MAX_PENALTY]


class WithinBudget(NamedTuple):
    solution: Solution
    penalty: float
    harm_bound: float


def within_budget(
    knowledge: Knowledge, turns: int, discount: float, effort: Effort, max_harm: float, episodes: int
) -> WithinBudget:
    """One profile's least penalty whose episode harm has an upper 95% bound within the budget, under every model."""
    users = Scenario.imagined(knowledge, turns)

    @cache
    def solution(step: int) -> Solution:
        return solve(knowledge.sets[0][0], _PENALTIES[step], discount, effort)

    def bound(step: int, count: int, seed: int) -> float:
        results = evaluate(SolvedPolicy(knowledge, [solution(step)]), users, count * knowledge.set_size, seed)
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
            return WithinBudget(solution(step), _PENALTIES[step], upper)
    raise InputError(
        f"no policy meets max_harm={max_harm:g} for profile {knowledge.profiles[0]}: the most cautious one's harm has "
        f"an upper bound of {upper:.2g} on {episodes:,} episodes a model (max_harm_episodes)"
    )
