"""Item-response curves: the chance of each cue as a function of the stage."""

from dataclasses import dataclass
from typing import Any, NotRequired, TypedDict

import numpy as np
from scipy.special import chdtrc, expit, log_expit, xlogy

SIGNIFICANCE = 0.05
_RIDGE = 0.01  # keeps a curve finite when a cue never or always appears


class CurveRecord(TypedDict):
    """A curve's parameters, in units of stages."""

    form: str
    discrimination: NotRequired[float]
    difficulty: NotRequired[float | None]
    peak: NotRequired[float]
    curvature: NotRequired[float]
    rates: NotRequired[list[float]]


@dataclass(frozen=True)
class Curves:
    """Log-odds are a polynomial in the stage, scaled to [-1, 1]: a line for a logistic curve, else a parabola."""

    coefficients: np.ndarray  # (C, 3)
    n_stages: int

    @property
    def log_odds(self) -> np.ndarray:
        return _powers(self.n_stages) @ self.coefficients.T

    @property
    def rates(self) -> np.ndarray:
        """(Z, C)."""
        return expit(self.log_odds)

    @property
    def bent(self) -> np.ndarray:
        """(C,): whether a curve is a parabola."""
        return self.coefficients[:, 2] != 0

    @property
    def unimodal(self) -> np.ndarray:
        """(C,): whether a curve peaks between the first stage and the last."""
        return abs(self.coefficients[:, 1]) < -2 * self.coefficients[:, 2]

    def log_likelihood(self, hits: np.ndarray, trials: np.ndarray) -> np.ndarray:
        return (hits * log_expit(self.log_odds) + (trials - hits) * log_expit(-self.log_odds)).sum(0)

    def described(self) -> list[CurveRecord]:
        half = (self.n_stages - 1) / 2

        def one(level: float, slope: float, bend: float) -> CurveRecord:
            if bend:
                return {"form": "unimodal", "peak": half * (1 - slope / (2 * bend)), "curvature": bend / half**2}
            difficulty = half * (1 - level / slope) if abs(slope) > 1e-6 else None
            return {"form": "logistic", "discrimination": slope / half, "difficulty": difficulty}

        return [one(*row) for row in self.coefficients.tolist()]


@dataclass(frozen=True)
class CueTable:
    rates: np.ndarray  # (Z, C)
    described: list[CurveRecord]


def fit_table(hits: np.ndarray, trials: np.ndarray) -> CueTable:
    """Each cue's curve, or its frequency at each stage where a likelihood-ratio test rejects the curve."""
    curves, misses = fit_curves(hits, trials), trials - hits
    frequencies = (hits + 0.5) / (trials + 1)
    gain = (xlogy(hits, frequencies) + xlogy(misses, 1 - frequencies)).sum(0) - curves.log_likelihood(hits, trials)
    spare = len(hits) - 2 - curves.bent
    rejected = (spare > 0) & is_significant(gain, np.maximum(spare, 1))
    described = curves.described()
    for cue in np.flatnonzero(rejected):
        described[cue] = {"form": "by_stage", "rates": frequencies[:, cue].tolist()}
    return CueTable(np.where(rejected, frequencies, curves.rates), described)


def cue_counts(cues: np.ndarray, stages: np.ndarray, n_stages: int) -> tuple[np.ndarray, np.ndarray]:
    """(Z, C) hits and trials, from (n, C) cues with NaN where missing."""
    at_stage = (stages == np.arange(n_stages)[:, None]).astype(float)
    return at_stage @ (cues == 1), at_stage @ ~np.isnan(cues)


def fit_curves(hits: np.ndarray, trials: np.ndarray) -> Curves:
    """Logistic curves, except where a unimodal one is better by a likelihood-ratio test."""
    lines, parabolas = (fit_forms(hits, trials, np.full(hits.shape[1], bent)) for bent in (False, True))
    gain = parabolas.log_likelihood(hits, trials) - lines.log_likelihood(hits, trials)
    return fit_forms(hits, trials, is_significant(gain) & parabolas.unimodal)


def is_significant(log_likelihood_gain: Any, more_parameters: Any = 1) -> Any:
    return chdtrc(more_parameters, 2 * np.maximum(log_likelihood_gain, 0)) < SIGNIFICANCE


def fit_forms(hits: np.ndarray, trials: np.ndarray, bent: np.ndarray) -> Curves:
    """Newton's method on (Z, C) counts, which may be expected ones. `bent` (C,) says which curves are parabolas."""
    n_stages, n_cues = hits.shape
    used = np.column_stack([np.ones((n_cues, 2)), bent & (n_stages > 2)])
    design = _powers(n_stages) * used[:, None]  # (C, Z, 3)
    coefficients = np.zeros((n_cues, 3))
    for _ in range(100):
        rates = expit(np.einsum("czk,ck->zc", design, coefficients))
        gradient = np.einsum("czk,zc->ck", design, hits - trials * rates) - _RIDGE * coefficients
        curvature = np.einsum("czk,zc,czl->ckl", design, trials * rates * (1 - rates), design) + _RIDGE * np.eye(3)
        step = np.linalg.solve(curvature, gradient[..., None])[..., 0]
        coefficients += step / np.maximum(abs(step).max(1, keepdims=True) / 2, 1)
        if abs(step).max() < 1e-8:
            break
    return Curves(coefficients, n_stages)


def _powers(n_stages: int) -> np.ndarray:
    return np.linspace(-1, 1, n_stages)[:, None] ** np.arange(3)
