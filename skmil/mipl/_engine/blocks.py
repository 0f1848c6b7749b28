"""Blocks: subsamples of the training set that stay on the device for many steps."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skmil._data.ragged import fair_shares, owners, ranges, sample_ranges
from skmil.mipl import _constants as constants
from skmil.mipl._engine.device_bags import DeviceBags
from skmil.mipl._engine.likelihoods import LARGE_VALUE
from skmil.mipl._settings import Settings


@dataclass(eq=False)
class Block:
    """Some bags, each as at most its quota of instances.

    Attributes
    ----------
    bag_indices : ndarray of shape (n_bags,)
        The index of each bag in the training set.
    sizes : ndarray of shape (n_bags,)
        The number of rows that each bag has in ``instances``.
    instances : Tensor or CSR matrix of shape (n_rows, n_features)
        The instances, bag after bag.
    log_weights : ndarray of shape (n_rows,)
        The base-2 log of each row's importance weight.
    tables : dict
        The transformed instances that are cached, by kind.
    """

    bag_indices: NDArray
    sizes: NDArray
    instances: Any
    log_weights: NDArray
    tables: dict[str, Any] = field(default_factory=dict)


class BlockSampler:
    """Draws the blocks of one fit.

    A bag that exceeds its quota of a step is large. It is subsampled in two strata: its
    oversampled instances, and a uniform sample that represents all the others.

    Attributes
    ----------
    quotas : ndarray of shape (n_bags,)
        The number of rows that each bag has in a block.
    large_bags : ndarray of int
        The indices of the large bags.
    oversampled : ndarray of int
        The sorted indices of their oversampled instances. Initially there are none.
    complete_block : Block or None
        The block that holds every instance, if one can. Then it is the only block.
    """

    def __init__(
        self, data: DeviceBags, settings: Settings, rng: np.random.Generator
    ) -> None:
        self._data, self._rng, bags = data, rng, data.bags
        n_batches = max(len(bags) / settings.batch_size, 1)
        self.quotas = fair_shares(
            bags.sizes, int(settings.max_batch_instances * n_batches)
        )
        self.large_bags = np.flatnonzero(self.quotas < bags.sizes)
        self.oversampled = np.empty(0, dtype=np.int64)
        self._batch_size = settings.batch_size
        self._capacity = settings.block_size
        self.complete_block = None
        # A block that is never redrawn is worth more memory.
        if not len(self.large_bags) and bags.n_instances <= 2 * self._capacity:
            instances = data.read_instances(slice(0, bags.n_instances))
            log_weights = np.zeros(bags.n_instances, dtype=np.float32)
            self.complete_block = Block(
                np.arange(len(bags)), bags.sizes, instances, log_weights
            )

    def truncate_to_capacity(self, bag_indices: NDArray) -> NDArray:
        """Return as many leading bags as fill a block, and at least a batch."""
        capacity = self._capacity if self.complete_block is None else np.inf
        n_bags = self.quotas[bag_indices].cumsum().searchsorted(capacity, "right")
        return bag_indices[: max(n_bags, self._batch_size)]

    def iterate_bag_sets(self, bag_indices: NDArray) -> Iterator[NDArray]:
        """Yield the bags of each block, using all before repeating any."""
        pending, max_bags = bag_indices[:0], constants.BLOCK_STEPS * self._batch_size
        while True:
            if len(pending) < max_bags:
                others = np.setdiff1d(bag_indices, pending, assume_unique=True)
                pending = np.r_[pending, self._rng.permutation(others)]
            selected = self.truncate_to_capacity(pending[:max_bags])
            pending = pending[len(selected) :]
            yield np.sort(selected)

    def draw_validation_block(self, bag_indices: NDArray) -> Block:
        """Return a block with as many rows of these bags as it can hold."""
        quotas = fair_shares(self._data.bags.sizes[bag_indices], self._capacity)
        return self.draw_block(
            bag_indices, np.maximum(quotas, self.quotas[bag_indices]), 1.0
        )

    def draw_block(
        self, bag_indices: NDArray, quotas: NDArray, weight_exponent: float
    ) -> Block:
        """Return a block with ``quotas`` rows of these bags, given in ascending order.

        At a ``weight_exponent`` of 1, the strata have their weights in the whole bag.
        At 0 their weights are equal, so that rare witnesses have a large gradient.
        """
        if self.complete_block is not None:
            return self.complete_block
        bags = self._data.bags
        starts, sizes = bags.offsets[bag_indices], bags.sizes[bag_indices]
        first = self.oversampled.searchsorted(starts)
        stratum_sizes = self.oversampled.searchsorted(starts + sizes) - first
        n_uniform = quotas - stratum_sizes
        uniform = sample_ranges(starts, sizes, n_uniform, self._rng)

        # An oversampled instance that the uniform sample repeats counts only once.
        oversampled = self.oversampled[ranges(first, stratum_sizes)]
        is_new = ~np.isin(uniform, oversampled, assume_unique=True, kind="sort")
        segment_ids = owners(n_uniform)
        mass = (sizes - stratum_sizes) ** weight_exponent
        mass = mass * stratum_sizes.clip(min=1) ** (1 - weight_exponent)
        weights = mass / np.bincount(segment_ids, is_new).clip(min=1)
        indices = np.r_[uniform, oversampled]
        log_weights = np.zeros(len(indices), dtype=np.float32)
        log_weights[: len(uniform)] = np.where(
            is_new, np.log2(weights)[segment_ids], -LARGE_VALUE
        )
        order = indices.argsort(kind="stable")
        instances = self._data.read_instances(indices[order])
        return Block(bag_indices, quotas, instances, log_weights[order])
