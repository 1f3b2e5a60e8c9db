"""The recurrent Q-network."""

import torch
from torch import Tensor, nn

from relational_agents.memory import Memory, run_spaced


class QNetwork(nn.Module):
    """An LSTM, a hidden layer and dueling heads, and for each strategy `n_predicted` log-odds of what follows.

    Layers after the LSTM put the batch on the last axis, so that a maximum over a few strategies runs along long rows.
    """

    def __init__(self, n_features: int, n_actions: int, n_predicted: int, memory: int, width: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(n_features, memory)
        self.hidden = nn.Linear(memory, width)
        self.dueling = nn.Linear(width, 1 + n_actions)
        self.prediction = nn.Linear(width, n_predicted * n_actions)
        with torch.no_grad():
            self.dueling.weight.zero_()
            self.dueling.bias.zero_()
            # Units begin with spans of memory from 2 to 100 turns (Tallec and Ollivier, 2018).
            spans = torch.linspace(0, 4.6, memory)
            input_gates, forget_gates, _, _ = self.lstm.get_parameter("bias_hh_l0").chunk(4)
            input_gates.copy_(-spans / 2)
            forget_gates.copy_(spans)
            self.lstm.get_parameter("weight_ih_l0").uniform_(-0.5, 0.5)

    def blank_memory(self, n: int) -> Memory:
        return (self.hidden.weight.new_zeros(1, n, self.lstm.hidden_size),) * 2

    def step(self, features: Tensor, memory: Memory) -> tuple[Tensor, Memory]:
        """(A, n) values from one turn's (n, F) features, and the next memory."""
        outputs, memory = self.lstm(features[None], memory)
        return self.values(_linear(self.hidden, outputs[0].T).relu_()), memory

    def recall(self, spaced: Tensor, memory: Memory) -> tuple[Tensor, Memory]:
        """The (width, T * n) hidden layer for (T, n, F + 1) features with gaps, and the last memory."""
        outputs, memory = run_spaced(self.lstm, spaced, memory)
        return _linear(self.hidden, outputs.flatten(0, 1).T).relu_(), memory

    def values(self, hidden: Tensor) -> Tensor:
        """(A, N) from the (width, N) hidden layer."""
        outputs = _linear(self.dueling, hidden)
        return outputs[1:] + (outputs[0] - outputs[1:].mean(0))

    def predictions(self, hidden: Tensor, actions: Tensor) -> Tensor:
        """(n_predicted, N): the log-odds for the (N,) strategies that were played."""
        outputs = _linear(self.prediction, hidden).view(-1, self.dueling.out_features - 1, len(actions))
        return outputs.gather(1, actions.expand(len(outputs), 1, -1))[:, 0]


def _linear(layer: nn.Linear, inputs: Tensor) -> Tensor:
    return torch.addmm(layer.bias.unsqueeze(1), layer.weight, inputs)
