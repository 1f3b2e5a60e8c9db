"""The loss for one window of replay."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from relational_agents.drqn.network import QNetwork
from relational_agents.drqn.replay import Turns


@dataclass(frozen=True)
class Objective:
    """conf/agent/drqn.yaml describes the options. Values pass through an episode's end unless it is `final`."""

    discount: float
    trace: float
    penalty: float
    reward_unit: float
    conservatism: float
    prediction_weight: float
    n_cues: int
    final: bool

    def loss(self, network: QNetwork, hidden: Tensor, slow_values: Tensor, turns: Turns) -> Tensor:
        """From the (width, (T + 1) * n) hidden layer of `network`, and the slow network's (A, (T + 1) * n) values."""
        length, n = turns.actions.shape
        actions, real = turns.actions.flatten(), turns.real.flatten()
        values = network.values(hidden)
        played = values[:, :-n].gather(0, actions[None])[0]
        with torch.no_grad():
            slow_best = slow_values.gather(0, values.max(0, keepdim=True).indices).view(length + 1, n)  # double Q
            slow_played = slow_values[:, :-n].gather(0, actions[None]).view(length, n)
            returns = self.returns(turns, slow_played, slow_best[1:])
        losses = (played - returns.flatten()).square()
        if self.conservatism:  # CQL(H) (Kumar et al., 2020), at a temperature of one unit of reward
            in_rewards = values[:, :-n] * self.reward_unit
            losses = losses + self.conservatism * (in_rewards.logsumexp(0) - played * self.reward_unit)
        if self.prediction_weight:
            predictions = network.predictions(hidden[:, :-n], actions)
            outcomes = torch.cat([turns.next_features[..., : self.n_cues].flatten(0, 1).T, turns.costs.view(1, -1)])
            errors = nn.functional.binary_cross_entropy_with_logits(
                predictions, (outcomes > 0.5).float(), reduction="none"
            )
            losses = losses + self.prediction_weight * errors.sum(0)
        return losses @ real / len(real)

    def returns(self, turns: Turns, played: Tensor, best_next: Tensor) -> Tensor:
        """(T, n) returns of Q*(lambda) (Harutyunyan et al., 2016), from each turn's value and the best after it."""
        rewards = (turns.rewards - self.penalty * turns.costs) / self.reward_unit
        if self.final:
            best_next = best_next * (1 - turns.terminated)
        errors = ((rewards + self.discount * best_next - played) * turns.real).cpu().numpy()
        carried = (self.discount * self.trace * turns.real).cpu().numpy()  # in NumPy, a short loop is far quicker
        for turn in reversed(range(len(errors) - 1)):
            errors[turn] += carried[turn] * errors[turn + 1]
        return played + torch.from_numpy(errors).to(played.device)
