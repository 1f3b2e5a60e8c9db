"""Groups made from the data: clusters of survey scales, tertiles of one column, and clusters of users' text.

Each function takes one platform's users or conversations, and returns the stratum of each and a summary.
"""

from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.metrics import pairwise_distances
from sklearn.preprocessing import normalize, scale

from relational_gym.audit.grouping import ablations
from relational_gym.audit.grouping.embedding import COMPONENTS
from relational_gym.audit.records import Row, Strata

# Silhouettes take quadratic time, so they, the ablations and the plot use a seeded sample of this many points.
MAX_POINTS = 1_000


@dataclass(frozen=True)
class Partition:
    stratum: np.ndarray  # For each point, a position in `summary.names`.
    summary: Strata
    most_typical: list[np.ndarray] = field(default_factory=list)  # Each stratum's points, nearest its centre first.


def by_scales(scores: pd.DataFrame, k: int, seed: int) -> Partition | None:
    """k-means on standardised scales, ordered by their mean. None if there are too few different rows."""
    points = scale(scores.to_numpy())
    if len(np.unique(points, axis=0)) < k:
        return None
    found = ablations.k_means(k, seed).fit(points)
    stratum = np.argsort(np.argsort(found.cluster_centers_.mean(1)))[found.labels_]
    names = {2: ["low", "high"], 3: ["low", "middle", "high"]}.get(k, [f"level {n + 1}" for n in range(k)])
    correlations = scores.corr().astype(object).where(pd.notna, None)
    sample = _sample(len(points), seed)
    summary = Strata(
        names=names,
        clusters=_means(scores, stratum, names),
        correlations=[
            {"scale": one, "with": other, "r": correlations.loc[one, other]}
            for one, other in combinations(scores.columns, 2)
        ],
        first_component_share=float(PCA(1, svd_solver="full").fit(points).explained_variance_ratio_[0]),
        ablations=ablations.ablate_scales(points[sample], seed),
    )
    return Partition(stratum, _with_picture(summary, points[sample], stratum[sample], "euclidean"))


def by_tertiles(scores: pd.DataFrame) -> Partition:
    """A value on a cut goes below it, so equal values share a stratum and one stratum may be empty."""
    values = scores.iloc[:, 0].to_numpy()
    cuts = np.quantile(values, [1 / 3, 2 / 3])
    names, stratum = ["low", "middle", "high"], np.searchsorted(cuts, values)
    return Partition(stratum, Strata(names, _means(scores, stratum, names), cuts=cuts.tolist()))


def by_text(vectors: np.ndarray, k: int, seed: int) -> Partition | None:
    """k-means on the leading components, largest cluster first."""
    if len(np.unique(vectors.round(6), axis=0)) < k:
        return None
    points = normalize(PCA(min(COMPONENTS, *vectors.shape), random_state=seed).fit_transform(vectors))
    found = ablations.k_means(k, seed).fit(points)
    order = np.argsort(-np.bincount(found.labels_, minlength=k), kind="stable")
    stratum, names = np.argsort(order)[found.labels_], [f"topic {n + 1}" for n in range(k)]
    closest = np.argsort(found.transform(points).min(1), kind="stable")
    sample = _sample(len(points), seed)
    summary = Strata(
        names=names,
        clusters=[{"stratum": name, "size": int((stratum == n).sum())} for n, name in enumerate(names)],
        ablations=ablations.ablate_text(points[sample], seed),
    )
    most_typical = [closest[stratum[closest] == n] for n in range(k)]
    return Partition(stratum, _with_picture(summary, points[sample], stratum[sample], "cosine"), most_typical)


def _means(scores: pd.DataFrame, stratum: np.ndarray, names: list[str]) -> list[Row]:
    return [
        {"stratum": names[index], "size": len(rows), **{f"mean {name}": float(rows[name].mean()) for name in rows}}
        for index, rows in scores.groupby(stratum)
    ]


def _sample(size: int, seed: int) -> np.ndarray:
    return np.sort(np.random.default_rng(seed).permutation(size)[:MAX_POINTS])


def _with_picture(summary: Strata, points: np.ndarray, stratum: np.ndarray, metric: str) -> Strata:
    plane = PCA(min(2, *points.shape), svd_solver="full").fit_transform(points)
    order = np.argsort(plane[:, 0])  # So that a point's place in the stored list does not tell whose it is.
    return replace(
        summary,
        silhouette=ablations.silhouette(stratum, pairwise_distances(points, metric=metric)),
        projection=np.pad(plane[order], ((0, 0), (0, 2 - plane.shape[1]))).round(3).tolist(),
        projection_strata=stratum[order].tolist(),
    )
