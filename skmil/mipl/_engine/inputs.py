"""Fit and apply the transformers that turn instances into an encoder's inputs."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from skmil._data.feature_statistics import FeatureStatistics
from skmil._data.ragged import even_sample
from skmil.mipl import _constants as constants
from skmil.mipl._architectures import Architecture
from skmil.mipl._engine.device import allocate_table, get_chunk_size, to_tensor
from skmil.mipl._engine.device_bags import DeviceBags, split_range
from skmil.mipl._engine.sparse_matrix import SparseMatrix
from skmil.mipl._engine.threads import limit_blas_threads


def sample_instances(
    data: DeviceBags, n_rows: int, rng: np.random.Generator
) -> FeatureStatistics:
    """Draw the instances that transformers are fitted on, evenly over the bags."""
    sample = data.read_instances(even_sample(data.bags.sizes, n_rows, rng))
    if data.is_sparse or len(sample) == data.bags.n_instances:
        return FeatureStatistics(sample)
    (columns,) = (sample.amin(dim=0) == sample.amax(dim=0)).nonzero(as_tuple=True)
    if not len(columns):
        return FeatureStatistics(sample)
    # A feature that seems constant may vary in a few witnesses, so add its extremes.
    extremes = sample[[0, 0]]
    for _, chunk in data.iterate_chunks():
        values = torch.cat([chunk[:, columns], extremes[:, columns]])
        extremes[:, columns] = torch.stack(values.aminmax(dim=0))
    return FeatureStatistics(torch.cat([sample, extremes]))


def make_transform(
    transformer: Any, columns: NDArray | None, device: torch.device, dtype: torch.dtype
) -> Callable[[Any], Any]:
    """Return the function from instances to an encoder's inputs.

    With ``columns``, the inputs are those features, and stay sparse.
    """
    if columns is not None:
        factors = 1.0 if transformer is None else transformer.factors_[columns]

        def select_columns(instances: Any) -> SparseMatrix:
            rows = sparse.csr_array(instances)[:, columns]
            values = rows.data * np.broadcast_to(factors, len(columns))[rows.indices]
            scaled = sparse.csr_array((values, rows.indices, rows.indptr), rows.shape)
            return SparseMatrix(scaled, device, dtype)

        return select_columns
    if transformer is None:
        return lambda instances: instances.to(dtype)
    transform = transformer.as_function(lambda array: to_tensor(array, device, dtype))
    return lambda instances: transform(instances.to(dtype))


class DenseInputs:
    """Fits an architecture's transformer, and applies it to training instances.

    Attributes
    ----------
    transformer : transformer or None
        The fitted transformer.
    columns : ndarray of int or None
        For instances that stay sparse, the features that are read.
    width : int
        The number of inputs.
    n_active : int
        How many of them a typical instance stores.
    n_values : int
        The most values that an instance has before the encoder.
    """

    columns: NDArray | None = None

    def __init__(
        self,
        architecture: Architecture,
        sample: FeatureStatistics,
        data: DeviceBags,
        dtype: torch.dtype,
        rng: np.random.Generator,
    ) -> None:
        self.transformer = _fit_transformer(architecture, sample, rng)
        self._transform = make_transform(
            self.transformer, None, data.device, data.dtype
        )
        self._dtype = dtype
        self.width = self.n_active = self._transform(sample.table[:1]).shape[1]
        self.n_values = max(self.width, sample.table.shape[1])

    def transform_instances(self, instances: Any) -> Any:
        """Return the table of inputs for a block's instances."""
        table = allocate_table(
            (len(instances), self.width), self._dtype, instances.device
        )
        chunk_size = get_chunk_size(table.device, self.n_values)
        for rows in split_range(slice(0, len(table)), chunk_size):
            table[rows] = self._transform(instances[rows])
        return table

    def gather_rows(self, table: Any, rows: Tensor) -> Any:
        """Return a copy of some rows of a table of inputs."""
        return table.index_select(0, rows)


class SparseInputs(DenseInputs):
    """Inputs that stay sparse. Their batches are assembled on the host."""

    def __init__(
        self,
        architecture: Architecture,
        sample: FeatureStatistics,
        data: DeviceBags,
        dtype: torch.dtype,
        rng: np.random.Generator,
    ) -> None:
        table = sample.table
        self.transformer = _fit_transformer(architecture, sample, rng)
        counts = np.bincount(table.indices, minlength=table.shape[1])
        min_count = min(constants.MIN_OCCURRENCES, counts.max())
        self.columns = np.flatnonzero(counts >= min_count)
        self._transform = make_transform(
            self.transformer, self.columns, data.device, torch.float32
        )
        self.width, self.n_values = len(self.columns), table.nnz // table.shape[0]
        self.n_active = max(self.n_values, 1)

    def transform_instances(self, instances: Any) -> SparseMatrix:
        return self._transform(instances)

    def gather_rows(self, table: SparseMatrix, rows: Tensor) -> SparseMatrix:
        matrix = table.matrix[rows.numpy(force=True)]
        return SparseMatrix(matrix, table.device, table.dtype)


def _fit_transformer(
    architecture: Architecture, sample: FeatureStatistics, rng: np.random.Generator
) -> Any:
    if architecture.make_transformer is None:
        return None
    transformer = architecture.make_transformer(sample.table.shape[1])
    if hasattr(transformer, "random_state"):
        transformer.random_state = int(rng.integers(2**31))
    with limit_blas_threads():
        return transformer.fit_statistics(sample)
