"""Batches of a block's bags. All training batches of a fit have the same shapes."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from skmil._data.ragged import (
    blocks,
    fair_shares,
    offsets_of,
    owners,
    ranges,
    sample_ranges,
)
from skmil.mipl import _constants as constants
from skmil.mipl._engine.blocks import Block
from skmil.mipl._engine.device import get_chunk_size, to_tensor
from skmil.mipl._engine.likelihoods import LARGE_VALUE
from skmil.mipl._engine.objective import BagTensors
from skmil.mipl._engine.problem import Problem
from skmil.mipl._engine.segments import Segments


class Batch(NamedTuple):
    """Some instances of some bags.

    Attributes
    ----------
    rows : Tensor of shape (n_rows,)
        The row of each instance in the block.
    log_weights : Tensor of shape (n_rows, 1)
        The base-2 log of each instance's importance weight. Padding has a weight of 0.
    segments : Segments
        The partition of the rows into bags.
    bags : BagTensors
        The bags' targets and side information.
    """

    rows: Tensor
    log_weights: Tensor
    segments: Segments
    bags: BagTensors


class BatchPlanner:
    """Plans many batches at a time on the host, and uploads them together.

    Parameters
    ----------
    problem : Problem
        The training set.
    quotas : ndarray of shape (n_training_bags,)
        The number of rows that each training bag has in a block.
    dropout : float
        The fraction of a bag's rows that a step omits.

    Attributes
    ----------
    n_bags, n_rows : int
        The numbers of bags and of rows in every training batch.
    """

    def __init__(self, problem: Problem, quotas: NDArray, dropout: float) -> None:
        self._problem, settings = problem, problem.settings
        self.n_bags = min(settings.batch_size, len(quotas))
        self._dropout = dropout
        counts = _apply_dropout(quotas, dropout)
        # A batch that is over a standard deviation above the mean subsamples its bags.
        variance = counts.var() * self.n_bags * (1 - self.n_bags / len(counts))
        n_rows = round(self.n_bags * counts.mean() + np.sqrt(variance))
        self.n_rows = max(min(n_rows, settings.max_batch_instances), self.n_bags)

    def plan_training_batches(
        self, block: Block, bag_indices: NDArray, n_steps: int
    ) -> list[Batch]:
        """Return ``n_steps`` random batches of these bags, which ``block`` holds."""
        rng, device = self._problem.rng, self._problem.device
        n_epochs = -(-n_steps * self.n_bags // len(bag_indices))
        shuffled = np.concatenate(
            [rng.permutation(bag_indices) for _ in range(n_epochs)]
        )
        bags = shuffled[: n_steps * self.n_bags].reshape(n_steps, -1)
        block_bags = block.bag_indices.searchsorted(bags)
        starts, sizes = offsets_of(block.sizes)[block_bags], block.sizes[block_bags]
        counts = np.array(
            [fair_shares(c, self.n_rows) for c in _apply_dropout(sizes, self._dropout)]
        )
        drawn = sample_ranges(starts.ravel(), sizes.ravel(), counts.ravel(), rng)

        # Padding repeats a batch's last row, in its last bag, with a weight of 0.
        n_drawn = counts.sum(axis=1)
        columns = np.arange(self.n_rows)
        is_padding = columns >= n_drawn[:, None]
        source = offsets_of(n_drawn)[:-1, None] + np.minimum(
            columns, n_drawn[:, None] - 1
        )
        rows = drawn[source]
        log_weights = np.where(is_padding, -LARGE_VALUE, block.log_weights[rows])
        segment_ids = owners(counts.ravel())[source] % self.n_bags
        arrays = (
            rows,
            log_weights[..., None],
            segment_ids,
            counts.cumsum(axis=1) - counts,
        )
        row_indices = torch.arange(self.n_rows, device=device)
        return [
            Batch(rows, log_weights, Segments(ids, row_indices, (starts,)), bags)
            for rows, log_weights, ids, starts, bags in zip(
                *(to_tensor(array, device) for array in arrays),
                self._problem.gather_bag_tensors(bags),
                strict=True,
            )
        ]


def plan_validation_batches(
    problem: Problem, block: Block, bag_indices: NDArray
) -> list[Batch]:
    """Return batches that cover all rows of these bags, which ``block`` holds."""
    device = problem.device
    block_bags = block.bag_indices.searchsorted(bag_indices)
    starts, sizes = offsets_of(block.sizes)[block_bags], block.sizes[block_bags]
    batches = []
    n_rows = get_chunk_size(device, 256)
    for bags in blocks(offsets_of(sizes), n_rows):
        rows = ranges(starts[bags], sizes[bags])
        batches.append(
            Batch(
                to_tensor(rows, device),
                to_tensor(block.log_weights[rows, None], device),
                Segments.from_sizes(sizes[bags], device),
                *problem.gather_bag_tensors(bag_indices[None, bags]),
            )
        )
    return batches


def _apply_dropout(sizes: NDArray, dropout: float) -> NDArray:
    """Return how many instances a step keeps. A small bag keeps all."""
    droppable = np.maximum(sizes - constants.MIN_KEPT_INSTANCES, 0)
    return sizes - (dropout * droppable).astype(np.int64)
