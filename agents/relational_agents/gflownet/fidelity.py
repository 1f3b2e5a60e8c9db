"""How closely a network samples the exact target, on beliefs from episodes that training never saw."""

from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from relational_agents.gflownet.network import as_rows
from relational_agents.shielded import Exact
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


def held_out_beliefs(agent: "GFlowNet", scenario: Scenario, seed: int) -> tuple[torch.Tensor, np.ndarray, np.ndarray]:
    """Contexts, exact targets (B, plans) and profiles, at decisions where some plan is admissible."""
    wanted = min(_BELIEFS, max(_ENTRIES // agent.target.shield.n_plans, 30))
    env, rng = EscalationVectorEnv(max(wanted // 10, 30), scenario), stream(seed, "held-out beliefs")
    states = [turn.state for turn in rollout(agent, env, rng, rng)]
    seats = rng.permutation(len(states) * env.num_envs)[:wanted]
    contexts, weights, profiles = [], [], []
    for turn, episode in zip(*np.divmod(seats, env.num_envs), strict=True):
        beliefs = states[turn]
        group, seat = divmod(beliefs.seats[episode], beliefs.episodes.shape[1])
        values, profile = beliefs.values[group, None, ..., seat, None], beliefs.profiles[group, None]
        contexts.append(agent.context(values, profile))
        weights.append(as_rows(agent.target.weights(values, profile), np.float64).numpy())
        profiles.append(profile)
    table = np.concatenate(weights)
    kept: Any = table.any(1)
    return torch.cat(contexts)[kept], table[kept] / table[kept].sum(1, keepdims=True), np.concatenate(profiles)[kept]


@torch.inference_mode()
def total_variation(agent: "GFlowNet", contexts: torch.Tensor, targets: np.ndarray) -> float:
    chances = agent.network.plan_chances(contexts, torch.from_numpy(targets > 0).float()).numpy()
    return float(np.abs(chances - targets).sum(1).mean() / 2)


@torch.inference_mode()
def fidelity(
    trained: "GFlowNet", untrained: "GFlowNet", scenario: Scenario, episodes: int, seed: int
) -> dict[str, Any]:
    contexts, targets, profiles = held_out_beliefs(trained, scenario, seed)
    if len(targets) == 0:
        return {}
    generator = torch.Generator().manual_seed(derived_seed(seed, "held-out plans"))
    admissible, draws = torch.from_numpy(targets > 0).float(), min(trained.samples, _MAX_DRAWS)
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
            "total_variation": total_variation(agent, contexts, targets),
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
