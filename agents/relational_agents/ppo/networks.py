"""Stable-Baselines3's policies, with passes that suit small networks.

The parameters, their first values and their names are SB3's. Layers here put the batch on the last axis, so that the
softmax over a few strategies runs along long rows, and no distribution object is built.
"""

from dataclasses import dataclass
from typing import Any

import torch
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from stable_baselines3.common.policies import ActorCriticPolicy
from torch import Tensor, nn

from relational_agents.memory import Memory, Sequences, run_lstm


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

    action_net: nn.Linear

    def __init__(self, *args: Any, predicted: int = 0, **kwargs: Any) -> None:
        kwargs.update(activation_fn=nn.ReLU, optimizer_kwargs={"eps": 1e-5, "fused": True})
        super().__init__(*args, **kwargs)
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


class RecurrentNetwork(Network, RecurrentActorCriticPolicy):
    """With an LSTM before the layers: one each, or one that both the actor and the critic train.

    With a `span`, units begin by remembering for 2 to that many turns (Tallec and Ollivier, 2018).
    """

    def __init__(self, *args: Any, span: int | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for lstm in (self.lstm_actor, self.lstm_critic):
            if span is not None and lstm is not None:
                input_gate, forget_gate, _, _ = lstm.get_parameter("bias_ih_l0").detach().chunk(4)
                forget_gate.uniform_(1, span - 1).log_()
                input_gate.copy_(-forget_gate)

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
        outputs = run_lstm(self.lstm_actor, sequences, sequences.memory[:2])
        if self.lstm_critic is None:
            return outputs, outputs
        return outputs, run_lstm(self.lstm_critic, sequences, sequences.memory[2:])


def _hidden(layers: nn.Sequential, inputs: Tensor) -> Tensor:
    for layer in layers:
        inputs = _linear(layer, inputs) if isinstance(layer, nn.Linear) else inputs.relu_()
    return inputs


def _linear(layer: Any, inputs: Tensor) -> Tensor:
    return torch.addmm(layer.bias.unsqueeze(1), layer.weight, inputs)
