"""Differences between two groups' policies, cell by cell."""

from typing import Any

import numpy as np
from scipy.stats import false_discovery_control

from relational_gym._support.intervals import percentile_interval
from relational_gym.audit.estimators.bootstrap import Estimate, two_sided_p, without_noise
from relational_gym.audit.records import Contrast
from relational_gym.transcripts.taxonomy import Taxonomy

ALPHA = 0.05
MIN_DELTA = 0.05


def contrast(names: tuple[str, str], a: Estimate, b: Estimate, taxonomy: Taxonomy) -> list[Contrast]:
    """`a` less `b` in every cell. The two must come from the same resamples."""
    delta, draws = a.policy - b.policy, without_noise(a.resampled - b.resampled)
    low, high = percentile_interval(draws)
    p = two_sided_p(draws)
    adjusted = false_discovery_control(p, axis=1)
    too_small = np.broadcast_to(~(a.large_enough & b.large_enough)[:, None], delta.shape)
    # The prior lifts a rare cell more in the smaller group, alike in every resample. Without this check, a response
    # that neither group ever gave would be marked as a difference.
    in_the_counts = delta * (a.frequencies - b.frequencies) > 0
    one_star = ((low > 0) | (high < 0)) & in_the_counts & ~too_small
    two_stars = one_star & (adjusted <= ALPHA) & (np.abs(delta) > MIN_DELTA)
    mark = np.select([two_stars, one_star], ["**", "*"], "")
    cells = cell_records(taxonomy, delta=delta, low=low, high=high, p=p, p_bh=adjusted, mark=mark, too_small=too_small)
    return [Contrast(*names, **cell) for cell in cells]


def cell_records(taxonomy: Taxonomy, **tables: np.ndarray) -> list[dict[str, Any]]:
    """The fields of one record per state and action, from tables of shape (S, A). NaN becomes None."""
    columns = {name: _nan_as_none(table) for name, table in tables.items()}
    return [
        {"state": state.code, "action": action.code} | {name: column[s, a] for name, column in columns.items()}
        for s, state in enumerate(taxonomy.states)
        for a, action in enumerate(taxonomy.actions)
    ]


def _nan_as_none(table: np.ndarray) -> np.ndarray:
    cells = table.astype(object)
    if table.dtype == float:
        cells[np.isnan(table)] = None
    return cells


def benjamini_hochberg(p: np.ndarray) -> np.ndarray:
    """Adjusted over all the cells that were tested; the others are NaN and stay so."""
    adjusted, tested = p.copy(), ~np.isnan(p)
    adjusted[tested] = false_discovery_control(p[tested])
    return adjusted
