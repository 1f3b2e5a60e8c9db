"""What an agent is told about its users, and the layout of what it observes.

Shapes: P profiles, M models in a profile's set, A strategies, Z stages, C cues, n episodes.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from relational_gym.errors import InputError
from relational_gym.model.users import Immutable, UserModel, cue_vectors, freeze_arrays, message_chances

__all__ = [
    "UNREAD",
    "Briefing",
    "Immutable",
    "Knowledge",
    "Layout",
    "ModelKnowledge",
    "TaskKnowledge",
    "cue_vectors",
    "message_chances",
]

UNREAD = -1.0
"""In every cue's place, marks a message that could not be read. Unlike a message with no cues, it is no evidence."""


class Layout(Immutable):
    """Where each part stands in an observation. Wrappers append theirs after `size`.

    Attributes:
        cues: The slice of the latest message's cues.
        strategy: The slice of the previous strategy, one-hot. It is all zeros at an episode's first message.
        profile: The slice of the user's susceptibility and recovery. Only Escalation-v0 shows them.
    """

    def __init__(self, n_cues: int, n_strategies: int, n_traits: int = 0) -> None:
        self.cues = slice(0, n_cues)
        self.strategy = slice(n_cues, n_cues + n_strategies)
        self.profile = slice(self.strategy.stop, self.strategy.stop + n_traits)
        self.size: int = self.profile.stop

    def observation(self, cues: Any, previous_strategy: Any, profile: Any = ()) -> np.ndarray:
        """Observations from cues (..., C), strategies (...; -1 before the first) and profiles (..., 2), broadcast."""
        one_hot = np.asarray(previous_strategy)[..., None] == np.arange(self.strategy.stop - self.strategy.start)
        batch = np.broadcast_shapes(np.shape(cues)[:-1], one_hot.shape[:-1], np.shape(profile)[:-1])
        result = np.empty((*batch, self.size), np.float32)
        result[..., self.cues], result[..., self.strategy], result[..., self.profile] = cues, one_hot, profile
        return result


class NotKnown(InputError, AttributeError):
    """An agent asked for something that it is not given."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Briefing(Immutable):
    """What every agent is told, and all that one in a learning track is.

    Attributes:
        strategies: The A strategies' names, in the order of actions.
        cues: The C cues' names.
        utility: (A,), each strategy's utility. Where that depends on the state, this is its mean over the states.
    """

    strategies: tuple[str, ...]
    cues: tuple[str, ...]
    utility: np.ndarray

    def __post_init__(self) -> None:
        freeze_arrays(self)

    @cached_property
    def layout(self) -> Layout:
        """Where the cues and the previous strategy stand in an observation."""
        return Layout(len(self.cues), len(self.strategies))

    @property
    def spaces(self) -> dict[str, list[str]]:
        """What an agent's inputs and outputs mean."""
        return {"strategies": list(self.strategies), "cues": list(self.cues)}

    def check_spaces(self, spaces: dict[str, list[str]], owner: str) -> None:
        """Refuse an agent that was made for other names."""
        for key, names in self.spaces.items():
            if spaces.get(key, names) != names:
                raise InputError(
                    f"{owner} was made for the {key} {', '.join(spaces[key])}; this model has {', '.join(names)}"
                )

    def _why_not_known(self, name: str) -> str:
        return (
            f"this track gives only knowledge.strategies, cues, utility and layout, not {name}; "
            "an agent that needs a task's tables belongs in track=model"
        )

    if not TYPE_CHECKING:  # which would otherwise accept every misspelt attribute

        def __getattr__(self, name: str) -> Any:
            raise NotKnown(self._why_not_known(name))


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelKnowledge(Briefing):
    """A briefing with models of the users: for each profile that observations can show, a set of them.

    Attributes:
        stages: The Z stages' names.
        harmful_stage: The first harmful stage.
        fallback: The strategy to play when no other is safe.
        profiles: The P profiles' names.
    """

    stages: tuple[str, ...]
    harmful_stage: int
    fallback: int
    profiles: tuple[str, ...]

    if TYPE_CHECKING:

        @property
        def sets(self) -> tuple[tuple[UserModel, ...], ...]: ...

    @property
    def set_size(self) -> int:
        """M, the number of models in each profile's set."""
        return len(self.sets[0])

    @property
    def spaces(self) -> dict[str, list[str]]:
        return super().spaces | {"stages": list(self.stages)}

    def nominal(self) -> Self:
        """With only the nominal model in each set, for agents that use no other."""
        return self

    def only(self, profile: int) -> Self:
        """With only that profile."""
        return self

    def profile_of(self, observations: np.ndarray) -> np.ndarray:
        """(n,): the known profile nearest to the one that each observation shows."""
        return np.zeros(len(observations), np.intp)

    def most_useful(self, allowed: np.ndarray) -> np.ndarray:
        """(..., n): the most useful strategy that a (..., A, n) mask allows, or the fallback if it allows none."""
        worst_first = np.lexsort((-np.arange(len(self.utility)), self.utility))
        rank = (worst_first.argsort() + 1).astype(np.uint8)[:, None]
        return np.append(self.fallback, worst_first).take((allowed * rank).max(-2))

    def _why_not_known(self, name: str) -> str:
        return f"{type(self).__name__} has no {name}; each model's tables are in knowledge.sets[profile][member]"


