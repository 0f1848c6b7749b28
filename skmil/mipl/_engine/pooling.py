"""The poolings, which map the instances' embeddings to the scores of their bags.

Shapes:

- embeddings: (n_members, n_hidden, n_rows), or (n_hidden, n_rows) if they are shared;
- head: (n_members, 2, n_outputs, n_hidden), the weights of the values and the logits;
- pooled: (n_bags, n_members * n_columns);
- scores: (n_outputs, n_members, n_bags).
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from skmil.mipl._engine.segments import (
    Attention,
    Segments,
    compute_attention,
    compute_logit_gradients,
    compute_value_gradients,
)


class PoolingOutput(NamedTuple):
    """The result of :meth:`Pooling.forward`, with the arguments that it was given."""

    attention: Attention
    embeddings: Any
    head: Tensor
    segments: Segments


class Pooling:
    """Base class of the poolings that average one value for each member and output.

    Parameters
    ----------
    inverse_temperature : float
        The factor on the attention logits.
    size_limits : tuple of float
        The range to which a sum clips the size of a bag.
    """

    #: Whether the weights depend on the instances.
    has_attention = False
    #: Whether the attention logits have their own effects, gamma.
    has_gamma = False
    #: Whether embeddings are read fastest with the instances last in memory.
    prefers_instances_last = True
    #: The axis of the head that has an entry for each of a member's pooled columns.
    pooled_axis = 2

    def __init__(
        self, inverse_temperature: float, size_limits: tuple[float, float]
    ) -> None:
        self.inverse_temperature, self.size_limits = inverse_temperature, size_limits

    def forward(
        self,
        embeddings: Any,
        head: Tensor,
        segments: Segments,
        log_weights: Tensor | None = None,
    ) -> PoolingOutput:
        """Pool each bag. ``log_weights`` holds the base-2 log of importance weights."""
        values, logits = self._compute_values_and_logits(embeddings, head)
        if log_weights is not None:
            logits += log_weights
        attention = compute_attention(values, logits, segments)
        return PoolingOutput(attention, embeddings, head, segments)

    def _compute_values_and_logits(
        self, embeddings: Any, head: Tensor
    ) -> tuple[Tensor, Tensor]:
        raise NotImplementedError

    def compute_scores(self, pooled: Tensor, head: Tensor, sizes: Tensor) -> Tensor:
        """Map ``pooled`` linearly to the scores of bags that have these ``sizes``."""
        return pooled.view(pooled.shape[0], head.shape[0], -1).permute(2, 1, 0)

    def backward(
        self,
        grad_scores: Tensor,
        output: PoolingOutput,
        sizes: Tensor,
        is_trained: bool,
    ) -> tuple[Tensor, Tensor | None]:
        """Return the gradients with respect to the head and to the embeddings.

        The latter may be None unless the encoder ``is_trained``.
        """
        raise NotImplementedError

    def compute_center(self, pooled: Tensor) -> Tensor:
        """Return the value of each pooled column at which an instance contributes 0."""
        return pooled.mean(dim=0)

    def compute_contributions(
        self, centered_values: Tensor, weights: Tensor, head: Tensor, sizes: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return each instance's term in the scores, and its attention to each output.

        ``weights`` sum to 1 in each bag, and ``sizes`` has an entry for each instance.
        Both results have the shape (n_outputs, n_members, n_rows).
        """
        weights = weights.expand_as(centered_values)
        terms = self.compute_scores(centered_values * weights, head, sizes)
        return terms, self._compute_output_attention(weights, head, sizes)

    def _compute_output_attention(
        self, weights: Tensor, head: Tensor, sizes: Tensor
    ) -> Tensor:
        return weights.unflatten(1, (head.shape[0], -1)).permute(2, 1, 0)


class ClassAttention(Pooling):
    """Each output has its own attention. This is the pooling of the paper."""

    has_attention = has_gamma = True

    def _compute_values_and_logits(
        self, embeddings: Any, head: Tensor
    ) -> tuple[Tensor, Tensor]:
        values, logits = _apply_head(head, embeddings)
        return values, logits

    def backward(
        self,
        grad_scores: Tensor,
        output: PoolingOutput,
        sizes: Tensor,
        is_trained: bool,
    ) -> tuple[Tensor, Tensor | None]:
        attention, embeddings, head, segments = output
        grad_pooled = grad_scores.permute(2, 1, 0).flatten(1)
        grad_values = compute_value_gradients(grad_pooled, attention, segments)
        grad_logits = compute_logit_gradients(grad_values, attention, segments)
        return _compute_head_gradients(
            [grad_values, grad_logits], head, embeddings, is_trained
        )


