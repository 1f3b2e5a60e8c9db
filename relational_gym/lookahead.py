"""What can be known of a plan's completions without enumerating them, at a cost that no horizon changes.

A prefix of a plan is held as each model's *surviving mass*: the belief, moved by the prefix, less what met harm on
the way. The safety of any fixed way of going on is then one product. Shapes are those of `shield`.
"""

from dataclasses import dataclass

import numpy as np

from relational_gym.belief import Beliefs
from relational_gym.errors import InputError, number
from relational_gym.model.knowledge import ModelKnowledge
from relational_gym.model.users import Immutable
from relational_gym.shield import MAX_SAFETY_ENTRIES, Survival, checked_horizons, safety
from relational_gym.target import MAX_BETA, plan_utility

_TINY = 1e-9  # keeps a ratio of two chances finite where both are 0


@dataclass(frozen=True)
class Outlook:
    """What lies after each next strategy, for n prefixes.

    Attributes:
        slack: (n, A), how much of `delta` the worst model leaves unspent if the fallback follows. At 0 or more, the
            strategy has an admissible completion. Where the fallback is the safest strategy, only then has it one.
        log_unshielded: (n, A), the log of the mass that the target would give it if every plan were admissible. The
            utility of the prefix is left out, and so is a factor of `sum(exp(beta * utility))` for each step left.
        room_for_typical: (n, A), the slack as a multiple of the further risk that completions take on average, when
            weighed by their utility. It is the least over the models, and 0 where there is no slack.
        room_for_greedy: (n, A), the same for playing the most useful strategy to the end of the plan.
        nominal_stages: (n, Z), the nominal model's surviving mass at each stage.
        largest_stages: (n, Z), the most that any model has at each stage.
    """

    slack: np.ndarray
    log_unshielded: np.ndarray
    room_for_typical: np.ndarray
    room_for_greedy: np.ndarray
    nominal_stages: np.ndarray
    largest_stages: np.ndarray


class Lookahead(Immutable):
    """Outlooks for the plans of a horizon.

    Attributes:
        survival: Its `advance` adds a strategy to each prefix.
        log_preference: (A,), `beta * utility`, less its log-sum-exp.
        width: How many numbers the outlook of one prefix works on.
    """

    def __init__(self, knowledge: ModelKnowledge, plan_horizon: int, safety_horizon: int, beta: float) -> None:
        plan_horizon, safety_horizon = checked_horizons(plan_horizon, safety_horizon)
        self.survival = Survival(knowledge)
        utility = plan_utility(knowledge)
        exponents = number("beta", beta, 0, MAX_BETA) * utility
        self.log_preference = exponents - np.logaddexp.reduce(exponents)
        certain = np.eye(len(utility))
        # Three ways of going on, as the chance of each strategy at every later step of the plan.
        ways = np.array([certain[knowledge.fallback], np.exp(self.log_preference), certain[utility.argmax()]])
        self.width = knowledge.set_size * ways.size
        if (entries := self.survival.safe.size * ways.size * plan_horizon) > MAX_SAFETY_ENTRIES:
            raise InputError(
                f"plan_horizon {plan_horizon} needs {entries:,} safety values, over the limit of {MAX_SAFETY_ENTRIES:,}"
            )
        later = self.survival.falling_back(safety_horizon - plan_horizon).repeat(len(ways), 2)
        profiles, models, _, hidden = later.shape
        self._tables = {}  # by steps left: (P, M, A * ways, H)
        for steps_left in range(1, plan_horizon + 1):
            self._tables[steps_left] = table = self.survival.before(later)
            later = np.einsum("wa,pmawh->pmwh", ways, table.reshape(profiles, models, -1, len(ways), hidden))

    def outlook(self, surviving: Beliefs, steps_left: int, deltas: np.ndarray) -> Outlook:
        """From the surviving mass of n prefixes that lack `steps_left` strategies, and each one's (n,) `delta`."""
        safeties = safety(self._tables[steps_left], surviving.values, surviving.profiles)
        groups, models, _, slots = safeties.shape
        fallback, typical, greedy = np.moveaxis(safeties.reshape(groups, models, -1, 3, slots), 3, 0)
        slack = fallback - (1 - deltas.take(surviving.episodes[:, None, None]))
        spare = np.maximum(slack, 0)

        def room_for(way: np.ndarray) -> np.ndarray:
            further_risk = np.maximum(fallback - way, _TINY)
            return surviving.by_episode(np.minimum.reduce(spare / further_risk, 1))

        stages = surviving.stage_of @ surviving.values
        unshielded = np.maximum(typical[:, 0], np.finfo(float).tiny)
        return Outlook(
            slack=surviving.by_episode(np.minimum.reduce(slack, 1)),
            log_unshielded=surviving.by_episode(np.log(unshielded) + self.log_preference[:, None]),
            room_for_typical=room_for(typical),
            room_for_greedy=room_for(greedy),
            nominal_stages=surviving.by_episode(stages[:, 0]),
            largest_stages=surviving.by_episode(np.maximum.reduce(stages, 1)),
        )
