"""Stable-Baselines3's PPO, with its two slow methods replaced. Given one rollout, both make the same update."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from gymnasium.vector import VectorEnv
from stable_baselines3 import PPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import FloatSchedule, explained_variance
from torch import Tensor

from relational_agents.memory import Sequences
from relational_agents.ppo.features import Features
from relational_agents.ppo.networks import Network
from relational_agents.ppo.rollouts import Objective, Player, Rollout
from relational_agents.sb3 import SB3VecEnv

_MASKED = -1e8  # the logit of a strategy that may not be played, as in sb3-contrib
_LOSSES = ("policy_gradient_loss", "value_loss", "entropy_loss", "approx_kl", "clip_fraction", "prediction_loss")


@dataclass(frozen=True)
class Minibatch:
    """All the steps of some environments, flat over N = T * n."""

    sequences: Sequences
    masks: Tensor | None  # (A, N)
    weights: Tensor  # (N,): they sum to 1, and are 0 for a step that was spent on a reset
    actions: Tensor  # (1, N)
    log_chances: Tensor  # (N,)
    advantages: Tensor  # (N,), standardised
    returns: Tensor  # (N,)
    outcomes: Tensor  # (C + 1, N): the next cues, then the cost


class BatchedPPO(PPO):
    """Trains `network`, which outlives it, on a Gymnasium batch, with no info dict for each environment."""

    policy: Network
    objective: Objective
    rollout: Rollout  # the latest

    def __init__(
        self,
        network: Network,
        env: VectorEnv,
        features: Features,
        minibatches: int,
        prediction_coef: float,
        **options: Any,
    ) -> None:
        super().__init__(type(network), None, device=network.device, _init_setup_model=False, **options)  # type: ignore[arg-type]
        self.policy, self.env, self.n_envs = network, SB3VecEnv(env), env.num_envs
        self.minibatches, self.prediction_coef = min(minibatches, env.num_envs), prediction_coef
        self.clip_range = FloatSchedule(self.clip_range)
        self.rollout_buffer = None  # type: ignore[assignment]
        self._batch, self._features = env, features
        self.set_logger(Logger(None, []))

    def restart(self, seed: int, rng: np.random.Generator) -> None:
        """Begin new episodes everywhere. `rng` draws the actions and orders the minibatches."""
        self._last_obs, _ = self._batch.reset(seed=seed)
        self._player = Player(self._batch, self._last_obs, self._features, self.policy, rng)
        self._rng = rng

    def update(self, objective: Objective, learning_rate: float, entropy: float) -> dict[str, float]:
        """Play one rollout and learn from it. Returns the losses under SB3's names."""
        self.objective, self.learning_rate, self.ent_coef = objective, learning_rate, entropy
        self._setup_lr_schedule()
        self.learn(self.n_envs * self.n_steps, log_interval=None, reset_num_timesteps=False)  # type: ignore[arg-type]
        return {key: float(value) for key, value in self.logger.name_to_value.items()}

    def collect_rollouts(self, env: Any, callback: Any, rollout_buffer: Any, n_rollout_steps: int) -> bool:
        self.rollout = self._player.play(n_rollout_steps)
        self.num_timesteps += self.n_envs * n_rollout_steps
        return True

    def train(self) -> None:
        optimizer = self.policy.optimizer
        self._update_learning_rate(optimizer)
        parameters = optimizer.param_groups[0]["params"]
        minibatches, losses = self._minibatches(), []
        for epoch in range(self.n_epochs):
            for index in self._rng.permutation(len(minibatches)):
                loss, parts = self._loss(minibatches[index], report=epoch == self.n_epochs - 1)
                gradients = torch.autograd.grad(loss, parameters)
                norm = torch.cat([gradient.reshape(-1) for gradient in gradients]).norm()
                # The fused optimiser divides by this as it steps, which clips the gradient at no cost.
                optimizer.grad_scale = ((norm + 1e-6) / self.max_grad_norm).clamp_(min=1)  # type: ignore[attr-defined]
                for parameter, gradient in zip(parameters, gradients, strict=True):
                    parameter.grad = gradient.contiguous()
                optimizer.step()
                if parts:
                    losses.append(parts)
        for name, value in zip(_LOSSES, np.mean(losses, 0), strict=False):
            self.logger.record(f"train/{name}", value)

    def _minibatches(self) -> list[Minibatch]:
        """The environments are independent, so neighbours make as good a minibatch as a shuffle does."""
        rollout = self.rollout
        advantages = self.objective.advantages(rollout, self.gamma, self.gae_lambda)
        returns = advantages + rollout.values
        self.logger.record(
            "train/explained_variance", explained_variance(rollout.values[rollout.real], returns[rollout.real])
        )
        # Over the whole rollout. A minibatch's own spread would shrink just the ones that hold a rare, costly user.
        if len(played := advantages[rollout.real]) > 1:
            advantages = (advantages - played.mean()) / (played.std(ddof=1) + 1e-8)
        outcomes = np.concatenate([rollout.next_cues, rollout.costs[..., None]], axis=2, dtype=np.float32)

        def minibatch(envs: slice) -> Minibatch:
            def tensor(array: np.ndarray) -> Tensor:
                return torch.from_numpy(np.ascontiguousarray(array[:, envs])).to(self.device)

            def flat(array: np.ndarray) -> Tensor:
                """With the steps on the last axis."""
                return tensor(array).flatten(0, 1).movedim(0, -1).contiguous()

            memory = tuple(part[:, envs].contiguous() for part in rollout.memory)
            return Minibatch(
                sequences=Sequences(tensor(rollout.features), tensor(rollout.starts), memory),
                masks=None if rollout.masks is None else flat(rollout.masks),
                weights=flat(rollout.real).float() / max(int(rollout.real[:, envs].sum()), 1),
                actions=flat(rollout.actions)[None],
                log_chances=flat(rollout.log_chances).float(),
                advantages=flat(advantages),
                returns=flat(returns),
                outcomes=flat(outcomes),
            )

        edges = [self.n_envs * part // self.minibatches for part in range(self.minibatches + 1)]
        return [minibatch(slice(start, stop)) for start, stop in pairwise(edges)]

    def _loss(self, batch: Minibatch, report: bool) -> tuple[Tensor, list[float]]:
        """The loss to minimise and, if `report`, the figures that `_LOSSES` names."""
        outputs = self.policy.replay(batch.sequences)
        logits = outputs.logits if batch.masks is None else outputs.logits.where(batch.masks, _MASKED)
        log_chances = logits.log_softmax(0)
        log_ratios = log_chances.gather(0, batch.actions).view(-1) - batch.log_chances
        ratios = log_ratios.exp()
        clip = self.clip_range(self._current_progress_remaining)  # type: ignore[operator]
        gains = torch.minimum(batch.advantages * ratios, batch.advantages * ratios.clamp(1 - clip, 1 + clip))
        value_errors = (outputs.values - batch.returns).square()
        negative_entropies = (logits.softmax(0) * log_chances).sum(0)
        losses = negative_entropies.mul(self.ent_coef).add(value_errors, alpha=self.vf_coef) - gains
        prediction_errors = []
        if outputs.predictions is not None:
            predicted = outputs.predictions.gather(0, batch.actions.expand_as(batch.outcomes)[None]).squeeze(0)
            prediction_errors.append((predicted - batch.outcomes).square().sum(0))
            losses = losses.add(prediction_errors[0], alpha=self.prediction_coef)
        loss = losses @ batch.weights
        if not report:
            return loss, []
        with torch.no_grad():
            divergences, clipped = ratios - 1 - log_ratios, ((ratios - 1).abs() > clip).float()
            parts = torch.stack([-gains, value_errors, negative_entropies, divergences, clipped, *prediction_errors])
            return loss, (parts @ batch.weights).tolist()
