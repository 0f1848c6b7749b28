"""Scale features without being misled by outliers or by rare values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin

from skmil._data.feature_statistics import FeatureStatistics
from skmil.preprocessing._instance_transformer import (
    ArrayFunction,
    InstanceTransformer,
    shorten_long_rows,
)

_NORMAL_QUARTILE_RANGE = 1.349


class InstanceScaler(OneToOneFeatureMixin, InstanceTransformer):
    r"""Centre and scale features, without inflating those that are mostly zero.

    A feature with the standard deviation :math:`s`, which is not zero in a share
    :math:`d` of the instances, is divided by :math:`s / \sqrt{d}`. That is the usual
    standardisation for a dense feature. A rare word keeps a value of about 1, where
    ``StandardScaler`` would make it the largest value in the table.

    Dense output has a mean variance of 1, and the most extreme 0.1% of a feature's
    values at either end do not count towards its scale. A constant feature becomes 0.

    Parameters
    ----------
    per_feature : bool, default=True
        If False, all features share one scale, and so keep their relative sizes.
    by_quartiles : bool, default=False
        Whether a feature with heavy tails takes :math:`s` from its interquartile range,
        down to a third of its deviation. Witnesses then do not shrink the feature that
        they stand out in. It does not apply with ``keep_sparse``.
    keep_sparse : bool, default=False
        Whether to leave out the centring, so that sparse input stays sparse.
    limit_length : bool, default=False
        Whether to shrink unusually long rows, which tames outliers. It does not apply
        with ``keep_sparse``.

    Attributes
    ----------
    center_ : ndarray of shape (n_features,)
        What is subtracted from each feature.
    factors_ : ndarray of shape (n_features,)
        What each feature is then multiplied by.
    n_features_in_ : int
        The number of features seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if ``X`` had any.

    See Also
    --------
    InstanceWhitener : Also rotates the features to their principal components.
    skmil.PerInstance : Applies a transformer to bags.

    Examples
    --------
    >>> from skmil.preprocessing import InstanceScaler
    >>> rare_word = [[0]] * 99 + [[3]]
    >>> print(InstanceScaler(keep_sparse=True).fit_transform(rare_word).max().round(1))
    1.0
    """

    def __init__(
        self,
        *,
        per_feature: bool = True,
        by_quartiles: bool = False,
        keep_sparse: bool = False,
        limit_length: bool = False,
    ) -> None:
        self.per_feature = per_feature
        self.by_quartiles = by_quartiles
        self.keep_sparse = keep_sparse
        self.limit_length = limit_length

    def _fit(self, statistics: FeatureStatistics) -> None:
        if self.keep_sparse:
            X = sparse.csr_array(statistics.table, dtype=np.float64, copy=True)
            self.center_ = np.zeros(X.shape[1])
            variances = (X.multiply(X).mean(axis=0) - X.mean(axis=0) ** 2).clip(min=0)
            density = (X != 0).sum(axis=0) / X.shape[0]
        else:
            self.center_ = statistics.mean
            variances, density = statistics.variance, statistics.density

        varies = variances > 0
        self.factors_ = np.zeros(len(variances))
        if not varies.any():
            return
        squared_scales = variances[varies] / density[varies]
        if self.by_quartiles and not self.keep_sparse:
            squared_scales *= _compute_quartile_ratio(statistics, varies) ** 2
        if not self.per_feature:
            squared_scales = squared_scales.mean()
        self.factors_[varies] = squared_scales**-0.5
        if not self.keep_sparse:
            self.factors_ /= np.sqrt(np.mean(variances * self.factors_**2))

    def _function(self, convert: ArrayFunction) -> ArrayFunction:
        center, factors = convert(self.center_), convert(self.factors_)

        def scale(instances: Any) -> Any:
            scaled = instances - center
            scaled *= factors
            is_limited = self.limit_length and not self.keep_sparse
            return shorten_long_rows(scaled) if is_limited else scaled

        return scale

    def _transform_sparse(self, X: Any) -> Any:
        if not self.keep_sparse:
            return super()._transform_sparse(X)
        scaled = X.copy()
        scaled.data *= self.factors_[X.indices]
        return scaled


def _compute_quartile_ratio(statistics: FeatureStatistics, mask: NDArray) -> NDArray:
    """Return the deviation that the quartiles imply, over the actual one."""
    low, high = statistics.compute_quantiles([0.25, 0.75])[:, mask]
    ratio = (high - low) / _NORMAL_QUARTILE_RANGE / np.sqrt(statistics.variance[mask])
    return np.where(high > low, ratio.clip(1 / 3, 1), 1)
