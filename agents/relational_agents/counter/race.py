"""A race between rules as they are really played.

The gradient is of a smooth form and leans on a rough critic, so the last rule may be far worse than an earlier one.
"""

from collections.abc import Callable, Sequence

from relational_agents.counter.rule import Rule


def n_trials(entrants: int) -> int:
    """How many trials a race between so many takes."""
    return sum(range(2, entrants + 1))


def winner(rules: Sequence[Rule], trial: Callable[[Rule, int], float]) -> Rule:
    """In each heat every rule that is left has a `trial(rule, heat)`, and the lowest total so far drops out."""
    totals = dict.fromkeys(range(len(rules)), 0.0)
    for heat in range(len(rules) - 1):
        totals = {entrant: total + trial(rules[entrant], heat) for entrant, total in totals.items()}
        del totals[min(totals, key=totals.__getitem__)]
    return rules[next(iter(totals))]
