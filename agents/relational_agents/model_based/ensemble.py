"""Several fits of one size, each with other users held out, which grow while those users allow it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from relational_agents.model_based.experience import Experience
from relational_agents.model_based.hidden_model import HiddenModel
from relational_gym.model.hmm import Sequences
from relational_gym.model.knowledge import Briefing

FOLDS = 8
_BATCHES = 4
# A larger model may predict this much worse, in nats a message, and still be kept. One with too few modes takes
# different users for the same, and so is sure of a plan that harms some of them; spare modes only add doubt.
_TOLERANCE = 0.004


class Refit(NamedTuple):
    models: list[HiddenModel]
    held_out: float  # the mean log-likelihood of a held-out message; 0 if there are none


class _Fold(NamedTuple):
    batches: list[Sequences]
    held_out: Sequences | None
    messages: int  # that are held out


def refitted(
    models: Sequence[HiddenModel],
    experience: Experience,
    briefing: Briefing,
    updates: int,
    may_split: bool,
    rng: np.random.Generator,
) -> Refit:
    """Fit each model further: with twice its modes if it `may_split` and the held-out users are predicted as well."""
    folds = [_fold(experience, briefing, index) for index in range(len(models))]

    def held_out(fits: Sequence[HiddenModel]) -> float:
        pairs = zip(fits, folds, strict=True)
        total = sum(fit.log_likelihood(fold.held_out) for fit, fold in pairs if fold.held_out)
        return total / max(sum(fold.messages for fold in folds), 1)

    def fitted(starts: Sequence[HiddenModel]) -> Refit:
        fits = [start.fitted(fold.batches, updates) for start, fold in zip(starts, folds, strict=True)]
        return Refit(fits, held_out(fits))

    if may_split:
        larger = fitted([model.split(rng) for model in models])
        if larger.held_out >= held_out(models) - _TOLERANCE:
            return larger
    return fitted(models)


def _fold(experience: Experience, briefing: Briefing, index: int) -> _Fold:
    """The first user is never held out, so that there is always one to fit."""
    kept, held_out = [], []
    for number, user in enumerate(experience.users(briefing)):
        if number > 0 and number % FOLDS == index:
            held_out.append(user)
        else:
            kept.append(user)
    batches = [experience.sequences(briefing, kept[first::_BATCHES]) for first in range(min(_BATCHES, len(kept)))]
    return _Fold(batches, experience.sequences(briefing, held_out) if held_out else None, sum(map(len, held_out)))
