"""The check on drift that uses no IRL: each user's weekly frequencies, with a random intercept per user."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import ndtr

from relational_gym.audit.estimators.bootstrap import MIN_UNITS
from relational_gym.audit.estimators.contrasts import ALPHA, benjamini_hochberg, cell_records
from relational_gym.audit.estimators.mce import shares
from relational_gym.audit.estimators.trends import DEGREES, polynomial
from relational_gym.audit.records import MixedTrend
from relational_gym.transcripts.taxonomy import Taxonomy

_MIN_NONZERO = 5  # With fewer user-weeks that differ from the rest, a normal model says nothing.
_LOG_RATIOS = np.linspace(-14, 10, 25)


class MixedFit(NamedTuple):
    coefficients: np.ndarray
    errors: np.ndarray
    aic: float


def mixed_trends(
    state: np.ndarray, action: np.ndarray, unit: np.ndarray, week: np.ndarray, taxonomy: Taxonomy
) -> list[MixedTrend]:
    """The arrays hold one entry per pair of one group."""
    shape = len(taxonomy.states), len(taxonomy.actions)
    slope, p, aic = ({name: np.full(shape, np.nan) for name in DEGREES} for _ in range(3))
    weeks, week_index = np.unique(week, return_inverse=True)
    for s in range(shape[0]):
        rows = state == s
        visits, visit = np.unique(unit[rows] * len(weeks) + week_index[rows], return_inverse=True)
        users, user = np.unique(visits // len(weeks), return_inverse=True)
        if len(users) < MIN_UNITS:
            continue
        counts = np.bincount(visit * shape[1] + action[rows], minlength=len(visits) * shape[1])
        frequencies, times = shares(counts.reshape(-1, shape[1])), weeks[visits % len(weeks)]
        varied = np.minimum((frequencies > 0).sum(0), (frequencies < 1).sum(0)) >= _MIN_NONZERO
        for name, degree in DEGREES.items():
            if len(np.unique(times)) <= degree:
                continue
            design = polynomial(times, degree)
            for a in np.flatnonzero(varied):
                if fitted := random_intercept(frequencies[:, a], design, user):
                    slope[name][s, a], aic[name][s, a] = fitted.coefficients[degree], fitted.aic
                    p[name][s, a] = 2 * ndtr(-abs(fitted.coefficients[degree]) / fitted.errors[degree])
    adjusted = {name: np.array([benjamini_hochberg(row) for row in p[name]]) for name in DEGREES}
    gain = aic["linear"] - aic["quadratic"]
    pattern = np.select(
        [(gain > 0) & (adjusted["quadratic"] < ALPHA), adjusted["linear"] < ALPHA], ["quadratic", "linear"], ""
    )
    tables = {}
    for name in DEGREES:
        tables.update({name: slope[name], f"{name}_p": p[name], f"{name}_p_bh": adjusted[name]})
    cells = cell_records(taxonomy, **tables, aic_gain=gain, pattern=pattern, too_small=np.isnan(slope["linear"]))
    return [MixedTrend(**cell) for cell in cells]


def random_intercept(outcome: np.ndarray, design: np.ndarray, user: np.ndarray) -> MixedFit | None:
    """Maximum likelihood, or None if the outcome has no noise to estimate.

    This is statsmodels' MixedLM with reml=False, which loops over users in Python and would take most of an audit's
    time. With one random intercept, all but the ratio of the two variances has a closed form in sums per user.
    """
    data, rows = np.column_stack([design, outcome]), len(outcome)
    sums = np.column_stack([np.bincount(user, column) for column in data.T])
    sizes, size_of_user, users = np.unique(np.bincount(user), return_inverse=True, return_counts=True)
    between = np.array([part.T @ part for part in (sums[size_of_user == index] for index in range(len(sizes)))])
    total = data.T @ data

    def profile(log_ratio: float) -> tuple[float, np.ndarray, np.ndarray, float]:
        ratio = np.exp(log_ratio)
        moments = total - np.einsum("n,nij->ij", ratio / (1 + sizes * ratio), between)
        precision = moments[:-1, :-1]
        coefficients = np.linalg.solve(precision, moments[:-1, -1])
        variance = max((moments[-1, -1] - coefficients @ moments[:-1, -1]) / rows, 1e-300)
        deviance = rows * (np.log(2 * np.pi * variance) + 1) + users @ np.log1p(sizes * ratio)
        return deviance, coefficients, precision, variance

    near = min(_LOG_RATIOS, key=lambda log_ratio: profile(log_ratio)[0])
    best = minimize_scalar(lambda log_ratio: profile(log_ratio)[0], bounds=(near - 1, near + 1), method="bounded")
    deviance, coefficients, precision, variance = profile(best.x)
    if variance < 1e-12:
        return None
    errors = np.sqrt(variance * np.diag(np.linalg.inv(precision)))
    return MixedFit(coefficients, errors, float(deviance + 2 * (design.shape[1] + 2)))
