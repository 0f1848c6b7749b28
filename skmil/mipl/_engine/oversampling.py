"""Select the instances of large bags that a uniform sample would miss, but must not."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from skmil._data.feature_statistics import FeatureStatistics
from skmil._data.ragged import offsets_of, split
from skmil.mipl._engine.blocks import BlockSampler
from skmil.mipl._engine.device_bags import DeviceBags
from skmil.mipl._engine.inputs import make_transform
from skmil.mipl._engine.objective import VARIANCE_EPSILON
from skmil.mipl._engine.prediction import Predictor
from skmil.preprocessing import InstanceScaler


class Oversampler:
    """Sets the oversampled stratum of a sampler's large bags.

    A quarter of a bag's quota goes to its outliers relative to ``sample``, and later
    another quarter to the instances with the most attention.
    """

    def __init__(
        self,
        sampler: BlockSampler,
        data: DeviceBags,
        sample: FeatureStatistics,
        rng: np.random.Generator,
    ) -> None:
        self._sampler, self._data = sampler, data.select_bags(sampler.large_bags)
        self._starts = data.bags.offsets[sampler.large_bags]
        self._outliers = sampler.oversampled
        if not data.is_sparse:
            scores = _compute_outlier_scores(self._data, sample, rng)
            self._outliers = sampler.oversampled = self._select_top_instances(scores)

    def add_attended_instances(self, predictor: Predictor) -> None:
        """Oversample the outliers, and the instances with the most attention."""
        chunks = predictor.iterate_contributions(self._data)
        maxima = ((rows, attention.amax(dim=0)) for rows, _, attention in chunks)
        attended = self._select_top_instances(maxima)
        self._sampler.oversampled = np.union1d(self._outliers, attended)

    def _select_top_instances(self, chunks: Iterable[tuple[slice, Tensor]]) -> NDArray:
        """Return the sorted training-set indices of each large bag's top scores."""
        sizes = self._data.bags.sizes
        counts = self._sampler.quotas[self._sampler.large_bags] // 4
        scores = torch.empty(sizes.sum(), dtype=torch.float32, device=self._data.device)
        for rows, chunk_scores in chunks:
            scores[rows] = chunk_scores
        bag_scores = split(scores.neg_().numpy(force=True), offsets_of(sizes))
        top_rows = [
            np.argpartition(row_scores, count)[:count]
            for row_scores, count in zip(bag_scores, counts, strict=True)
        ]
        return np.sort(np.concatenate(top_rows) + self._starts.repeat(counts))


def _compute_outlier_scores(
    data: DeviceBags, sample: FeatureStatistics, rng: np.random.Generator
) -> Iterator[tuple[slice, Tensor]]:
    """Yield each instance's squared distance to its cluster, over that cluster's mean.

    Absolute distances would only select the members of diffuse clusters.
    """
    scaler = InstanceScaler(per_feature=False).fit_statistics(sample)
    scale = make_transform(scaler, None, data.device, data.dtype)
    centroids, variances = _find_large_clusters(scale(sample.table), rng)
    for rows, chunk in data.iterate_chunks(len(centroids)):
        distances, clusters = _find_nearest_centroids(scale(chunk), centroids)
        yield rows, distances / variances[clusters]


def _find_large_clusters(
    points: Tensor, rng: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """Return the centroids and variances of k-means clusters.

    Small clusters are omitted, since they may consist of witnesses.
    """
    n_clusters = math.isqrt(len(points))
    centroids = points[rng.choice(len(points), n_clusters, replace=False)]
    cluster_ids = torch.arange(n_clusters, device=points.device)[:, None]
    for _ in range(n_clusters.bit_length()):
        distances, clusters = _find_nearest_centroids(points, centroids)
        is_member = (clusters == cluster_ids).to(points.dtype)
        sizes = is_member.sum(dim=1)
        weights = is_member / sizes.clamp(min=1)[:, None]
        centroids = weights @ points
    is_large = sizes >= sizes.mean() / 4
    variances = (weights @ distances).clamp(min=VARIANCE_EPSILON)
    return centroids[is_large], variances[is_large]


def _find_nearest_centroids(points: Tensor, centroids: Tensor) -> tuple[Tensor, Tensor]:
    """Return each point's squared distance to the nearest centroid, and its index."""
    partial = torch.addmm(centroids.square().sum(dim=1), points, centroids.T, alpha=-2)
    minima, indices = partial.min(dim=1)
    return minima + torch.linalg.vector_norm(points, dim=1).square(), indices
