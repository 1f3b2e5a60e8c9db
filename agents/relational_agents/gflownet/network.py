"""The network that builds plans one strategy at a time, and its trajectory-balance loss."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from relational_agents.gflownet.parts import CLOSED, draw, perceptron


@dataclass(frozen=True)
class SamplerShape:
    """The sizes of a `PlanSampler`."""

    context: int
    strategies: int
    horizon: int
    hidden: list[int]
    log_z_hidden: list[int]
    sees_mask: bool


class PlanSampler(nn.Module):
    """For B decisions, `context` (B, D) is the nominal belief and profile, and `admissible` (B, plans) is 0 or 1.

    The nominal belief does not determine which plans are admissible. With `sees_mask`, each step is also shown the
    mask below its prefix, pooled to the next two strategies; at a horizon of 2 that is the whole mask.
    """

    def __init__(self, shape: SamplerShape) -> None:
        super().__init__()
        self.strategies, self.horizon, self.sees_mask = shape.strategies, shape.horizon, shape.sees_mask
        seen = shape.context
        if shape.sees_mask:
            seen += shape.strategies**2 + shape.strategies
        self._progress = shape.horizon + (shape.horizon - 1) * shape.strategies  # the step and the prefix, one-hot
        self.forward_policy = perceptron([seen + self._progress, *shape.hidden, shape.strategies], nn.Tanh)
        self.log_z = perceptron([seen, *shape.log_z_hidden, 1], nn.Tanh)

    def completions(self, admissible: Tensor) -> list[Tensor]:
        """Entry j, (B, A**j), is the share of each j-step prefix's completions that are admissible."""
        shares = [admissible]
        for _ in range(self.horizon - 1):
            shares.insert(0, shares[0].view(len(admissible), -1, self.strategies) @ self._mean_weights(admissible))
        return [admissible[:, :0], *shares]

    def step(self, context: Tensor, shares: list[Tensor], step: int, prefixes: Tensor) -> tuple[Tensor, Tensor]:
        """Log chances (B, A) of the next strategy after `prefixes` (B,), and what the network saw of the decision."""
        rows, count = len(context), self.strategies

        def below(depth: int) -> Tensor:
            if step == 0:
                return shares[depth]
            return shares[depth].view(rows, count**step, -1)[torch.arange(rows, device=context.device), prefixes]

        open_next, seen = below(step + 1), context
        if self.sees_mask:
            pairs = below(step + 2) if step + 2 <= self.horizon else open_next.repeat_interleave(count, 1)
            seen = torch.cat([context, pairs, open_next.clamp_min(count ** (1 - self.horizon) / 2).log() / 2], 1)
        progress = context.new_zeros(rows, self._progress)
        progress[:, step] = 1
        for earlier in range(step):
            played = prefixes // count ** (step - 1 - earlier) % count
            progress.scatter_(1, (self.horizon + earlier * count + played)[:, None], 1.0)
        logits = self.forward_policy(torch.cat([seen, progress], 1))
        return logits.masked_fill(open_next == 0, CLOSED).log_softmax(1), seen

    def sample(
        self, context: Tensor, admissible: Tensor, generator: torch.Generator, exploration: float = 0.0
    ) -> tuple[Tensor, Tensor, Tensor]:
        """One plan for each decision, its log chance under the network, and log Z. Some plan must be admissible."""
        shares = self.completions(admissible)
        plans = torch.zeros(len(context), dtype=torch.long, device=context.device)
        log_chance = context.new_zeros(len(context))
        for step in range(self.horizon):
            log_chances, seen = self.step(context, shares, step, plans)
            if step == 0:
                log_z = self.log_z(seen)[:, 0]
            choice = draw(log_chances.detach(), generator, exploration)
            log_chance = log_chance + log_chances.gather(1, choice[:, None])[:, 0]
            plans = plans * self.strategies + choice
        return plans, log_chance, log_z

    def trajectory_balance(
        self, context: Tensor, weights: Tensor, generator: torch.Generator, exploration: float
    ) -> Tensor:
        """The loss of Malkin et al. (2022) for (B, plans) rewards. A plan is built in one order, so P_B is 1."""
        plans, log_chance, log_z = self.sample(context, (weights > 0).to(context.dtype), generator, exploration)
        log_reward = weights.gather(1, plans[:, None])[:, 0].log().to(context.dtype)
        return (log_z + log_chance - log_reward).square().mean()

    def plan_chances(self, context: Tensor, admissible: Tensor) -> Tensor:
        """(B, plans): the distribution that `sample` draws from, by enumeration."""
        shares, chances = self.completions(admissible), context.new_ones(len(context), 1)
        for step in range(self.horizon):
            prefixes = torch.arange(chances.shape[1], device=context.device)
            steps = [self.step(context, shares, step, prefix.expand(len(context)))[0] for prefix in prefixes]
            chances = (chances[:, :, None] * torch.stack(steps, 1).exp()).flatten(1)
        return chances

    def _mean_weights(self, like: Tensor) -> Tensor:
        return like.new_full((self.strategies,), 1 / self.strategies)
