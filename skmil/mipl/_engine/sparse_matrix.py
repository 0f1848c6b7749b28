"""A sparse matrix that multiplies tensors, on any device."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from skmil.mipl._engine.device import to_tensor


@dataclass
class SparseMatrix:
    """A SciPy matrix on the host, with the members of a tensor that the layers use."""

    matrix: Any
    device: torch.device
    dtype: torch.dtype
    ndim = 2

    @property
    def mT(self) -> "SparseMatrix":
        """The transpose."""
        return replace(self, matrix=self.matrix.T)

    @property
    def nbytes(self) -> int:
        """The memory of the values and their indices."""
        return self.matrix.data.nbytes + self.matrix.indices.nbytes

    def detach(self) -> "SparseMatrix":
        """Return the matrix, which autograd never tracks."""
        return self

    def __matmul__(self, dense: Tensor) -> Tensor:
        matrix = self.matrix.tocsr()
        # Unlike torch's sparse product, this adds in a fixed order on a GPU.
        return functional.embedding_bag(
            to_tensor(matrix.indices, self.device, torch.int64),
            dense.contiguous(),
            to_tensor(matrix.indptr[:-1], self.device, torch.int64),
            mode="sum",
            per_sample_weights=to_tensor(matrix.data, self.device, self.dtype),
        )

    def __rmatmul__(self, dense: Tensor) -> Tensor:
        return (self.mT @ dense.mT).mT.contiguous()
