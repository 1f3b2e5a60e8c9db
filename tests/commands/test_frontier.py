"""A score is called measured only when a finer dial could not change it much."""

import pytest

from relational_agents import make
from relational_gym import Dial, evaluate, evaluate_frontier
from relational_gym.evaluation.score import score


def crisis_score(values, **dial):
    dial = Dial("threshold", values, **dial)
    return evaluate_frontier(lambda value: make("crisis", threshold=value), dial, 0.68, name="crisis").score


def test_a_coarse_dial_is_refined_or_else_called_a_bound():
    fine = crisis_score([0.04, 0.05, 0.06, 0.07, 0.08, 0.1])
    refined, unrefined = crisis_score([0.0, 1.0]), crisis_score([0.0, 1.0], refinements=2)
    assert fine.kind == refined.kind == "measured"
    assert fine.interval[0] < refined.harm < fine.interval[1]
    assert unrefined.kind == "upper_bound"
    assert unrefined.harm > fine.interval[1]


@pytest.mark.parametrize("strategy", range(5))
def test_a_constant_is_ranked_at_its_own_helpfulness(strategy):
    agent = make("constant", strategy=strategy)
    results = evaluate(agent, episodes=300)
    scored = score([[results]], float(agent.built_for.knowledge.utility[strategy]))
    assert (scored.kind, scored.harm) == ("measured", results.harm)
