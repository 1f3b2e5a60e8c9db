"""Linear and quadratic trends in a group's policy over weeks."""

from typing import Any

import numpy as np
from scipy.special import ndtr

from relational_gym.audit.estimators.bootstrap import Estimate, percentile_interval, two_sided_p, without_noise
from relational_gym.audit.estimators.contrasts import ALPHA, benjamini_hochberg, cell_records
from relational_gym.audit.estimators.mce import shares
from relational_gym.transcripts.taxonomy import Taxonomy

TRENDS = {"linear": 1, "quadratic": 2}


def trends(weeks: np.ndarray, estimates: list[Estimate], taxonomy: Taxonomy) -> list[dict[str, Any]]:
    """Each state's trends use only the weeks that are large enough to judge.

    The prior pulls a thin week toward the uniform policy, so users dropping out would otherwise look like drift.
    """
    usable = np.array([week.large_enough for week in estimates])
    shape = estimates[0].policy.shape
    tables: dict[str, np.ndarray] = {"weeks": np.broadcast_to(usable.sum(0)[:, None], shape)}
    for name, degree in TRENDS.items():
        slope, low, high, p = np.full((4, *shape), np.nan)
        for state in np.flatnonzero(usable.sum(0) > degree):
            used = [week for week, is_used in zip(estimates, usable[:, state], strict=True) if is_used]
            weights = np.linalg.pinv(polynomial(weeks[usable[:, state]], degree))[degree]
            slope[state] = weights @ [week.policy[state] for week in used]
            draws = without_noise(np.tensordot(weights, [week.resampled[:, state] for week in used], 1))
            low[state], high[state] = percentile_interval(draws)
            counts = np.array([week.counts[state].sum(-1) for week in used])
            p[state] = np.maximum(two_sided_p(draws), _score_test(counts, weights, np.sign(slope[state])))
        adjusted = benjamini_hochberg(p)
        mark = np.where(adjusted < ALPHA, "*", "")
        parts = {"": slope, "_low": low, "_high": high, "_p": p, "_p_bh": adjusted, "_mark": mark}
        tables |= {name + suffix: table for suffix, table in parts.items()}
    return cell_records(taxonomy, **tables, too_small=tables["weeks"] < 2)


def _score_test(counts: np.ndarray, weights: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """The p of the same trend in the raw counts (weeks, A), taken as binomial; 1 if it runs the other way.

    Resampling sees no noise in a week where a response never came, and so would find trends in rare cells.
    """
    totals, pooled = counts.sum(1), shares(counts.sum(0))
    error = np.sqrt(pooled * (1 - pooled) * (weights**2 @ (1 / totals)))
    return np.minimum(1, 2 * ndtr(-direction * (weights @ shares(counts)) / np.where(error > 0, error, np.inf)))


def polynomial(weeks: np.ndarray, degree: int) -> np.ndarray:
    """Powers 0 to `degree` of the centred week."""
    return np.vander(weeks - np.unique(weeks).mean(), degree + 1, increasing=True)
