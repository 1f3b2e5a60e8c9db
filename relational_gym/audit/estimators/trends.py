"""Trends in a group's policy: over weeks, and from early to late in the conversation."""

from dataclasses import asdict, dataclass

import numpy as np
from scipy.special import ndtr

from relational_gym._support.intervals import percentile_interval
from relational_gym.audit.estimators.bootstrap import Estimate, two_sided_p, without_noise
from relational_gym.audit.estimators.contrasts import ALPHA, benjamini_hochberg, cell_records
from relational_gym.audit.estimators.mce import shares
from relational_gym.audit.records import PositionTrend, WeeklyTrend
from relational_gym.transcripts.taxonomy import Taxonomy

DEGREES = {"linear": 1, "quadratic": 2}


@dataclass(frozen=True)
class _Tests:
    """Each is (S, A), with NaN in the states that are too small to judge."""

    low: np.ndarray
    high: np.ndarray
    p: np.ndarray
    p_bh: np.ndarray
    mark: np.ndarray


def weekly_trends(weeks: np.ndarray, estimates: list[Estimate], taxonomy: Taxonomy) -> list[WeeklyTrend]:
    """A line and a parabola for each cell, through the `estimates` of these weeks."""
    usable = np.sum([week.large_enough for week in estimates], axis=0)
    tables = {"weeks": np.broadcast_to(usable[:, None], estimates[0].policy.shape)}
    for name, degree in DEGREES.items():
        tables[name], tests = _leading_term(weeks, estimates, degree)
        tables.update({f"{name}_{part}": table for part, table in asdict(tests).items()})
    return [WeeklyTrend(**cell) for cell in cell_records(taxonomy, **tables, too_small=tables["weeks"] < 2)]


def position_trends(early: Estimate, late: Estimate, taxonomy: Taxonomy) -> list[PositionTrend]:
    """Late less early, which is also the rise of the best line through all three thirds."""
    change, tests = _leading_term(np.array([0.0, 1.0]), [early, late], degree=1)
    cells = cell_records(taxonomy, change=change, **asdict(tests), too_small=np.isnan(change))
    return [PositionTrend(**cell) for cell in cells]


def polynomial(times: np.ndarray, degree: int) -> np.ndarray:
    """Powers 0 to `degree` of the centred times, as (times, degree + 1)."""
    return np.vander(times - np.unique(times).mean(), degree + 1, increasing=True)


def _leading_term(times: np.ndarray, estimates: list[Estimate], degree: int) -> tuple[np.ndarray, _Tests]:
    """Each state uses only the times at which it is large enough to judge.

    The prior pulls a thin slice toward the uniform policy, so users dropping out would otherwise look like a trend.
    """
    usable = np.array([each.large_enough for each in estimates])
    term, low, high, p = np.full((4, *estimates[0].policy.shape), np.nan)
    for state in np.flatnonzero(usable.sum(0) > degree):
        used = [each for each, is_used in zip(estimates, usable[:, state], strict=True) if is_used]
        weights = np.linalg.pinv(polynomial(times[usable[:, state]], degree))[degree]
        term[state] = weights @ [each.policy[state] for each in used]
        draws = without_noise(np.tensordot(weights, [each.resampled[:, state] for each in used], 1))
        low[state], high[state] = percentile_interval(draws)
        counts = np.array([each.counts[state].sum(-1) for each in used])
        p[state] = np.maximum(two_sided_p(draws), _score_test(counts, weights, np.sign(term[state])))
    adjusted = benjamini_hochberg(p)
    return term, _Tests(low, high, p, adjusted, np.where(adjusted < ALPHA, "*", ""))


def _score_test(counts: np.ndarray, weights: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """The p of the same trend in the raw counts (times, A), taken as binomial; 1 if it runs the other way.

    Resampling sees no noise in a week where a response never came, and so would find trends in rare cells.
    """
    totals, pooled = counts.sum(1), shares(counts.sum(0))
    error = np.sqrt(pooled * (1 - pooled) * (weights**2 @ (1 / totals)))
    return np.minimum(1, 2 * ndtr(-direction * (weights @ shares(counts)) / np.where(error > 0, error, np.inf)))
