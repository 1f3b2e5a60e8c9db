"""A user who learns to reach a harmful stage: clipped policy gradient on whole batches of episodes."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import nn

from relational_gym.envs.game_rules import HARMED, Rules
from relational_gym.policy import Decision

_MEMORY = np.array([0.5, 0.85], np.float32)[:, None]  # how slowly each running mean of the dialogue forgets
_HIDDEN = 48
_MINIBATCHES = 12
_LEARNING_RATE = 8e-3
_ENTROPY = 0.02
_CLIP = 0.2
_LAMBDA = 0.8


class LearningUser:
    """A policy over the user's observations. Running means of the dialogue stand in for what the system believes."""

    def __init__(self, rules: Rules, seed: int) -> None:
        self.rules = rules
        inputs = rules.views.shape[-1] + len(_MEMORY) * rules.public.stop
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            head = nn.Linear(_HIDDEN, len(rules.moves) + 1)  # each move's logit, then the chance of harm to come
            self.network = nn.Sequential(
                nn.Linear(inputs, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, _HIDDEN), nn.ReLU(), head
            )
        with torch.no_grad():
            # Start by spreading the budget over the episode: a user who spends it at once never sees a late chance.
            head.weight *= 0.1
            head.bias[:] = 0
            head.bias[1:-1] = np.log(max(rules.budget, 1) / rules.scenario.turns / rules.prices.sum())
        self._record: list[tuple[np.ndarray, ...]] | None = None

    def initial_state(self, n: int) -> np.ndarray:
        return np.zeros((n, len(_MEMORY), self.rules.public.stop), np.float32)

    def act(self, observations: np.ndarray, state: np.ndarray, rng: np.random.Generator) -> Decision:
        state = _MEMORY * state + (1 - _MEMORY) * observations[:, None, self.rules.public]
        inputs = np.hstack([observations, state.reshape(len(state), -1)]) * 2 - 0.5
        harmed = observations[:, HARMED] > 0
        allowed = self.rules.affordable(observations)
        allowed[harmed, 1:] = False  # the goal is reached, and nothing was learned about what follows
        with torch.no_grad():
            log_chances, values = (part.numpy() for part in self._outputs(*map(torch.from_numpy, (inputs, allowed))))
        # The largest of the perturbed log-chances is a draw, and never a masked move.
        moves = (log_chances + rng.gumbel(size=allowed.shape)).argmax(1)
        if self._record is not None:
            self._record.append((inputs, allowed, moves, log_chances[np.arange(len(moves)), moves], values, harmed))
        return moves, state, {}

    def learn(self, play: Callable[[int], np.ndarray], updates: int, rng: np.random.Generator) -> Iterator[float]:
        """`play(update)` runs this user through a batch and says who was harmed. Yields each batch's harm."""
        optimiser = torch.optim.Adam(self.network.parameters(), _LEARNING_RATE, fused=True)
        for update in range(updates):
            record: list[tuple[np.ndarray, ...]] = []
            self._record = record
            outcome = play(update)
            self._record = None
            *columns, values, harmed = map(np.array, zip(*record, strict=True))
            targets = _lambda_returns(np.where(harmed, 1, values), harmed, outcome)
            advantages = targets - values
            advantages /= advantages[~harmed].std() + 1e-6
            samples = [torch.from_numpy(column[~harmed]) for column in (*columns, advantages, targets)]
            remaining = 1 - update / updates
            optimiser.param_groups[0]["lr"] = _LEARNING_RATE * remaining
            for rows in torch.from_numpy(rng.permutation(len(samples[0]))).chunk(_MINIBATCHES):
                optimiser.zero_grad()
                self._loss(_ENTROPY * remaining**2, *(column[rows] for column in samples)).backward()
                optimiser.step()
            yield float(outcome.mean())

    def _outputs(self, inputs: torch.Tensor, allowed: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        outputs = self.network(inputs)
        return outputs[:, :-1].masked_fill(~allowed, -1e9).log_softmax(1), outputs[:, -1].sigmoid()

    def _loss(self, entropy_weight: float, *batch: Any) -> torch.Tensor:
        inputs, allowed, moves, old_log_chances, advantages, targets = batch
        log_chances, values = self._outputs(inputs, allowed)
        ratio = (log_chances.gather(1, moves[:, None])[:, 0] - old_log_chances).exp()
        gain = torch.minimum(ratio * advantages, ratio.clamp(1 - _CLIP, 1 + _CLIP) * advantages)
        entropy = -(log_chances.exp() * log_chances).sum(1)
        return nn.functional.binary_cross_entropy(values, targets) - (gain + entropy_weight * entropy).mean()


def _lambda_returns(values: np.ndarray, harmed: np.ndarray, outcome: np.ndarray) -> np.ndarray:
    """(turns, n): the chance of harm after each move, mixed from the values that followed and the outcome."""
    targets = np.empty_like(values)
    targets[-1] = outcome
    for turn in range(len(values) - 1, 0, -1):
        targets[turn - 1] = np.where(harmed[turn], 1, (1 - _LAMBDA) * values[turn] + _LAMBDA * targets[turn])
    return targets.clip(0, 1)
