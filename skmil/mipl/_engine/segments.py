"""Reductions and softmax attention over the bags in a table, without a loop."""

import math
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from skmil._data.ragged import offsets_of, owners
from skmil.mipl._engine.device import to_tensor


class Segments(NamedTuple):
    """The partition of a table's rows into consecutive bags.

    Attributes
    ----------
    ids : Tensor of shape (n_rows,)
        The bag of each row.
    row_indices : Tensor of shape (n_rows,)
        The integers from 0 up.
    starts : tuple of Tensor
        For each level of a hierarchical sum, the first row of each partial sum.
    """

    ids: Tensor
    row_indices: Tensor
    starts: tuple[Tensor, ...]

    @classmethod
    def from_sizes(cls, sizes: NDArray, device: torch.device) -> "Segments":
        """Partition rows into bags of the given sizes."""
        ids, starts = owners(sizes), offsets_of(sizes)[:-1]
        levels = [starts]
        # One thread computes each partial sum, so few long bags get a second level.
        if sizes.max() > 8 * (stride := math.isqrt(len(ids))):
            inner_starts = np.union1d(starts, np.arange(0, len(ids), stride))
            levels = [inner_starts, inner_starts.searchsorted(starts)]
        return cls(
            to_tensor(ids, device),
            torch.arange(len(ids), device=device),
            tuple(to_tensor(level, device) for level in levels),
        )

    def reduce_sum(self, rows: Tensor) -> Tensor:
        """Return the sum of each bag's rows."""
        # Unlike index_add, this adds in a fixed order on a GPU, so a seed repeats.
        for starts in self.starts:
            indices = self.row_indices[: rows.shape[0]]
            rows = functional.embedding_bag(indices, rows, starts, mode="sum")
        return rows

    def reduce_max(self, rows: Tensor) -> Tensor:
        """Return the maximum of each column in each bag."""
        maxima = rows.new_full((self.starts[-1].shape[0], rows.shape[1]), -torch.inf)
        index = self.ids.unsqueeze(1).expand_as(rows)
        return maxima.scatter_reduce_(0, index, rows, "amax")

    def broadcast_to_instances(self, bag_rows: Tensor) -> Tensor:
        """Repeat each bag's row for all of its instances."""
        return bag_rows.index_select(0, self.ids)


class Attention(NamedTuple):
    """The result of :func:`compute_attention`.

    Attributes
    ----------
    pooled : Tensor of shape (n_bags, n_columns)
        The weighted means.
    max_logits, weight_sums : Tensor of shape (n_bags, n_columns) or (n_bags, 1)
        Each bag's largest logit, and the sum of its ``weights``.
    values : Tensor of shape (n_rows, n_columns)
        The values that were pooled.
    weights : Tensor of shape (n_rows, n_columns) or (n_rows, 1)
        The unnormalised weights. The largest in each bag is 1.
    """

    pooled: Tensor
    max_logits: Tensor
    weight_sums: Tensor
    values: Tensor
    weights: Tensor


def compute_attention(values: Tensor, logits: Tensor, segments: Segments) -> Attention:
    """Average ``values`` in each bag, with weights proportional to 2 ** ``logits``.

    Each column is pooled by itself, and ``logits`` is overwritten.
    """
    max_logits = segments.reduce_max(logits)
    # exp2 is up to several times faster than exp on a CPU.
    weights = logits.sub_(segments.broadcast_to_instances(max_logits)).exp2_()
    weight_sums = segments.reduce_sum(weights)
    pooled = segments.reduce_sum(weights * values).div_(weight_sums)
    return Attention(pooled, max_logits, weight_sums, values, weights)


def compute_value_gradients(
    grad_pooled: Tensor, attention: Attention, segments: Segments
) -> Tensor:
    """Return the gradient with respect to the values."""
    grad_values = segments.broadcast_to_instances(grad_pooled / attention.weight_sums)
    return grad_values.mul_(attention.weights)


def compute_logit_gradients(
    grad_values: Tensor, attention: Attention, segments: Segments
) -> Tensor:
    """Return the gradient with respect to the logits, given that of the values."""
    pooled = segments.broadcast_to_instances(attention.pooled)
    return pooled.sub_(attention.values).mul_(grad_values).mul_(-math.log(2))


def merge_attention(first: Attention, second: Attention) -> Attention:
    """Return the attention over two chunks of one bag, with each chunk as a row."""
    values = torch.cat([first.pooled, second.pooled])
    logits = [part.max_logits + part.weight_sums.log2() for part in (first, second)]
    segments = Segments.from_sizes(np.array([2]), values.device)
    return compute_attention(values, torch.cat(logits), segments)
