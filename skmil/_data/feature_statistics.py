"""Statistics of a table of instances, computed on the device that holds the table."""

import sys
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

_OUTLIER_FRACTION = 0.001


def get_namespace(array: Any) -> Any:
    """Return the module, NumPy or torch, whose functions take ``array``."""
    return np if isinstance(array, np.ndarray) else sys.modules["torch"]


def to_numpy(array: Any) -> NDArray:
    """Return a NumPy array or a torch tensor as a NumPy array."""
    return array if isinstance(array, np.ndarray) else array.numpy(force=True)


class FeatureStatistics:
    """Lazily computed statistics, which several transformers can share.

    Results are NumPy arrays. The moments are those of ``winsorized``.

    Parameters
    ----------
    table : ndarray, CSR matrix or Tensor of shape (n_instances, n_features)
        The instances, as float32 or float64.
    """

    def __init__(self, table: Any) -> None:
        self.table = table
        self._principal_axes: dict[bytes, tuple[NDArray, NDArray]] = {}

    @cached_property
    def instances(self) -> Any:
        """The table, as a dense array or tensor."""
        return self.table.toarray() if sparse.issparse(self.table) else self.table

    @cached_property
    def xp(self) -> Any:
        """The module whose functions take ``instances``."""
        return get_namespace(self.instances)

    def convert_array(self, array: NDArray, dtype: Any = None) -> Any:
        """Return ``array`` on the device of ``instances``, by default in its dtype."""
        dtype, device = dtype or self.instances.dtype, self.instances.device
        return self.xp.asarray(np.ascontiguousarray(array), dtype=dtype, device=device)

    @cached_property
    def _sorted_features(self) -> Any:
        if str(self.instances.device) != "cpu":
            return self.instances.T.contiguous().sort(dim=1).values
        # On a CPU, NumPy's sort is several times faster than torch's or np.quantile.
        features = to_numpy(self.instances).T.copy()
        features.sort(axis=1)
        return features

    def compute_quantiles(self, fractions: ArrayLike) -> NDArray:
        """Return the values nearest to the quantiles: (n_fractions, n_features)."""
        ranks = np.round(np.multiply(fractions, len(self.instances) - 1)).astype(int)
        return to_numpy(self._sorted_features[:, ranks]).T.astype(np.float64)

    @cached_property
    def _limits(self) -> NDArray:
        inner = self.compute_quantiles([_OUTLIER_FRACTION, 1 - _OUTLIER_FRACTION])
        return np.where(inner[0] < inner[1], inner, self.compute_quantiles([0, 1]))

    @cached_property
    def winsorized(self) -> Any:
        """The instances with each feature's extremes clipped, unless only they vary."""
        return self.instances.clip(*self.convert_array(self._limits))

    @cached_property
    def mean(self) -> NDArray:
        """The mean of each feature."""
        return to_numpy(self.winsorized.mean(axis=0, dtype=self.xp.float64))

    @cached_property
    def _centered(self) -> Any:
        """The centred instances in units of the range, so that no square overflows."""
        centered = self.winsorized - self.convert_array(self.mean)
        centered /= self.convert_array(np.where(self._range > 0, self._range, np.inf))
        return centered

    @cached_property
    def _range(self) -> NDArray:
        return self._limits[1] - self._limits[0]

    @cached_property
    def variance(self) -> NDArray:
        """The variance of each feature; exactly 0 for a constant one."""
        squares = self._centered * self._centered
        return to_numpy(squares.mean(axis=0, dtype=self.xp.float64)) * self._range**2

    @cached_property
    def density(self) -> NDArray:
        """The fraction of the instances in which each feature is not zero."""
        counts = (self.winsorized != 0).sum(axis=0, dtype=self.xp.int32)
        return to_numpy(counts) / len(self.instances)

    def compute_principal_axes(self, factors: NDArray) -> tuple[NDArray, NDArray]:
        """Return the eigenvalues, descending, and the eigenvectors of a covariance.

        It is that of the features after they are multiplied by ``factors``.
        """
        if (key := factors.tobytes()) not in self._principal_axes:
            centered = self.xp.asarray(self._centered, dtype=self.xp.float32)
            scales = self.convert_array(factors * self._range, self.xp.float64)
            covariance = centered.T @ centered / len(centered)
            # In float32, eigh can fail on the repeated zeros of constant features.
            covariance = covariance * scales * scales[:, None]
            variances, axes = map(to_numpy, self.xp.linalg.eigh(covariance))
            self._principal_axes[key] = variances[::-1], axes[:, ::-1]
        return self._principal_axes[key]