class MeanPooling(Pooling):
    """All instances have the same weight."""

    def _compute_values_and_logits(
        self, embeddings: Any, head: Tensor
    ) -> tuple[Tensor, Tensor]:
        (values,) = _apply_head(head[:, :1], embeddings)
        return values, values.new_zeros(values.shape[0], 1)

    def backward(
        self,
        grad_scores: Tensor,
        output: PoolingOutput,
        sizes: Tensor,
        is_trained: bool,
    ) -> tuple[Tensor, Tensor | None]:
        attention, embeddings, head, segments = output
        grad_pooled = grad_scores.permute(2, 1, 0).flatten(1)
        grad_values = compute_value_gradients(grad_pooled, attention, segments)
        grad_beta, grad_embeddings = _compute_head_gradients(
            [grad_values], head[:, :1], embeddings, is_trained
        )
        return _append_zero_gamma(grad_beta), grad_embeddings


class SumPooling(MeanPooling):
    """The mean, times the size of the bag."""

    def compute_scores(self, pooled: Tensor, head: Tensor, sizes: Tensor) -> Tensor:
        means = super().compute_scores(pooled, head, sizes)
        return means * sizes.clamp(*self.size_limits)

    def backward(
        self,
        grad_scores: Tensor,
        output: PoolingOutput,
        sizes: Tensor,
        is_trained: bool,
    ) -> tuple[Tensor, Tensor | None]:
        grad_means = grad_scores * sizes.clamp(*self.size_limits)
        return super().backward(grad_means, output, sizes, is_trained)

    def compute_center(self, pooled: Tensor) -> Tensor:
        return pooled.new_zeros(pooled.shape[1])  # Any other would depend on the size.


class UnitAttention(Pooling):
    """Each hidden unit attends by its own activation, and beta weights the units."""

    has_attention = True
    prefers_instances_last = False
    pooled_axis = 3

    def _compute_values_and_logits(
        self, embeddings: Any, head: Tensor
    ) -> tuple[Tensor, Tensor]:
        values = embeddings.flatten(0, 1).T.to(head.dtype).contiguous()
        return values, values * self.inverse_temperature

    def compute_scores(self, pooled: Tensor, head: Tensor, sizes: Tensor) -> Tensor:
        units = pooled.view(pooled.shape[0], head.shape[0], -1).permute(1, 2, 0)
        return torch.bmm(head[:, 0], units).transpose(0, 1)

    def backward(
        self,
        grad_scores: Tensor,
        output: PoolingOutput,
        sizes: Tensor,
        is_trained: bool,
    ) -> tuple[Tensor, Tensor | None]:
        attention, embeddings, head, segments = output
        grad_scores = grad_scores.transpose(0, 1)
        units = attention.pooled.unflatten(1, (head.shape[0], -1)).transpose(0, 1)
        grad_beta = torch.bmm(grad_scores, units).unsqueeze(1)
        grad_pooled = torch.bmm(grad_scores.mT, head[:, 0]).transpose(0, 1).flatten(1)
        grad_values = compute_value_gradients(grad_pooled, attention, segments)
        grad_logits = compute_logit_gradients(grad_values, attention, segments)
        grad_values.add_(grad_logits, alpha=self.inverse_temperature)
        grad_embeddings = grad_values.to(embeddings.dtype).T.view(embeddings.shape)
        return _append_zero_gamma(grad_beta), grad_embeddings

    def _compute_output_attention(
        self, weights: Tensor, head: Tensor, sizes: Tensor
    ) -> Tensor:
        unit_importances = head.abs() / head.abs().sum(dim=3, keepdim=True)
        return self.compute_scores(weights, unit_importances, sizes)


POOLINGS: dict[str, type[Pooling]] = {
    "class": ClassAttention,
    "unit": UnitAttention,
    "mean": MeanPooling,
    "sum": SumPooling,
}


def _get_head_matrix(head: Tensor, embeddings: Any) -> Tensor:
    """Return ``head`` as one matrix for each member, or one for shared embeddings."""
    return head.flatten(embeddings.ndim - 2, 2).to(embeddings.dtype)


def _apply_head(head: Tensor, embeddings: Any) -> tuple[Tensor, ...]:
    """Return (n_rows, n_members * n_outputs) for each entry of ``head``'s axis 1."""
    outputs = _get_head_matrix(head, embeddings) @ embeddings
    outputs = outputs.view(*head.shape[:3], -1).permute(1, 3, 0, 2)
    return outputs.to(head.dtype).contiguous().flatten(2).unbind()


def _compute_head_gradients(
    grad_outputs: list[Tensor], head: Tensor, embeddings: Any, is_trained: bool
) -> tuple[Tensor, Tensor | None]:
    """Return the gradients of :func:`_apply_head`'s two arguments."""
    matrix = _get_head_matrix(head, embeddings)
    shape = head.shape[0], head.shape[2], -1
    stacked = torch.stack([grad.T.contiguous().view(shape) for grad in grad_outputs], 1)
    stacked = stacked.view(*matrix.shape[:-1], -1).to(matrix.dtype)
    grad_head = (stacked @ embeddings.mT).view(head.shape).to(head.dtype)
    return grad_head, matrix.mT @ stacked if is_trained else None


def _append_zero_gamma(grad_beta: Tensor) -> Tensor:
    return torch.cat([grad_beta, torch.zeros_like(grad_beta)], dim=1)
