"""A hidden Markov model with a fast and a slow part, and its fit by generalised EM.

The hidden state is a *level*, which may change on any turn, and a *mode*, which seldom does. The last level is the one
in which turns have a cost. Every table's logits are a sum of a shared term and of departures from it, and each term has
a normal prior. So a mode or strategy that is seldom seen behaves like the others, unless the data say that it does not.

Shapes: M modes, L levels, S = M * L states, A strategies, C cues, and P patterns in which the moves can vary.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from relational_gym.model.hmm import Counts, Sequences
from relational_gym.model.users import UserModel, cue_vectors

_PATTERNS = 2
_LEVEL_STICKINESS = 2.0  # the prior's mean logit of a move falls by this for each level that it crosses
_MODE_STICKINESS = 4.0  # the prior's mean log-odds of keeping a mode
_LEARNING_RATE = 0.15


class Term(NamedTuple):
    axes: str  # by their letters; B is the previous strategy, which has A + 1 values
    spread: float  # the prior's standard deviation
    nudge: float = 0.0  # that of the push which parts the two halves of a split mode


_TERMS = {
    "first_mode": Term("M", 1.0),
    "first_level": Term("L", 3.0),
    "mode_moves": Term("MM", 2.0),
    "mode_moves_by_strategy": Term("AMM", 1.0),
    "level_moves": Term("LL", 3.0),
    "patterns": Term("PLL", 1.0),
    "push_by_strategy": Term("AP", 2.0),
    "push_by_mode": Term("MP", 1.0, nudge=0.3),
    "push_by_both": Term("MAP", 1.0, nudge=0.3),
    "cues": Term("LC", 3.0),
    "cues_by_strategy": Term("BLC", 0.2),
    "cues_by_mode": Term("MLC", 0.7, nudge=0.15),
    "cues_by_both": Term("MBLC", 0.15),
}


class Tables(NamedTuple):
    start: Tensor  # (S,)
    transitions: Tensor  # (A, S, S)
    cue_logits: Tensor  # (A + 1, S, C)
    costly: Tensor  # (S,)


class HiddenModel:
    """One fit. `terms` holds a tensor for each term of the tables' logits."""

    def __init__(self, terms: dict[str, Tensor]) -> None:
        self.terms = {name: terms[name].detach().clone() for name in _TERMS}

    @classmethod
    def first_guess(cls, levels: int, strategies: int, cues: int, rng: np.random.Generator) -> "HiddenModel":
        """One mode. Cues grow with the level, and the first pattern trades moves up against moves down."""
        sizes = {"M": 1, "L": levels, "A": strategies, "B": strategies + 1, "C": cues, "P": _PATTERNS}
        terms = {name: np.zeros([sizes[axis] for axis in term.axes]) for name, term in _TERMS.items()}
        for name in ("patterns", "push_by_strategy"):
            terms[name] += rng.normal(0, 0.1, terms[name].shape)
        terms["patterns"][0] += np.sign(np.arange(levels) - np.arange(levels)[:, None])
        terms["cues"] += np.linspace(-1.5, 1.5, levels)[:, None]
        return cls({name: torch.tensor(values) for name, values in terms.items()})

    @property
    def modes(self) -> int:
        return len(self.terms["first_mode"])

    def split(self, rng: np.random.Generator) -> "HiddenModel":
        """With twice the modes: two near copies of each."""
        terms = dict(self.terms)
        for name, term in _TERMS.items():
            values = terms[name]
            if term.axes.endswith("MM"):
                terms[name] = (values - values.diagonal(dim1=-2, dim2=-1)[..., None]).tile((2, 2))
            elif term.axes.startswith("M"):
                nudge = torch.tensor(rng.normal(0, term.nudge, values.shape))
                terms[name] = torch.cat([values + nudge, values - nudge])
        return HiddenModel(terms)

    def fitted(self, batches: Sequence[Sequences], updates: int) -> "HiddenModel":
        """A more probable model. An update is an E step on one batch of the data, and an Adam step for the M step."""
        model = HiddenModel(self.terms)
        optimiser = torch.optim.Adam(
            [values.requires_grad_() for values in model.terms.values()], betas=(0.8, 0.95), foreach=True
        )
        for update in range(updates):
            optimiser.param_groups[0]["lr"] = _LEARNING_RATE * min(1, 2.5 * (1 - update / updates))
            chances = model._chances()
            counts = _expected_counts(batches[update % len(batches)], chances)
            expected_log_likelihood = sum(
                (torch.from_numpy(count) * chance.clamp(min=1e-300).log()).sum()
                for count, chance in zip((counts.starts, counts.moves, counts.symbols), chances, strict=True)
            )
            log_prior = -sum((model.terms[name] / term.spread).square().sum() for name, term in _TERMS.items()) / 2
            optimiser.zero_grad()
            torch.as_tensor(-len(batches) * expected_log_likelihood - log_prior).backward()
            optimiser.step()
        return HiddenModel(model.terms)

    def log_likelihood(self, sequences: Sequences) -> float:
        return _expected_counts(sequences, self._chances()).log_likelihood

    def tables(self) -> Tables:
        terms, modes = self.terms, self.modes
        level = torch.arange(len(terms["first_level"]))
        states = modes * len(level)
        start = torch.outer(terms["first_mode"].softmax(0), terms["first_level"].softmax(0))

        keeping = (_MODE_STICKINESS + np.log(modes)) * torch.eye(modes)
        mode_moves = (keeping + terms["mode_moves"] + terms["mode_moves_by_strategy"]).softmax(-1)
        pushes = terms["push_by_strategy"] + terms["push_by_mode"][:, None] + terms["push_by_both"]
        usual = terms["level_moves"] - _LEVEL_STICKINESS * (level - level[:, None]).abs()
        level_moves = (usual + torch.einsum("map,pxy->amxy", pushes, terms["patterns"])).softmax(-1)
        transitions = torch.einsum("amn,amxy->amxny", mode_moves, level_moves).reshape(-1, states, states)

        cues = terms["cues"] + terms["cues_by_strategy"] + terms["cues_by_mode"][:, None] + terms["cues_by_both"]
        return Tables(start.ravel(), transitions, cues.transpose(0, 1).flatten(1, 2), (level == level[-1]).tile(modes))

    def _chances(self) -> tuple[Tensor, Tensor, Tensor]:
        """Of first states, of moves, and of the symbols of `Experience.sequences`."""
        start, transitions, logits, costly = self.tables()
        every_message = torch.from_numpy(cue_vectors(logits.shape[-1])).double()
        read = (logits @ every_message.T - torch.nn.functional.softplus(logits).sum(-1, keepdim=True)).exp()
        messages = torch.nn.functional.pad(read, (0, 1), value=1.0).transpose(1, 2)  # an unread one is no evidence
        fits_cost = torch.stack([~costly, costly]).repeat(len(logits), 1, 1)
        fits_cost[-1] = True  # a first message comes with no cost, whatever the state
        return start, transitions, (messages[:, None] * fits_cost[:, :, None]).flatten(0, 2)


def as_kinds(models: Sequence[HiddenModel], utility: np.ndarray) -> UserModel:
    """One model of users, in which each fit is an equally likely kind. `utility` is (A,)."""
    tables = [model.tables() for model in models]
    costly = tables[0].costly.numpy()
    return UserModel(
        start=np.array([one.start.numpy() for one in tables]) / len(models),
        transitions=np.array([one.transitions.numpy() for one in tables]),
        cue_rates=np.array([one.cue_logits.sigmoid().numpy() for one in tables]),
        utility=np.tile(utility, (len(costly), 1)),
        stages=costly.astype(int),
        harmful=costly,
    )


def _expected_counts(sequences: Sequences, chances: tuple[Tensor, Tensor, Tensor]) -> Counts:
    start, transitions, emissions = (chance.detach().numpy() for chance in chances)
    return sequences.expected_counts(start, transitions, emissions)
