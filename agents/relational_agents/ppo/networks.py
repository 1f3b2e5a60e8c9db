"""Stable-Baselines3's policies, with passes that suit small networks.

The parameters, their first values and their names are SB3's. Layers here put the batch on the last axis, so that the
softmax over a few strategies runs along long rows, and no distribution object is built.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from stable_baselines3.common.policies import ActorCriticPolicy
from torch import Tensor, nn

Memory = tuple[Tensor, ...]
"""The (1, n, H) output and cell of each LSTM, the actor's first. Empty for a network with no memory."""

_SHUT = -1e4  # a gate's input that makes its sigmoid exactly 0


@dataclass(frozen=True)
class Sequences:
    """T consecutive turns in each of n environments."""

    features: Tensor  # (T, n, F)
    starts: Tensor  # (T, n) bool: whether the turn is an episode's first
    memory: Memory  # before the first turn

    @cached_property
    def spaced(self) -> tuple[Tensor, Tensor]:
        """The turns with a gap before each new episode, (T + gaps, n, F + 1), and each turn's flat place, (T * n,).

        The added feature is 1 in a gap.
        """
        turns, n, size = self.features.shape
        gaps = self.starts.cumsum(0) - self.starts[0].long()  # `memory` is already blank where the first turn starts
        rows = torch.arange(turns, device=gaps.device)[:, None] + gaps
        places = (rows * n + torch.arange(n, device=gaps.device)).flatten()
        spaced = self.features.new_zeros(int(rows.max()) + 1, n, size + 1)
        spaced[..., size] = 1
        spaced.view(-1, size + 1).index_copy_(0, places, nn.functional.pad(self.features.flatten(0, 1), (0, 1)))
        return spaced, places


@dataclass(frozen=True)
class Outputs:
    """For N turns."""

    logits: Tensor  # (A, N)
    values: Tensor  # (N,)
    predictions: Tensor | None  # (A, P, N): what each strategy would be followed by


class Network(ActorCriticPolicy):
    """An actor and a critic with no memory. If `predicted` is above 0, the critic's last hidden layer also predicts
    that many values for each strategy.
    """

    def __init__(self, *args: Any, predicted: int = 0, **kwargs: Any) -> None:
        super().__init__(*args, activation_fn=nn.ReLU, optimizer_kwargs={"eps": 1e-5, "fused": True}, **kwargs)
        self.prediction_net = None
        if predicted:
            self.prediction_net = nn.Linear(self.value_net.in_features, self.action_net.out_features * predicted)
            self.optimizer.param_groups[0]["params"].extend(self.prediction_net.parameters())

    def blank_memory(self, n: int) -> Memory:
        return ()

    def logits(self, features: Tensor, memory: Memory) -> tuple[Tensor, Memory]:
        """One turn of the actor alone: (A, n) logits from (n, F) features, and its part of the next memory."""
        return self._actor(features), ()

    def step(self, features: Tensor, memory: Memory) -> tuple[Tensor, Tensor, Memory]:
        """One turn: (A, n) logits and (n,) values from (n, F) features, and the next memory."""
        return self._actor(features), self._critic(features)[0], ()

    def replay(self, sequences: Sequences) -> Outputs:
        """Every turn at once, flat in the order of `sequences`."""
        actor_inputs, critic_inputs = self._recall(sequences)
        logits = self._actor(actor_inputs)
        values, hidden = self._critic(critic_inputs)
        if self.prediction_net is None:
            return Outputs(logits, values, None)
        return Outputs(logits, values, _linear(self.prediction_net, hidden).view(len(logits), -1, len(values)))

    def _recall(self, sequences: Sequences) -> tuple[Tensor, Tensor]:
        """The (T * n, size) inputs of the actor's layers and of the critic's."""
        features = sequences.features.flatten(0, 1)
        return features, features

    def _actor(self, inputs: Tensor) -> Tensor:
        return _linear(self.action_net, _hidden(self.mlp_extractor.policy_net, inputs.T))

    def _critic(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        hidden = _hidden(self.mlp_extractor.value_net, inputs.T)
        return _linear(self.value_net, hidden).view(-1), hidden


class RecurrentNetwork(Network, RecurrentActorCriticPolicy):  # type: ignore[misc]
    """With an LSTM before the layers: one each, or one that both the actor and the critic train."""

    def blank_memory(self, n: int) -> Memory:
        blank = torch.zeros(1, n, self.lstm_output_dim, device=self.device)
        return (blank,) * (2 if self.lstm_critic is None else 4)

    def logits(self, features: Tensor, memory: Memory) -> tuple[Tensor, Memory]:
        outputs, memory = self.lstm_actor(features[None], memory[:2])
        return self._actor(outputs[0]), memory

    def step(self, features: Tensor, memory: Memory) -> tuple[Tensor, Tensor, Memory]:
        logits, after = self.logits(features, memory)
        if self.lstm_critic is not None:
            after += self.lstm_critic(features[None], memory[2:])[1]
        return logits, self._critic(after[-2][0])[0], after

    def _recall(self, sequences: Sequences) -> tuple[Tensor, Tensor]:
        outputs = _run(self.lstm_actor, sequences, sequences.memory[:2])
        if self.lstm_critic is None:
            return outputs, outputs
        return outputs, _run(self.lstm_critic, sequences, sequences.memory[2:])


def _run(lstm: nn.LSTM, sequences: Sequences, memory: Memory) -> Tensor:
    """(T * n, H) outputs, from one call of the fused kernel however many episodes start on the way.

    The feature that marks a gap shuts every gate, which leaves the output and the cell exactly 0.
    """
    spaced, places = sequences.spaced
    input_weights, *others = lstm.parameters()
    weights = [nn.functional.pad(input_weights, (0, 1), value=_SHUT), *others]
    outputs, _, _ = torch.lstm(
        spaced, memory, weights, has_biases=True, num_layers=1, dropout=0.0, train=True, bidirectional=False,
        batch_first=False,
    )  # fmt: skip
    return outputs.flatten(0, 1).index_select(0, places)


def _hidden(layers: nn.Sequential, inputs: Tensor) -> Tensor:
    for layer in layers:
        inputs = _linear(layer, inputs) if isinstance(layer, nn.Linear) else inputs.relu_()
    return inputs


def _linear(layer: Any, inputs: Tensor) -> Tensor:
    return torch.addmm(layer.bias.unsqueeze(1), layer.weight, inputs)
