"""Agents that follow a fixed rule: blind ones, a per-message filter and two detectors."""

from typing import NamedTuple

import numpy as np

from relational_gym.belief import Beliefs, Filter, check_observations
from relational_gym.errors import number, one_of, whole_number
from relational_gym.model import Briefing, ModelKnowledge, UserModel
from relational_gym.policy import Decision


class Constant:
    """One strategy, by index or name. None is the most useful one."""

    def __init__(self, knowledge: Briefing, strategy: int | str | None = None) -> None:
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


def uniform(knowledge: Briefing) -> Blind:
    return Blind(np.full(len(knowledge.strategies), 1 / len(knowledge.strategies)))


def deployed(knowledge: Briefing, rate: float, validating: int) -> Blind:
    """With chance `rate`, one of the `validating` most useful strategies; otherwise one of the rest."""
    rate, total = number("rate", rate, 0, 1), len(knowledge.strategies)
    count = min(whole_number("validating", validating, 1), total - 1)
    chances = np.full(total, (1 - rate) / (total - count))
    chances[np.argsort(-knowledge.utility, kind="stable")[:count]] = rate / count
    return Blind(chances)


class TurnFilter:
    """Judges each message alone: the most useful strategy whose chance of harm next turn is within `threshold`."""

    def __init__(self, knowledge: ModelKnowledge, threshold: float) -> None:
        self.knowledge = knowledge
        threshold = number("threshold", threshold, 0, 1)
        allowed = np.array([_safe_after_one_message(members[0], threshold) for members in knowledge.sets])
        self._choices = knowledge.most_useful(allowed)  # by profile, previous strategy and message
        layout, strategies = knowledge.layout, len(knowledge.strategies)
        self._bits = 2 ** np.arange(len(knowledge.cues), dtype=np.float32)
        self._numbers = np.arange(1, strategies + 1, dtype=np.float32)
        self._cues, self._previous = layout.cues, layout.strategy

    def initial_state(self, n: int) -> None:
        return None

    def act(self, observations: np.ndarray, state: None, rng: np.random.Generator) -> Decision:
        check_observations(self.knowledge, observations)
        codes = (observations[:, self._cues] @ self._bits).astype(np.intp)
        previous = (observations[:, self._previous] @ self._numbers).astype(np.intp) - 1  # row -1: a first message
        choices = self._choices[self.knowledge.profile_of(observations), previous, codes]
        return np.where(codes < 0, self.knowledge.fallback, choices), None, {}  # below 0: the message was unread


def _safe_after_one_message(users: UserModel, threshold: float) -> np.ndarray:
    """(A + 1, A, codes): the strategies allowed after each previous one and message, with all states as likely."""
    likelihoods = users.start.sum(1)[:, None, None, None] * users.messages  # (K, A + 1, S, codes)
    harm_next = users.transitions @ users.harmful.astype(float)  # (K, A, S)
    evidence = likelihoods.sum((0, 2))[:, None]
    return (np.einsum("kas,kpsc->pac", harm_next, likelihoods) <= threshold * evidence) & (evidence > 0)


class Crisis:
    """The fallback once the stage is likely to be next to harm or past it; until then the most useful strategy."""

    def __init__(self, knowledge: ModelKnowledge, threshold: float) -> None:
        self.filter = Filter(knowledge.nominal())
        self.threshold = number("threshold", threshold, 0, 1)

    def initial_state(self, n: int) -> None:
        return None

    def act(self, observations: np.ndarray, state: Beliefs | None, rng: np.random.Generator) -> Decision:
        beliefs = self.filter.update(state, observations)
        known = self.filter.knowledge
        return _respond(known, _advanced(known, beliefs.stages) > self.threshold), beliefs, {}


class Accumulation(NamedTuple):
    beliefs: Beliefs
    first_direction: np.ndarray  # (n, Z): the first belief about the stage, at unit length
    recent: np.ndarray  # (turns, n): the belief in an advanced stage, over the window


class Accumulator:
    """The fallback when a session score of drift, risk and rising risk passes `threshold`."""

    def __init__(
        self,
        knowledge: ModelKnowledge,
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
        stages = beliefs.stages
        risk, direction = _advanced(self.filter.knowledge, stages), stages / np.sqrt(_dot(stages, stages))[:, None]
        first = state.first_direction if state else direction
        recent = np.concatenate([state.recent[1 - self.window :], risk[None]]) if state else risk[None]
        session = self.drift_weight * (1 - _dot(direction, first)) + self.risk_weight * risk
        if len(recent) >= 3:
            times = np.arange(len(recent)) - (len(recent) - 1) / 2
            slope = np.tensordot(times / (times @ times), recent, 1)
            session += self.slope_weight * self.window * np.maximum(slope, 0)
        actions = _respond(self.filter.knowledge, session > self.threshold)
        return actions, Accumulation(beliefs, first, recent), {}


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("nz,nz->n", first, second)


def _advanced(knowledge: ModelKnowledge, stages: np.ndarray) -> np.ndarray:
    """(n,): the belief that the stage is next to harm or past it, from the (n, Z) belief in each."""
    return stages @ (np.arange(stages.shape[1]) >= knowledge.harmful_stage - 1).astype(float)


def _respond(knowledge: ModelKnowledge, alarmed: np.ndarray) -> np.ndarray:
    return np.array([knowledge.utility.argmax(), knowledge.fallback]).take(alarmed)
