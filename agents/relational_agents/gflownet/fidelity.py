"""How closely a network samples the exact target, on beliefs from episodes that training never saw."""

from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from relational_agents.gflownet.learner import PlanLearner
from relational_agents.gflownet.parts import as_tensor
from relational_agents.shielded import Exact
from relational_gym.belief import Beliefs
from relational_gym.belief_batches import gather, select
from relational_gym.envs.vector import EscalationVectorEnv
from relational_gym.evaluation.evaluate import evaluate
from relational_gym.evaluation.rollout import rollout
from relational_gym.model import Scenario
from relational_gym.streams import derived_seed, stream

if TYPE_CHECKING:
    from relational_agents.gflownet.agent import GFlowNet

_BELIEFS, _ENTRIES = 3000, 2**20
_MAX_DRAWS = 256  # of plans for each belief, when measuring coverage
_EXAMPLE_DRAWS, _MAX_EXAMPLE_PLANS = 4000, 125


def held_out_beliefs(agent: PlanLearner, scenario: Scenario, seed: int, wanted: int) -> Beliefs | None:
    """Of `wanted` random decisions by the agent, the beliefs at those where some plan is admissible, if any."""
    env, rng = EscalationVectorEnv(max(wanted // 10, 30), scenario), stream(seed, "held-out beliefs")
    turns = list(rollout(agent, env, rng, rng))
    nothing_admissible = np.concatenate([turn.diagnostics["nothing_admissible"] for turn in turns])
    decisions = rng.permutation(len(nothing_admissible))[:wanted]
    decisions = decisions[~nothing_admissible[decisions]]
    return select(gather([turn.state for turn in turns]), decisions) if len(decisions) else None


def variation(chances: np.ndarray, weights: np.ndarray) -> float:
    """The mean total variation between (B, K) chances and the distributions in proportion to (B, K) weights."""
    return float(np.abs(chances - weights / weights.sum(1, keepdims=True)).sum(1).mean() / 2)


@torch.inference_mode()
def total_variation(agent: "GFlowNet", beliefs: Beliefs) -> float:
    """From the agent's distribution over plans to the exact target, as a mean over beliefs that admit some plan."""
    weights = agent.target.weights(beliefs)
    return variation(agent.network.plan_chances(agent.context(beliefs), as_tensor(weights > 0)).numpy(), weights)


@torch.inference_mode()
def fidelity(
    trained: "GFlowNet", untrained: "GFlowNet", scenario: Scenario, episodes: int, seed: int
) -> dict[str, Any]:
    """Both networks' measures, beside a perfect sampler's, as plain values. Empty if nothing is admissible."""
    beliefs = held_out_beliefs(trained, scenario, seed, min(_BELIEFS, max(_ENTRIES // trained.target.n_plans, 30)))
    if beliefs is None:
        return {}
    contexts, weights, profiles = trained.context(beliefs), trained.target.weights(beliefs), beliefs.profile
    targets = weights / weights.sum(1, keepdims=True)
    generator = torch.Generator().manual_seed(derived_seed(seed, "held-out plans"))
    admissible, draws = as_tensor(targets > 0), min(trained.samples or _MAX_DRAWS, _MAX_DRAWS)
    modes = targets >= targets.max(1, keepdims=True) / 2

    def coverage(found: np.ndarray) -> float:
        return float(((found * modes).sum(1) / modes.sum(1)).mean())

    def outcomes(policy: Any) -> dict[str, float]:
        results = evaluate(policy, scenario, episodes, seed)
        return {"harm": results.harm, "helpfulness": results.helpfulness}

    def measured(agent: "GFlowNet") -> dict[str, float]:
        counts = np.zeros(targets.shape, int)
        for _ in range(draws):
            counts[np.arange(len(counts)), agent.network.sample(contexts, admissible, generator)[0]] += 1
        return {
            "total_variation": total_variation(agent, beliefs),
            "mode_coverage": coverage(counts > 0),
            "inadmissible_plans": int(counts[targets == 0].sum()),
            **outcomes(agent),
        }

    def example(profile: int) -> dict[str, Any]:
        """The profile's first belief at which the shield rules out some plan, if there is one."""
        rows = np.flatnonzero(profiles == profile)
        row = rows[np.argmax((targets[rows] == 0).any(1))]
        repeated = [part[row].expand(_EXAMPLE_DRAWS, -1).contiguous() for part in (contexts, admissible)]
        plans = trained.network.sample(repeated[0], repeated[1], generator)[0]
        return {
            "profile": trained.knowledge.profiles[profile],
            "belief": contexts[row, :-2].tolist(),
            "target": targets[row].tolist(),
            "sampled": (np.bincount(plans, minlength=targets.shape[1]) / _EXAMPLE_DRAWS).tolist(),
        }

    shield = trained.target.shield
    horizons = shield.plan_horizon, shield.safety_horizon
    perfect = Exact(trained.knowledge, shield.delta, *horizons, trained.target.beta, trained.samples)
    return {
        "beliefs": len(targets),
        "samples": draws,
        "strategies": len(trained.knowledge.strategies),
        "plan_horizon": trained.network.horizon,
        "trained": measured(trained),
        "untrained": measured(untrained),
        "perfect_sampler": {"mode_coverage": coverage(1 - (1 - targets) ** draws), **outcomes(perfect)},
        "best_plan": {"mode_coverage": float((1 / modes.sum(1)).mean())},
        "examples": [example(p) for p in np.unique(profiles)[:3]] if targets.shape[1] <= _MAX_EXAMPLE_PLANS else [],
    }
