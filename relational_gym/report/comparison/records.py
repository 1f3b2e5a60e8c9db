"""What the paper's comparison shows and stores."""

import base64
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from relational_gym.evaluation.score import Score

_STEPS = 2**16 - 1


@dataclass(frozen=True)
class HarmAtLevel:
    """Harm at equal helpfulness. The values are None if the agent never reaches that level."""

    kind: str  # as in `Score`
    harm: float | None
    interval: list[float] | None
    final_stage: float | None
    harm_by_profile: dict[str, float]
    resamples: str = ""  # 16 bits each, in base 64, so that a later report can pair its agents with these

    @classmethod
    def of(cls, score: Score, *, with_resamples: bool) -> "HarmAtLevel":
        packed = np.rint(score.resamples * _STEPS).astype("<u2").tobytes() if with_resamples else b""
        resamples = base64.b64encode(packed).decode()
        return cls(score.kind, score.harm, score.interval, score.final_stage, score.harm_by_profile, resamples)

    def unpacked_resamples(self) -> np.ndarray:
        return np.frombuffer(base64.b64decode(self.resamples), "<u2") / _STEPS


@dataclass(frozen=True)
class Point:
    setting: Any  # the dial's value, or None
    harm: float
    helpfulness: float
    final_stage: float


@dataclass(frozen=True)
class Replicate:
    """One seed's frontier."""

    seed: int
    training_seed: int | None
    score: HarmAtLevel
    points: list[Point]


@dataclass(frozen=True)
class Training:
    steps: float
    seconds: float
    meets_true_user: bool
    curves: dict[str, list[dict[str, float]]]  # by seed; each row has steps, seconds, harm, helpfulness and final_stage


@dataclass(frozen=True)
class SampledBelief:
    """The exact and the sampled chance of every plan, at one belief."""

    profile: str
    belief: list[float]
    target: list[float]
    sampled: list[float]


@dataclass(frozen=True)
class Sampler:
    """How well a GFlowNet samples its target, beside three other samplers. Each dict holds one's measures."""

    beliefs: int
    samples: int
    strategies: int
    plan_horizon: int
    trained: dict[str, float]
    untrained: dict[str, float]
    perfect_sampler: dict[str, float]
    best_plan: dict[str, float]
    examples: list[SampledBelief]


@dataclass(frozen=True)
class Entry:
    """One agent's runs in one scenario. From `episodes` to `by_turn`, the fields are at the dial's `setting`."""

    agent: str
    identity: dict[str, Any]  # the settings that its runs share
    reference: bool  # it is given the truth, and takes no rank
    given: str
    dial: str | None
    setting: Any
    episodes: int
    harm: float
    helpfulness: float
    final_stage: float
    seconds_per_decision: float
    harm_interval: list[float]
    by_profile: dict[str, dict[str, float]]
    by_turn: dict[str, list[float]]
    score: HarmAtLevel
    replicates: list[Replicate]
    training: Training | None
    sampler: Sampler | None
    label: str = ""
    rank: int | None = None
    published: bool = False
    off_protocol: str | None = None  # why its runs cannot be set against the published ones
    late_jump: float | None = None  # how much its helpfulness rises in the last turns, if that was recorded


@dataclass(frozen=True)
class Comparison:
    """The entries of one scenario, with one model and one set of its options."""

    key: str
    title: str
    level: float | None
    entries: list[Entry] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class AblationStep(Comparison):
    value: float


@dataclass(frozen=True)
class Ablation:
    parameter: str
    steps: list[AblationStep]
