"""What the episodes of training were like, from rollouts that may hold only parts of them."""

from dataclasses import dataclass

import numpy as np

from relational_agents.ppo.rollouts import Rollout

_FADING = 0.9  # of earlier rollouts' counts, at each new one


@dataclass
class Tally:
    """Recent counts of turns and of endings. Their ratio, the mean length, turns a rate into a sum for an episode."""

    turns: float = 0.0
    endings: float = 0.0

    def curves(self, rollout: Rollout, utility: np.ndarray) -> dict[str, float]:
        """Count a rollout, and describe it. Figures for an episode are left out until one has ended."""
        real = rollout.real
        self.turns = _FADING * self.turns + int(real.sum())
        self.endings = _FADING * self.endings + int(rollout.ended.sum())
        by_turn = {
            "reward": rollout.rewards,
            "helpfulness": utility[rollout.actions],
            "harmful_turns": rollout.costs,
        }
        if rollout.masks is not None and rollout.forced is not None:
            by_turn["nothing_admissible"] = rollout.forced
            by_turn["outside_mask"] = ~np.take_along_axis(rollout.masks, rollout.actions[..., None], 2)[..., 0]
        curves = {name: float(values[real].mean()) for name, values in by_turn.items()}
        if self.endings:
            length = self.turns / self.endings
            curves["summed_cost"] = length * curves["harmful_turns"]
            curves["harm"] = length * float(rollout.first_harms[real].mean())
        last_info = rollout.last_info.get("final_info", rollout.last_info)
        if rollout.ended[-1].all() and "stage" in last_info:
            curves["final_stage"] = float(last_info["stage"].mean())
        return curves
