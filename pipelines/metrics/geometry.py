"""Metrics of unit-length embeddings."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sievework.pipelines.inference.models import translate_load_errors
from sievework.store.arrays import Mask

_CLUSTER_COUNT = 8
_NEIGHBOUR_COUNT = 5
_FOLD_COUNT = 5


class LabelCheck(NamedTuple):
    rows: NDArray[np.intp]  # the rows whose label is frequent enough to check
    probabilities: NDArray[np.floating]  # of the label of each of `rows`
    is_error: Mask


def compute_spread(vectors: NDArray[np.floating]) -> dict[str, float]:
    """Return the centrality, diversity and entropy of `vectors`. Each needs a minimum count."""
    vector_count = len(vectors)
    if vector_count < 2:
        return {}
    sum_norm = np.linalg.norm(vectors.sum(axis=0))
    mean_pair_cosine = (sum_norm**2 - vector_count) / (vector_count * (vector_count - 1))
    metrics = {
        "centrality": float(sum_norm / vector_count),  # the mean cosine to the centroid
        "diversity": float(1 - mean_pair_cosine),
    }
    if vector_count >= _CLUSTER_COUNT:
        metrics["entropy"] = compute_entropy(vectors)
    return metrics


def compute_entropy(vectors: NDArray[np.floating]) -> float:
    """Return the entropy of k-means cluster sizes: 1 if they are equal, 0 for a single cluster."""
    from sklearn.cluster import KMeans

    distinct_vectors, counts = np.unique(vectors, axis=0, return_counts=True)
    model = KMeans(min(_CLUSTER_COUNT, len(distinct_vectors)), n_init=4, random_state=0)
    clusters = model.fit_predict(distinct_vectors, sample_weight=counts)
    fractions = np.bincount(clusters, counts) / len(vectors)
    return float((fractions * np.log(1 / fractions)).sum() / np.log(_CLUSTER_COUNT))


def find_outliers(vectors: NDArray[np.floating]) -> tuple[NDArray[np.floating], Mask]:
    """Return each vector's mean cosine distance to its nearest neighbours, and an outlier mask.

    An outlier's distance is above Tukey's upper fence.
    """
    if len(vectors) <= 2 * _NEIGHBOUR_COUNT:
        return np.zeros(len(vectors)), np.zeros(len(vectors), bool)
    from sklearn.neighbors import NearestNeighbors

    euclidean_distances, _ = (
        NearestNeighbors(n_neighbors=_NEIGHBOUR_COUNT).fit(vectors).kneighbors()
    )
    distances = (euclidean_distances**2 / 2).mean(axis=1)
    lower_quartile, upper_quartile = np.percentile(distances, [25, 75])
    return distances, distances > upper_quartile + 1.5 * (upper_quartile - lower_quartile)


def find_label_errors(vectors: NDArray[np.floating], labels: NDArray[np.str_]) -> LabelCheck:
    """Check `labels` by confident learning, with a classifier that is trained on `vectors`."""
    with translate_load_errors("for metrics.label", "", "labels"):
        from cleanlab.filter import find_label_issues
        from sklearn.linear_model import LogisticRegression
        from sklearn.model_selection import cross_val_predict

    distinct_labels, counts = np.unique(labels[labels != ""], return_counts=True)
    frequent_labels = distinct_labels[counts >= _FOLD_COUNT]
    rows = np.flatnonzero(np.isin(labels, frequent_labels) & (len(frequent_labels) > 1))
    if not len(rows):
        return LabelCheck(rows, np.zeros(0), np.zeros(0, bool))
    classes = frequent_labels.searchsorted(labels[rows])
    model = LogisticRegression(alpha=0.1, max_iter=500)
    probabilities = cross_val_predict(
        model, vectors[rows], classes, cv=_FOLD_COUNT, method="predict_proba"
    )
    is_error = find_label_issues(classes, probabilities, n_jobs=1)
    return LabelCheck(rows, probabilities[np.arange(len(rows)), classes], is_error)
