"""Run a fitted network over whole bags, a chunk of instances at a time."""

from collections.abc import Iterator
from functools import reduce
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from skmil._data.ragged import blocks
from skmil._data.tables import describe_bag
from skmil.mipl._engine.device import get_chunk_size, to_tensor, use_matmul_dtype
from skmil.mipl._engine.device_bags import DeviceBags, split_range
from skmil.mipl._engine.inputs import make_transform
from skmil.mipl._engine.network import Network
from skmil.mipl._engine.pooling import POOLINGS, PoolingOutput
from skmil.mipl._engine.segments import Segments, merge_attention
from skmil.mipl._fitted import FittedNetwork


class Predictor:
    """A fitted network on a device. Everything after the pooling is in float64.

    Parameters
    ----------
    fitted : FittedNetwork
        The network.
    device : torch.device
        Where to compute.
    dtype : torch.dtype
        The dtype in which to transform, encode and pool the instances.
    use_draws : bool, default=False
        Whether the outputs are those of each posterior draw in turn, instead of those
        at the posterior mean.
    """

    def __init__(
        self,
        fitted: FittedNetwork,
        device: torch.device,
        dtype: torch.dtype,
        use_draws: bool = False,
    ) -> None:
        if device.type == "cuda" and fitted.encoder["type"] == "cnn":
            dtype = torch.float64  # In float32, cuDNN would keep only 10 bits.
        self._transform = make_transform(
            fitted.transformer, fitted.columns, device, dtype
        )
        pooling = POOLINGS[fitted.pooling](
            fitted.inverse_temperature, fitted.size_limits
        )
        self._network = Network(fitted.encoder, pooling, device, dtype)
        self.pooling = pooling

        stored_heads = fitted.head_draws if use_draws else fitted.head[None]
        heads = to_tensor(stored_heads.transpose(0, 1, 3, 4, 2), device, torch.float64)
        self._head = torch.cat(heads.unbind(), dim=2)
        self._pooling_head = self._head.to(dtype)
        self._center = to_tensor(fitted.center.reshape(1, -1), device, torch.float64)
        one = self._center.new_ones(1)
        offsets = [pooling.compute_scores(self._center, head, one) for head in heads]
        self._offset = torch.cat(offsets)
        scale = np.tile(fitted.output_scale.T, (len(heads), 1))[:, :, None]
        self._output_scale = to_tensor(scale, device, torch.float64)
        width = max(
            fitted.n_inputs, self._network.encoder.n_activations, 2 * scale.size
        )
        self._chunk_size = get_chunk_size(device, width)

    def _iterate_outputs(
        self, data: DeviceBags
    ) -> Iterator[tuple[slice, Iterator[PoolingOutput]]]:
        """Yield ranges of bags: several in one chunk, or one in several chunks."""
        offsets = data.bags.offsets
        for bags in blocks(offsets, self._chunk_size):
            rows = slice(offsets[bags.start], offsets[bags.stop])
            chunks = split_range(rows, self._chunk_size)
            yield bags, (self._forward_chunk(data, bags, chunk) for chunk in chunks)

    def _forward_chunk(
        self, data: DeviceBags, bags: slice, rows: slice
    ) -> PoolingOutput:
        sizes = np.minimum(data.bags.sizes[bags], rows.stop - rows.start)
        segments = Segments.from_sizes(sizes, data.device)
        with use_matmul_dtype(self._pooling_head.dtype, data.device):
            inputs = self._transform(data.read_instances(rows))
            return self._network.forward(inputs, self._pooling_head, segments).pooling

    @torch.inference_mode()
    def iterate_pooled(self, data: DeviceBags) -> Iterator[tuple[slice, Tensor]]:
        """Yield ranges of bags, with their pooled columns."""
        for bags, outputs in self._iterate_outputs(data):
            merged = reduce(merge_attention, (output.attention for output in outputs))
            yield bags, merged.pooled.double()

    def score_pooled(self, pooled: Tensor, sizes: NDArray) -> Tensor:
        """Map pooled columns to scores of shape (n_bags, n_members, n_outputs)."""
        bag_sizes = to_tensor(sizes, pooled.device, torch.float64)
        scores = self.pooling.compute_scores(pooled, self._head, bag_sizes)
        return ((scores - self._offset) * self._output_scale).permute(2, 1, 0)

    def iterate_scores(self, data: DeviceBags) -> Iterator[tuple[slice, NDArray]]:
        """Yield ranges of bags, with scores of shape (n_bags, n_members, n_outputs)."""
        for bags, pooled in self.iterate_pooled(data):
            scores = self.score_pooled(pooled, data.bags.sizes[bags]).numpy(force=True)
            check_overflow(scores, data.bags.ids, bags.start)
            yield bags, scores

    def compute_scores(self, data: DeviceBags) -> NDArray:
        """Return the scores of all bags: (n_bags, n_members, n_outputs)."""
        return np.vstack([scores for _, scores in self.iterate_scores(data)])

    @torch.inference_mode()
    def iterate_contributions(
        self, data: DeviceBags
    ) -> Iterator[tuple[slice, Tensor, Tensor]]:
        """Yield ranges of instances, with their contributions and their attention.

        Both have the shape (n_outputs, n_rows), and are means over the members.
        """
        rows = slice(0)
        for bags, outputs in self._iterate_outputs(data):
            chunks = [(output.attention, output.segments) for output in outputs]
            max_logits = reduce(
                torch.maximum, (chunk.max_logits for chunk, _ in chunks)
            )
            factors = [
                (chunk.max_logits - max_logits).double().exp2() for chunk, _ in chunks
            ]
            # Normalising in float64 makes the weights sum to 1 in that precision.
            total = sum(
                factor * segments.reduce_sum(chunk.weights.double())
                for factor, (chunk, segments) in zip(factors, chunks, strict=True)
            )
            sizes = to_tensor(data.bags.sizes[bags], data.device, torch.float64)
            for factor, (chunk, segments) in zip(factors, chunks, strict=True):
                rows = slice(rows.stop, rows.stop + len(chunk.values))
                terms, attention = self.pooling.compute_contributions(
                    chunk.values - self._center,
                    segments.broadcast_to_instances(factor / total).mul_(chunk.weights),
                    self._head,
                    segments.broadcast_to_instances(sizes),
                )
                yield (
                    rows,
                    (terms * self._output_scale).mean(dim=1),
                    attention.mean(dim=1),
                )


def check_overflow(scores: NDArray, ids: NDArray, first_bag: int = 0) -> None:
    """Raise if any bag has a score that is not finite."""
    if not (is_finite := np.isfinite(scores).all(axis=(1, 2))).all():
        raise ValueError(
            f"The scores of {describe_bag(ids, first_bag + is_finite.argmin())} "
            "overflow: its features are far beyond those seen in fit."
        )


# Making tensors of the weights takes longer than predicting a small bag. The cache is
# outside the networks, so that it is never pickled, and it holds no GPU memory.
_CPU_PREDICTORS: WeakKeyDictionary[FittedNetwork, dict[torch.dtype, Predictor]] = (
    WeakKeyDictionary()
)


def get_predictor(fitted: FittedNetwork, data: DeviceBags) -> Predictor:
    """Return a predictor at the posterior mean, that suits ``data``."""
    is_cached = data.device.type == "cpu"
    predictors = _CPU_PREDICTORS.setdefault(fitted, {}) if is_cached else {}
    if data.dtype not in predictors:
        predictors[data.dtype] = Predictor(fitted, data.device, data.dtype)
    return predictors[data.dtype]
