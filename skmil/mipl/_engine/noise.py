"""Gaussian noise for training."""

import numpy as np
import torch
from torch import Tensor

_MIN_SLICES = 1 << 17


class NoisePool:
    """Standard normal tensors, as random slices of one table on the device.

    On a CPU, drawing new noise would take as long as the rest of a step.
    """

    def __init__(self, device: torch.device, rng: np.random.Generator) -> None:
        self._rng, self._device = rng, device
        self._generator = torch.Generator(device).manual_seed(int(rng.integers(2**63)))
        self._tables: dict[torch.dtype, Tensor] = {}

    def draw_like(self, tensor: Tensor) -> Tensor:
        """Return read-only noise with the shape and dtype of ``tensor``."""
        size, table = tensor.numel(), self._tables.get(tensor.dtype)
        if table is None or len(table) < size + _MIN_SLICES:
            table = self._tables[tensor.dtype] = torch.randn(
                size + 2 * _MIN_SLICES,
                generator=self._generator,
                dtype=torch.float32,
                device=self._device,
            ).to(tensor.dtype)
        start = self._rng.integers(len(table) - size)
        return table[start : start + size].view(tensor.shape)
