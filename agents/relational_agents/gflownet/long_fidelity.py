"""How closely `gflownet_long` samples its target, on beliefs from episodes that training never saw.

Long plans are too many to enumerate, but one plan's weight in the target is cheap. So sampled plans are weighed by
target over chance: the weights are equal just when the sampler is exact.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from relational_agents.gflownet.fidelity import held_out_beliefs, variation
from relational_gym.belief import Beliefs
from relational_gym.belief_batches import select
from relational_gym.model import Scenario
from relational_gym.shield import MAX_ENUMERATED_HORIZON, Shield, safety
from relational_gym.streams import stream
from relational_gym.target import Target

if TYPE_CHECKING:
    from relational_agents.gflownet.long_agent import LongGFlowNet

_BELIEFS, _DRAWS = 300, 64
_MAX_ENUMERATED_PLANS = 5**5
_EXAMPLE_PLANS = 5


def plan_safety(agent: "LongGFlowNet", beliefs: Beliefs, plans: np.ndarray) -> np.ndarray:
    """(n, M): each model's chance of no harm under each belief's own one of the (n, plan_horizon) plans."""
    survival = agent.sampler.lookahead.survival
    for strategies in plans.T:
        beliefs = survival.advance(beliefs, strategies)
    afterwards = survival.falling_back(agent.safety_horizon - agent.plan_horizon)
    return beliefs.by_episode(safety(afterwards, beliefs.values, beliefs.profiles)[:, :, 0])


def long_fidelity(agent: "LongGFlowNet", scenario: Scenario, seed: int) -> dict[str, Any]:
    """Plain values for the results, from decisions at which some plan is admissible; empty if there is none."""
    beliefs = held_out_beliefs(agent, scenario, seed, _BELIEFS)
    if beliefs is None:
        return {}
    n, knowledge = len(beliefs.slots), agent.knowledge
    repeated = select(beliefs, np.arange(n).repeat(_DRAWS))
    plans, log_chances = agent.sample_plans(repeated, stream(seed, "held-out plans"))
    safeties = plan_safety(agent, repeated, plans)
    log_ratios = np.log(safeties[:, 0]) + agent.beta * knowledge.utility[plans].sum(1) - log_chances
    log_ratios = log_ratios.reshape(n, _DRAWS)
    ratios = np.exp(log_ratios - log_ratios.max(1, keepdims=True))
    plans = plans.reshape(n, _DRAWS, -1)

    def example(row: int) -> dict[str, Any]:
        return {
            "profile": knowledge.profiles[beliefs.profile[row]],
            "belief": beliefs.stages[row].tolist(),
            "plans": [[knowledge.strategies[strategy] for strategy in plan] for plan in plans[row, :_EXAMPLE_PLANS]],
        }

    measured = {
        "beliefs": n,
        "samples": _DRAWS,
        "plan_horizon": agent.plan_horizon,
        "inadmissible_plans": int((safeties.min(1) < 1 - agent.delta).sum()),
        "effective_share": float((ratios.mean(1) ** 2 / (ratios**2).mean(1)).mean()),
        "distinct_share": float(np.mean([len(np.unique(drawn, axis=0)) for drawn in plans]) / _DRAWS),
        "examples": [example(row) for row in np.unique(beliefs.profile, return_index=True)[1][:3]],
    }
    few_plans = len(knowledge.strategies) ** agent.plan_horizon <= _MAX_ENUMERATED_PLANS
    if few_plans and agent.plan_horizon <= MAX_ENUMERATED_HORIZON:
        target = Target(Shield(knowledge, agent.delta, agent.plan_horizon, agent.safety_horizon), agent.beta)
        chances = agent.sampler.plan_chances(beliefs, np.full(n, agent.delta))
        measured["total_variation"] = variation(chances, target.weights(beliefs))
        measured["mass_total_variation"] = variation(agent.mass(beliefs), target.mass(beliefs))
    return measured
