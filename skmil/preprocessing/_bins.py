"""Spread each feature over several columns, one for each stretch of its values."""

from typing import Any

import numpy as np

from skmil._base.parameters import check_number
from skmil._data.feature_statistics import FeatureStatistics, to_numpy
from skmil.preprocessing._instance_transformer import (
    ArrayFunction,
    InstanceTransformer,
)


class PiecewiseLinearBins(InstanceTransformer):
    """Encode each feature by how far it has passed through each of its quantile bins.

    A bin's column is 0 below the bin, rises linearly inside it, and is 1 above it. A
    linear model can then give each feature any piecewise-linear effect, and no value is
    an outlier. The columns are centred, and share a scale that makes their mean
    variance 1. Bins that ties leave empty give a column of zeros.

    Parameters
    ----------
    n_bins : int, default=8
        The number of bins for each feature.

    Attributes
    ----------
    bin_edges_ : ndarray of shape (n_bins + 1, n_features)
        The quantiles of each feature.
    mean_ : ndarray of shape (n_bins * n_features,)
        What is subtracted from each column. All first bins come first.
    scale_ : float
        What all columns are then divided by.
    n_features_in_ : int
        The number of features seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if ``X`` had any.

    See Also
    --------
    sklearn.preprocessing.KBinsDiscretizer : Keeps only the bin that a value is in.

    Examples
    --------
    >>> from skmil.preprocessing import PiecewiseLinearBins
    >>> bins = PiecewiseLinearBins(n_bins=2).fit([[0], [2], [10]])
    >>> (bins.transform([[6]]) * bins.scale_ + bins.mean_).round(2)
    array([[1. , 0.5]])
    """

    def __init__(self, n_bins: int = 8) -> None:
        self.n_bins = n_bins

    def _fit(self, statistics: FeatureStatistics) -> None:
        check_number("n_bins", self.n_bins, "[1, inf)", whole=True)
        fractions = np.linspace(0, 1, self.n_bins + 1)
        self.bin_edges_ = statistics.compute_quantiles(fractions)
        self.mean_, self.scale_ = np.zeros(self.bin_edges_[1:].size), 1.0
        columns = self._function(statistics.convert_array)(statistics.instances)
        mean = columns.mean(axis=0)
        columns -= mean
        columns *= columns
        self.mean_ = to_numpy(mean).astype(np.float64)
        self.scale_ = float(columns.mean()) ** 0.5 or 1.0

    @property
    def _n_features_out(self) -> int:
        return len(self.mean_)

    def _function(self, convert: ArrayFunction) -> ArrayFunction:
        widths = np.diff(self.bin_edges_, axis=0)
        slopes = convert(1 / self.scale_ / np.where(widths > 0, widths, np.inf))
        lower, mean = convert(self.bin_edges_[:-1]), convert(self.mean_ / self.scale_)

        def encode(instances: Any) -> Any:
            progress = instances[:, None] - lower
            progress *= slopes
            columns = progress.clip(0, 1 / self.scale_).reshape(len(instances), -1)
            columns -= mean
            return columns

        return encode
