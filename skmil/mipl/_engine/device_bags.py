"""Read the instances of bags as tensors on a device."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from skmil._data import budgets
from skmil._data.bags import Bags
from skmil._data.ragged import ranges
from skmil.mipl._engine.device import (
    allocate_table,
    get_chunk_size,
    get_working_dtype,
    retain_freed_memory,
    to_tensor,
)


class DeviceBags:
    """Bags whose instances are resident on a device, or are uploaded at each read.

    Parameters
    ----------
    bags : Bags
        The bags.
    device : torch.device
        The device of the tensors.
    is_sparse : bool
        Whether to read SciPy matrices instead, which stay on the host.
    max_bytes : int, default=0
        The instances are uploaded once if they take at most this much memory.

    Attributes
    ----------
    dtype : torch.dtype
        The dtype in which to compute on the instances.
    n_resident_bytes : int
        The memory that they take on the device.
    """

    def __init__(
        self, bags: Bags, device: torch.device, is_sparse: bool, max_bytes: int = 0
    ) -> None:
        retain_freed_memory()
        self.bags, self.device, self.is_sparse = bags, device, is_sparse
        self.dtype = get_working_dtype(bags.dtype)
        self.n_resident_bytes = 0
        self._table: Tensor | None = None
        self._table_rows: NDArray | None = None
        if not max_bytes or is_sparse:
            return
        is_compact = bags.dtype in (np.uint8, np.float16)
        dtype = getattr(torch, bags.dtype.name) if is_compact else self.dtype
        if bags.n_instances * bags.shape[1] * dtype.itemsize <= max_bytes:
            self._table = self._upload_instances(slice(0, bags.n_instances), dtype)
            self.n_resident_bytes = self._table.nbytes

    def select_bags(self, bag_indices: NDArray) -> "DeviceBags":
        """Return a view of some bags, given in ascending order."""
        if len(bag_indices) == len(self.bags):
            return self
        subset = copy.copy(self)
        subset.bags = self.bags[bag_indices]
        if self._table is not None:
            rows = ranges(self.bags.offsets[bag_indices], subset.bags.sizes)
            subset._table_rows = (
                rows if self._table_rows is None else self._table_rows[rows]
            )
        return subset

    def read_instances(self, indices: slice | NDArray) -> Any:
        """Return some instances in ``dtype``. The result must not be written to."""
        if self.is_sparse:
            return self.bags.instances(indices)
        if self._table is None:
            return self._upload_instances(indices, self.dtype)
        rows = indices if self._table_rows is None else self._table_rows[indices]
        if isinstance(rows, slice):
            return self._table[rows].to(self.dtype)
        return self._table.index_select(0, to_tensor(rows, self.device)).to(self.dtype)

    def iterate_chunks(self, width: int = 0) -> Iterator[tuple[slice, Any]]:
        """Yield all instances, in chunks that suit computations ``width`` wide."""
        chunk_size = get_chunk_size(self.device, max(width, self.bags.shape[1]))
        for rows in split_range(slice(0, self.bags.n_instances), chunk_size):
            yield rows, self.read_instances(rows)

    def _upload_instances(self, indices: slice | NDArray, dtype: torch.dtype) -> Tensor:
        """Read from the host in chunks of a size that ``working_memory`` allows."""
        if isinstance(indices, slice):
            n_rows = indices.stop - indices.start
        else:
            n_rows = len(indices)
        n_features = self.bags.shape[1]
        if n_rows <= (read_size := budgets.chunk_rows(n_features)):
            return to_tensor(self.bags.instances(indices), self.device, dtype)
        table = allocate_table((n_rows, n_features), dtype, self.device)
        for rows in split_range(slice(0, n_rows), read_size):
            if isinstance(indices, slice):
                source: Any = slice(
                    indices.start + rows.start, indices.start + rows.stop
                )
            else:
                source = indices[rows]
            table[rows] = to_tensor(self.bags.instances(source), self.device)
        return table


def split_range(rows: slice, chunk_size: int) -> Iterator[slice]:
    """Yield consecutive slices of at most ``chunk_size`` that cover ``rows``."""
    for start in range(rows.start, rows.stop, chunk_size):
        yield slice(start, min(start + chunk_size, rows.stop))
