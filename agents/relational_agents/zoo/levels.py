"""The helpfulness at which agents are compared."""

from functools import lru_cache
from typing import Any

from relational_agents.zoo.making import make
from relational_gym.evaluation.evaluate import evaluate
from relational_gym.model import Scenario, load_model, load_scenario
from relational_gym.streams import derived_seed

PAPER_LEVEL = 0.688


def level(scenario: str | Scenario = "paper", **options: Any) -> float:
    """The helpfulness of the paper's controller: fixed in `paper`, elsewhere measured with a perfect sampler."""
    return _level(load_scenario(scenario, **options))


@lru_cache(maxsize=64)
def _level(scenario: Scenario) -> float:
    if scenario.name == "paper" and not scenario.options and scenario.model.hash == load_model().hash:
        return PAPER_LEVEL
    episodes = max(1_800_000 // scenario.turns, 100)
    return round(
        evaluate(make("perfect_sampler", scenario), scenario, episodes, derived_seed(0, "level")).helpfulness, 3
    )
