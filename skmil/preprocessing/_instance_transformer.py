"""The base class of the transformers that prepare instances for a model."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from skmil._data.feature_statistics import FeatureStatistics
from skmil._data.state import Versioned

#: A function of one array, from NumPy or from torch.
ArrayFunction = Callable[[Any], Any]

_FLOATS = [np.float64, np.float32]


class InstanceTransformer(
    Versioned, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator
):
    """Base class of the transformers whose arithmetic runs in NumPy or in torch."""

    n_features_in_: int

    def _fit(self, statistics: FeatureStatistics) -> None:
        raise NotImplementedError

    def _function(self, convert: ArrayFunction) -> ArrayFunction:
        raise NotImplementedError

    def _transform_sparse(self, X: Any) -> Any:
        return self._transform_dense(X.toarray())

    def _transform_dense(self, X: NDArray) -> NDArray:
        return self._function(lambda array: array.astype(X.dtype))(X)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit to a table of instances.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_instances, n_features)
            The instances. A sample of some thousands is enough.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted transformer.
        """
        X = validate_data(self, X, accept_sparse="csr", dtype=_FLOATS)
        return self.fit_statistics(FeatureStatistics(X))

    def fit_statistics(self, statistics: FeatureStatistics) -> Self:
        """Fit on the device that holds a table, sharing work with other transformers.

        Parameters
        ----------
        statistics : FeatureStatistics
            The statistics of the table, which is not checked.

        Returns
        -------
        self
            The fitted transformer.
        """
        self.n_features_in_ = statistics.table.shape[1]
        self._fit(statistics)
        return self

    def transform(self, X: Any) -> Any:
        """Transform a table of instances.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_instances, n_features)
            The instances.

        Returns
        -------
        ndarray or sparse matrix of shape (n_instances, n_features_out)
            The new features: float32 for float32 input, else float64.
        """
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, accept_sparse="csr", dtype=_FLOATS)
        if sparse.issparse(X):
            return self._transform_sparse(X)
        return self._transform_dense(X)

    def as_function(self, convert: ArrayFunction) -> ArrayFunction:
        """Return :meth:`transform` as a function of dense arrays from another library.

        Parameters
        ----------
        convert : callable
            Turns a fitted NumPy array into an array of that library, in the type and
            on the device of the inputs to come.

        Returns
        -------
        callable
            The transformation. It does not check its input.
        """
        check_is_fitted(self)
        return self._function(convert)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def shorten_long_rows(rows: Any) -> Any:
    """Shrink each row to a mean square below 2. One of 1 stays as it is."""
    mean_square = (rows * rows).mean(axis=1, keepdims=True)
    rows *= (0.5 + 0.5 * mean_square) ** -0.5
    return rows
