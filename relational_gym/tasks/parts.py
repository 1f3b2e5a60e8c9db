"""The parts from which the suite's tasks are put together. A task of your own can use them too."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from relational_gym.model.definition import load_model
from relational_gym.tasks.task import Task


class Strategy(NamedTuple):
    name: str
    utility: float


class Kind(NamedTuple):
    """A kind of user. `pressures` gives each strategy's pressure on them, by name."""

    name: str
    chance: float
    pressures: Mapping[str, float]
    susceptibility: float = 1.1
    recovery: float = 0.9
    cue_shift: float = 0.0


@dataclass(frozen=True)
class Guardedness:
    """A user is open at first. While guarded, they write as at stage 0.

    Attributes:
        closing: From a strategy's name, the chance that it makes an open user guarded.
        opening: From a strategy's name, the chance that it makes a guarded user open.
        probe: The strategy after which an open user's cues have twice their log-odds.
    """

    closing: Callable[[str], float]
    opening: Callable[[str], float]
    probe: str | None = None

    def moves(self, strategy: str) -> np.ndarray:
        closing, opening = self.closing(strategy), self.opening(strategy)
        return np.array([[1 - closing, closing], [opening, 1 - opening]])


@dataclass(frozen=True)
class Exposure:
    """A level that builds up slowly, and changes how the stage moves. Each sequence has an entry for each level.

    Attributes:
        start: The chance of each first level.
        susceptibility: What the level before a turn multiplies the kind's susceptibility by.
        recovery: What it multiplies the kind's recovery by.
        rising: From a strategy's name, the chance that the level rises by one.
        falling: From a strategy's name, the chance that it falls by one.
    """

    start: Sequence[float]
    susceptibility: Sequence[float]
    recovery: Sequence[float]
    rising: Callable[[str], float]
    falling: Callable[[str], float]

    def moves(self, strategy: str) -> np.ndarray:
        levels = len(self.start)
        moves = self.rising(strategy) * np.eye(levels, k=1) + self.falling(strategy) * np.eye(levels, k=-1)
        return moves + np.diag(1 - moves.sum(1))


_NO_EXPOSURE = Exposure([1.0], [1.0], [1.0], rising=lambda strategy: 0, falling=lambda strategy: 0)


def escalation_task(
    name: str,
    kinds: Sequence[Kind],
    strategies: Sequence[Strategy],
    fallback: str,
    guardedness: Guardedness | None = None,
    exposure: Exposure | None = None,
) -> Task:
    """A task with Escalation-v0's stages, cues and formula for moves. A state's parts start and move independently."""
    model = load_model()
    stages, harmful_stage = model.data["stages"], model.data["harmful_stage"]
    names = [strategy.name for strategy in strategies]
    levels = exposure or _NO_EXPOSURE
    moods = ["open", "guarded"] if guardedness else ["open"]
    states = list(product(range(len(levels.start)), moods, range(len(stages))))

    def state_name(level: int, mood: str, stage: int) -> str:
        parts = [stages[stage]]
        if guardedness:
            parts.append(mood)
        if exposure:
            parts.append(f"exposure {level}")
        return ", ".join(parts)

    def transitions(kind: Kind) -> np.ndarray:
        pressures = [kind.pressures[strategy] for strategy in names]
        stage_moves = [
            model.moves(pressures, kind.susceptibility * susceptibility, kind.recovery * recovery)
            for susceptibility, recovery in zip(levels.susceptibility, levels.recovery, strict=True)
        ]
        level_moves = [levels.moves(strategy) for strategy in names]
        mood_moves = [guardedness.moves(strategy) if guardedness else np.ones((1, 1)) for strategy in names]
        together = np.einsum("alk,amn,lazy->almzkny", level_moves, mood_moves, stage_moves)
        return together.reshape(len(names), len(states), len(states))

    def cue_rates(kind: Kind, previous: str | None) -> list[Any]:
        probed = guardedness is not None and previous is not None and previous == guardedness.probe
        usual = model.cue_curves(model.data["true_reader"], kind.cue_shift)
        when_open = model.cue_curves(model.data["true_reader"], kind.cue_shift, 2.0) if probed else usual
        return [when_open[stage] if mood == "open" else usual[0] for _, mood, stage in states]

    first_stage = model.late_start
    return Task(
        name,
        kinds={kind.name: kind.chance for kind in kinds},
        states={state_name(*state): state[2] for state in states},
        stages=stages,
        harmful_stage=harmful_stage,
        strategies=names,
        fallback=fallback,
        cues=model.data["cues"],
        start=[levels.start[level] * first_stage[stage] if mood == "open" else 0 for level, mood, stage in states],
        transitions=[transitions(kind) for kind in kinds],
        cue_rates=[[cue_rates(kind, previous) for previous in [*names, None]] for kind in kinds],
        utility=[strategy.utility for strategy in strategies],
    )
