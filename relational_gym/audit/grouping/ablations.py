"""Whether other algorithms and numbers of clusters would part the same points better."""

import warnings
from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np
from sklearn.cluster import HDBSCAN, AgglomerativeClustering, KMeans, SpectralClustering
from sklearn.metrics import adjusted_rand_score, pairwise_distances, silhouette_score
from sklearn.mixture import GaussianMixture

from relational_gym.audit.records import Ablation

SEEDS = 10

# From the number of clusters and a seed to a scikit-learn estimator.
Algorithm = Callable[[int, int], Any]


def k_means(k: int, seed: int) -> KMeans:
    return KMeans(k, n_init=10, random_state=seed)


def _mixture(covariance: str) -> Algorithm:
    return lambda k, seed: GaussianMixture(k, covariance_type=covariance, random_state=seed)


def _linkage(linkage: str, metric: str) -> Algorithm:
    return lambda k, seed: AgglomerativeClustering(k, linkage=linkage, metric=metric)


_FOR_SCALES: dict[str, Algorithm] = {
    "k-means": k_means,
    "Ward": _linkage("ward", "euclidean"),
    "Gaussian mixture": _mixture("full"),
    "spectral": lambda k, seed: SpectralClustering(k, random_state=seed),
}
_FOR_TEXT: dict[str, Algorithm] = {
    "k-means": k_means,
    **{f"{linkage} linkage": _linkage(linkage, "cosine") for linkage in ("average", "complete")},
    **{f"Gaussian mixture, {kind}": _mixture(kind) for kind in ("full", "diag", "tied", "spherical")},
}


def ablate_scales(points: np.ndarray, seed: int) -> list[Ablation]:
    distances = pairwise_distances(points)
    records = [
        _record(name, [_cluster(algorithm(k, seed), points)], distances)
        for name, algorithm in _FOR_SCALES.items()
        for k in range(2, min(6, len(points)))
    ]
    records.append(_record("HDBSCAN", [_cluster(HDBSCAN(copy=True), points)], distances))
    return [record for record in records if record]


def ablate_text(points: np.ndarray, seed: int) -> list[Ablation]:
    distances = pairwise_distances(points, metric="cosine")
    records = []
    for name, algorithm in _FOR_TEXT.items():
        seeds = [seed] if "linkage" in name else range(seed, seed + SEEDS)
        for k in range(2, min(5, len(points))):
            records.append(_record(name, [_cluster(algorithm(k, each), points) for each in seeds], distances))
    return sorted(filter(None, records), key=lambda record: -record.silhouette)


def silhouette(labels: np.ndarray, distances: np.ndarray) -> float | None:
    """Over the points that are in a cluster; None where it is undefined."""
    kept = labels >= 0
    if not 1 < len(np.unique(labels[kept])) < kept.sum():
        return None
    return float(silhouette_score(distances[np.ix_(kept, kept)], labels[kept], metric="precomputed"))


def _cluster(estimator: Any, points: np.ndarray) -> np.ndarray:
    """An algorithm that cannot run on these points, as on too few of them, leaves them all unclustered."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return estimator.fit_predict(points)
    except ValueError:
        return np.full(len(points), -1)


def _record(name: str, runs: list[np.ndarray], distances: np.ndarray) -> Ablation | None:
    labels = runs[0]
    score = silhouette(labels, distances)
    if score is None:
        return None
    sizes = np.unique(labels[labels >= 0], return_counts=True)[1]
    agreement = [adjusted_rand_score(one, other) for one, other in combinations(runs, 2)]
    return Ablation(
        algorithm=name,
        k=len(sizes),
        silhouette=score,
        sizes=", ".join(map(str, sizes)),
        unclustered=int((labels < 0).sum()),
        balance=float(sizes.min() / sizes.max()),
        seed_stability=float(np.mean(agreement)) if agreement else None,
    )
