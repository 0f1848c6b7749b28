"""The one definition of the network, for training, validation and prediction."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from skmil.mipl._engine.encoders import ConvNet, Encoder, Perceptrons
from skmil.mipl._engine.pooling import Pooling, PoolingOutput
from skmil.mipl._engine.segments import Segments
from skmil.mipl._engine.user_module import UserModule

_ENCODERS = {
    "identity": Encoder,
    "mlp": Perceptrons,
    "cnn": ConvNet,
    "module": UserModule,
}


class NetworkOutput(NamedTuple):
    """The result of :meth:`Network.forward`, with its intermediate values."""

    pooling: PoolingOutput
    embeddings: Any
    inputs: Any


class Network:
    """The members of one architecture: an encoder, then a pooling.

    Parameters
    ----------
    encoder_state : dict
        The stored form of the encoder.
    pooling : Pooling
        The pooling. Its module documents the shapes of the tensors.
    device : torch.device
        Where to compute.
    dtype : torch.dtype
        The dtype of the encoder's weights.
    """

    def __init__(
        self,
        encoder_state: dict[str, Any],
        pooling: Pooling,
        device: torch.device,
        dtype: torch.dtype,
    ) -> None:
        self.pooling = pooling
        self.encoder = _ENCODERS[encoder_state["type"]](
            encoder_state, pooling.prefers_instances_last, device, dtype
        )

    def forward(
        self,
        inputs: Any,
        head: Tensor,
        segments: Segments,
        log_weights: Tensor | None = None,
    ) -> NetworkOutput:
        """Encode inputs of shape (n_rows, n_inputs), and pool each segment."""
        embeddings = self.encoder.forward(inputs)
        pooling = self.pooling.forward(embeddings.detach(), head, segments, log_weights)
        return NetworkOutput(pooling, embeddings, inputs)

    def compute_scores(self, output: NetworkOutput, sizes: Tensor) -> Tensor:
        """Return the scores of bags that have these ``sizes``."""
        attention, _, head, _ = output.pooling
        return self.pooling.compute_scores(attention.pooled, head, sizes)

    def backward(
        self, grad_scores: Tensor, output: NetworkOutput, sizes: Tensor
    ) -> Tensor:
        """Write the encoder's gradients, and return that of the head."""
        grad_head, grad_embeddings = self.pooling.backward(
            grad_scores, output.pooling, sizes, bool(self.encoder.get_parameters())
        )
        if grad_embeddings is not None:
            self.encoder.backward(grad_embeddings, output.embeddings, output.inputs)
        return grad_head