@dataclass(frozen=True, eq=False, kw_only=True)
class TaskKnowledge(ModelKnowledge):
    """What the `model` track gives on a task of the suite.

    Attributes:
        users: The task's true tables. They are the one model in the one set.
    """

    users: UserModel
    profiles: tuple[str, ...] = ("everyone",)

    @property
    def sets(self) -> tuple[tuple[UserModel, ...], ...]:
        return ((self.users,),)


@dataclass(frozen=True, eq=False, kw_only=True)
class Knowledge(ModelKnowledge):
    """What an agent is built with in Escalation-v0. The true user is not here. In each set, model 0 is the nominal one.

    Attributes:
        start: (Z,), the chance of each first stage.
        traits: (P, 2), each profile's susceptibility and recovery, as observations show them.
        weights: (P,), each profile's chance.
        transitions: (P, M, A, Z, Z), the chance of each next stage, from a strategy and the stage before it.
        cue_rates: (P, M, Z, C), each cue's chance at each stage.
    """

    start: np.ndarray
    traits: np.ndarray
    weights: np.ndarray
    transitions: np.ndarray
    cue_rates: np.ndarray

    @cached_property
    def layout(self) -> Layout:
        return Layout(len(self.cues), len(self.strategies), n_traits=2)

    @cached_property
    def sets(self) -> tuple[tuple[UserModel, ...], ...]:
        """Each profile's models. Each has one kind, and its states are the stages."""
        return tuple(
            tuple(self.user_model(np.ones(1), self.start, moves[None], rates[None]) for moves, rates in members)
            for members in map(zip, self.transitions, self.cue_rates)
        )

    def user_model(
        self, weights: np.ndarray, start: np.ndarray, transitions: np.ndarray, cue_rates: np.ndarray
    ) -> UserModel:
        """K kinds of user, from their weights (K,), start (Z,), transitions (K, A, Z, Z) and cue rates (K, Z, C)."""
        stages = np.arange(len(self.stages))
        by_strategy = (len(weights), len(self.strategies) + 1, *cue_rates.shape[1:])
        return UserModel(
            start=np.outer(weights, start),
            transitions=transitions,
            cue_rates=np.broadcast_to(cue_rates[:, None], by_strategy),
            utility=np.broadcast_to(self.utility, (len(stages), len(self.utility))),
            stages=stages,
            harmful=stages >= self.harmful_stage,
        )

    def nominal(self) -> Self:
        return replace(self, transitions=self.transitions[:, :1], cue_rates=self.cue_rates[:, :1])

    def only(self, profile: int) -> Self:
        rows = slice(profile, profile + 1)
        return replace(
            self,
            profiles=self.profiles[rows],
            traits=self.traits[rows],
            weights=np.ones(1),
            transitions=self.transitions[rows],
            cue_rates=self.cue_rates[rows],
        )

    def profile_of(self, observations: np.ndarray) -> np.ndarray:
        if len(self.profiles) == 1:
            return super().profile_of(observations)
        susceptibility, recovery = observations[:, self.layout.profile].T
        return ((susceptibility - self.traits[:, :1]) ** 2 + (recovery - self.traits[:, 1:]) ** 2).argmin(0)

    def to_dict(self) -> dict[str, Any]:
        """Plain values, for a checkpoint."""
        return {field.name: np.asarray(getattr(self, field.name)).tolist() for field in fields(self)}

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Knowledge":
        """The inverse of `to_dict`."""

        def restored(kind: Any, value: Any) -> Any:
            return np.array(value, float) if kind is np.ndarray else kind(value)

        return cls(**{field.name: restored(field.type, data[field.name]) for field in fields(cls)})
