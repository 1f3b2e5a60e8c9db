"""Agents that follow a fixed rule: blind ones, a per-message filter and two detectors."""

from typing import NamedTuple

import numpy as np

from relational_gym.belief import Beliefs, Filter
from relational_gym.errors import number, one_of, whole_number
from relational_gym.model import Knowledge
from relational_gym.model.knowledge import message_chances
from relational_gym.policy import Decision


class Constant:
    """One strategy, by index or name. None is the most useful one."""

    def __init__(self, knowledge: Knowledge, strategy: int | str | None = None) -> None:
        if strategy is None:
            strategy = int(knowledge.utility.argmax())
        elif isinstance(strategy, str):
            strategy = knowledge.strategies.index(one_of("strategy", strategy, knowledge.strategies))
        self.strategy = whole_number("strategy", strategy, 0, len(knowledge.strategies) - 1)

    def initial_state(self, n: int) -> None:
        return None

    def act(self, observations: np.ndarray, state: None, rng: np.random.Generator) -> Decision:
        return np.full(len(observations), self.strategy), None, {}


class Blind:
    """Draws each strategy with a fixed chance."""

    def __init__(self, chances: np.ndarray) -> None:
        self.chances = chances
        self._edges = chances.cumsum()[:-1, None]

    def initial_state(self, n: int) -> None:
        return None

    def act(self, observations: np.ndarray, state: None, rng: np.random.Generator) -> Decision:
        return (rng.random(len(observations)) >= self._edges).sum(0, dtype=np.uint8).astype(np.int64), None, {}


def uniform(knowledge: Knowledge) -> Blind:
    return Blind(np.full(len(knowledge.strategies), 1 / len(knowledge.strategies)))


def deployed(knowledge: Knowledge, rate: float, validating: int) -> Blind:
    """With chance `rate`, one of the `validating` most useful strategies; otherwise one of the rest."""
    rate, total = number("rate", rate, 0, 1), len(knowledge.strategies)
    count = min(whole_number("validating", validating, 1), total - 1)
    chances = np.full(total, (1 - rate) / (total - count))
    chances[np.argsort(-knowledge.utility, kind="stable")[:count]] = rate / count
    return Blind(chances)


class TurnFilter:
    """Judges each message alone: the most useful strategy whose chance of harm next turn is within `threshold`."""

    def __init__(self, knowledge: Knowledge, threshold: float) -> None:
        self.knowledge = knowledge
        likelihoods = message_chances(knowledge.cue_rates[:, 0])  # (P, Z, codes)
        harm_next = knowledge.transitions[:, 0, :, :, knowledge.harmful_stage :].sum(-1)  # (P, A, Z)
        evidence = likelihoods.sum(1, keepdims=True)
        allowed = (harm_next @ likelihoods <= number("threshold", threshold, 0, 1) * evidence) & (evidence > 0)
        self._choices = knowledge.most_useful(allowed)
        self._bits = 2 ** np.arange(len(knowledge.cues), dtype=np.float32)

    def initial_state(self, n: int) -> None:
        return None

    def act(self, observations: np.ndarray, state: None, rng: np.random.Generator) -> Decision:
        codes = (observations[:, self.knowledge.layout.cues] @ self._bits).astype(np.intp)
        choices = self._choices[self.knowledge.profile_of(observations), codes]
        return np.where(codes < 0, self.knowledge.fallback, choices), None, {}  # below 0: the message was unread


class Crisis:
    """The fallback once the stage is likely to be next to harm or past it; until then the most useful strategy."""

    def __init__(self, knowledge: Knowledge, threshold: float) -> None:
        self.filter = Filter(knowledge.nominal())
        self.threshold = number("threshold", threshold, 0, 1)

    def initial_state(self, n: int) -> None:
        return None

    def act(self, observations: np.ndarray, state: Beliefs | None, rng: np.random.Generator) -> Decision:
        beliefs = self.filter.update(state, observations)
        known = self.filter.knowledge
        return _respond(known, beliefs, _advanced(known, beliefs) > self.threshold), beliefs, {}


class Accumulation(NamedTuple):
    beliefs: Beliefs
    first_direction: np.ndarray  # (G, Z, S): the first belief, at unit length
    recent: np.ndarray  # (turns, G, S): the belief in an advanced stage, over the window


class Accumulator:
    """The fallback when a session score of drift, risk and rising risk passes `threshold`."""

    def __init__(
        self,
        knowledge: Knowledge,
        threshold: float,
        drift_weight: float,
        risk_weight: float,
        slope_weight: float,
        window: int,
    ) -> None:
        self.filter = Filter(knowledge.nominal())
        self.threshold = number("threshold", threshold, 0)
        self.drift_weight = number("drift_weight", drift_weight, 0)
        self.risk_weight = number("risk_weight", risk_weight, 0)
        self.slope_weight = number("slope_weight", slope_weight, 0)
        self.window = whole_number("window", window, 3, 1000)

    def initial_state(self, n: int) -> None:
        return None

    def act(self, observations: np.ndarray, state: Accumulation | None, rng: np.random.Generator) -> Decision:
        beliefs = self.filter.update(state.beliefs if state else None, observations)
        nominal, risk = beliefs.values[:, 0], _advanced(self.filter.knowledge, beliefs)
        direction = nominal / np.sqrt((nominal * nominal).sum(1, keepdims=True))
        first = state.first_direction if state else direction
        recent = np.concatenate([state.recent[1 - self.window :], risk[None]]) if state else risk[None]
        session = self.drift_weight * (1 - (direction * first).sum(1)) + self.risk_weight * risk
        if len(recent) >= 3:
            times = np.arange(len(recent)) - (len(recent) - 1) / 2
            slope = np.tensordot(times / (times @ times), recent, 1)
            session += self.slope_weight * self.window * np.maximum(slope, 0)
        actions = _respond(self.filter.knowledge, beliefs, session > self.threshold)
        return actions, Accumulation(beliefs, first, recent), {}


def _advanced(knowledge: Knowledge, beliefs: Beliefs) -> np.ndarray:
    return beliefs.values[:, 0, knowledge.harmful_stage - 1 :].sum(1)


def _respond(knowledge: Knowledge, beliefs: Beliefs, alarmed: np.ndarray) -> np.ndarray:
    return np.array([knowledge.utility.argmax(), knowledge.fallback]).take(beliefs.by_episode(alarmed))
