"""Rotate features to their principal components, and even out their variances."""

import numpy as np

from skmil._base.parameters import check_number
from skmil._data.feature_statistics import FeatureStatistics
from skmil.preprocessing._instance_transformer import (
    ArrayFunction,
    InstanceTransformer,
    shorten_long_rows,
)
from skmil.preprocessing._scaler import InstanceScaler

# Added to each variance, as a share of their mean, so that rounding is not amplified.
_RIDGE = 0.01


class InstanceWhitener(InstanceTransformer):
    r"""Scale features, and replace them by partly whitened principal components.

    The features first go through :class:`InstanceScaler`. A component of variance
    :math:`v` is then divided by :math:`v^{\mathrm{strength} / 2}`, and all are scaled
    to a mean variance of 1. Unusually long rows are shrunk, which tames outliers.

    Parameters
    ----------
    n_components : int, default=None
        The most components to keep, strongest first. By default, all.
    strength : float, default=1.0
        0 only rotates, and 1 gives all components the same variance.

    Attributes
    ----------
    center_ : ndarray of shape (n_features,)
        What is subtracted from each feature.
    components_ : ndarray of shape (n_components, n_features)
        The weights of each output, with all scaling included.
    n_features_in_ : int
        The number of features seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if ``X`` had any.

    See Also
    --------
    InstanceScaler : Scales features, and keeps them apart.
    sklearn.decomposition.PCA : Whitens fully or not at all.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skmil.preprocessing import InstanceWhitener
    >>> InstanceWhitener(n_components=10).fit_transform(load_digits().data).shape
    (1797, 10)
    """

    def __init__(
        self, n_components: int | None = None, *, strength: float = 1.0
    ) -> None:
        self.n_components = n_components
        self.strength = strength

    def _fit(self, statistics: FeatureStatistics) -> None:
        check_number("strength", self.strength, "[0, 1]")
        if self.n_components is not None:
            check_number("n_components", self.n_components, "[1, inf)", whole=True)
        scaler = InstanceScaler().fit_statistics(statistics)
        variances, axes = statistics.compute_principal_axes(scaler.factors_)
        kept = slice(self.n_components)
        variances, axes = variances[kept].clip(min=1e-12), axes[:, kept]

        gains = (variances + _RIDGE * variances.mean()) ** (-self.strength / 2)
        gains /= np.sqrt(np.mean(variances * gains**2))
        self.center_ = scaler.center_
        self.components_ = (axes * gains).T * scaler.factors_

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _function(self, convert: ArrayFunction) -> ArrayFunction:
        center, matrix = convert(self.center_), convert(self.components_.T)
        return lambda instances: shorten_long_rows((instances - center) @ matrix)
