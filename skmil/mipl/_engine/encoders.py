"""The trained maps from an instance to its embedding."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from skmil.mipl import _constants as constants
from skmil.mipl._architectures import CNN_CHANNELS, CNN_MAX_GRID_SIZE
from skmil.mipl._engine.device import to_tensor
from skmil.mipl._engine.optimizer import get_gradient


class Encoder:
    """The identity, and the interface of all encoders.

    Parameters
    ----------
    state : dict
        The stored form: ``type``, ``n_outputs``, the ``weights`` as NumPy arrays, and
        whatever else the type needs.
    instances_last : bool
        Whether the instances should be the last axis of the embeddings in memory.
    device : torch.device
        Where to compute.
    dtype : torch.dtype
        The dtype of the weights.
    """

    #: Whether a training step through this encoder can be replayed as a CUDA graph.
    is_capturable = True

    def __init__(
        self,
        state: dict[str, Any],
        instances_last: bool,
        device: torch.device,
        dtype: torch.dtype,
    ) -> None:
        self.state, self.n_outputs = state, state["n_outputs"]
        self.instances_last = instances_last
        self.weights = {
            name: to_tensor(array, device, dtype)
            for name, array in state["weights"].items()
        }

    @property
    def n_activations(self) -> int:
        """The approximate number of intermediate values for each instance."""
        return 0

    def forward(self, inputs: Any) -> Any:
        """Map (n_rows, n_inputs) to ([n_members,] n_outputs, n_rows)."""
        return inputs.mT

    def backward(self, grad_embeddings: Tensor, embeddings: Any, inputs: Any) -> None:
        """Write the gradient of each parameter to its ``grad``, which must be 0."""
        if not embeddings.requires_grad:  # A module need not use its parameters.
            return
        # On a CUDA device, autograd's worker thread would start without a context.
        with torch.autograd.set_multithreading_enabled(False):
            embeddings.backward(grad_embeddings)

    def augment_inputs(self, inputs: Any, rng: np.random.Generator) -> Any:
        """Return a random variant of a training batch."""
        return inputs

    @contextmanager
    def enable_training(
        self, device: torch.device, rng: np.random.Generator
    ) -> Iterator[None]:
        """Return a context in which :meth:`backward` can follow :meth:`forward`."""
        yield

    def get_parameters(self) -> list[Tensor]:
        """Return the tensors to train."""
        return list(self.weights.values())

    def get_buffers(self) -> list[Tensor]:
        """Return the other tensors that training changes."""
        return []

    def export_state(self) -> dict[str, Any]:
        """Return a copy of the current state."""
        weights = {k: w.numpy(force=True).copy() for k, w in self.weights.items()}
        return self.state | {"weights": weights}


class Perceptrons(Encoder):
    """One hidden layer for each member, all computed as one product."""

    @property
    def n_activations(self) -> int:
        return len(self.weights["bias"])

    def forward(self, inputs: Any) -> Tensor:
        matrix, bias = (self.weights[n].to(inputs.dtype) for n in ("matrix", "bias"))
        if self.instances_last:
            hidden = (matrix @ inputs.mT).add_(bias).relu_()
        else:
            hidden = (inputs @ matrix.mT).add_(bias.mT).relu_().mT
        return hidden.unflatten(0, (-1, self.n_outputs))

    def backward(self, grad_embeddings: Tensor, embeddings: Any, inputs: Any) -> None:
        grad_hidden = torch.ops.aten.threshold_backward.grad_input(
            grad_embeddings, embeddings, 0, grad_input=grad_embeddings
        ).flatten(0, 1)
        get_gradient(self.weights["matrix"]).copy_(grad_hidden @ inputs)
        get_gradient(self.weights["bias"]).copy_(grad_hidden.sum(dim=1, keepdim=True))


class ConvNet(Perceptrons):
    """Two strided convolutions that the members share, then a hidden layer for each."""

    backward = Encoder.backward

    @property
    def n_activations(self) -> int:
        return math.prod(self.state["shape"][1:]) * len(self.weights["first"]) // 2

    def forward(self, inputs: Tensor) -> Tensor:
        shape, grid = self.state["shape"], self.state["grid"]
        images = inputs.view(-1, *shape).to(memory_format=torch.channels_last)
        for layer in "first", "second":
            kernel = self.weights[layer].to(images.dtype)
            images = functional.conv2d(images, kernel, None, 2, 2).relu_()
        if images.shape[2:] != grid:
            images = _average_to_grid(images, grid)
        features = images.permute(0, 2, 3, 1).flatten(1)
        return super().forward(functional.layer_norm(features, features.shape[1:]))

    def augment_inputs(self, inputs: Tensor, rng: np.random.Generator) -> Tensor:
        """Shift the images by up to a fourteenth of their sides."""
        shape = self.state["shape"]
        shifts = [int(rng.integers(-(s // 14), s // 14 + 1)) for s in shape[1:]]
        return inputs.view(-1, *shape).roll(shifts, dims=(2, 3)).flatten(1)

    @contextmanager
    def enable_training(
        self, device: torch.device, rng: np.random.Generator
    ) -> Iterator[None]:
        with torch.enable_grad():
            yield

    def get_parameters(self) -> list[Tensor]:
        return [weight.requires_grad_() for weight in self.weights.values()]


def _average_to_grid(images: Tensor, grid: tuple[int, int]) -> Tensor:
    """Pool adaptively, as two products: torch's own has no deterministic gradient."""
    rows, columns = (
        functional.adaptive_avg_pool1d(
            torch.eye(side, dtype=images.dtype, device=images.device), n_cells
        )
        for side, n_cells in zip(images.shape[2:], grid, strict=True)
    )
    return rows.T @ images @ columns


def initialize_identity(n_inputs: int) -> dict[str, Any]:
    """Return the state of the encoder that changes nothing."""
    return {"type": "identity", "n_outputs": n_inputs, "weights": {}}


def initialize_perceptrons(
    n_inputs: int, n_members: int, n_hidden: int, rng: np.random.Generator
) -> dict[str, Any]:
    """Return the state of untrained hidden layers."""
    n_units = n_members * n_hidden
    weights = {
        "matrix": _draw_weights((n_units, n_inputs), 1.5, rng),
        "bias": np.full((n_units, 1), constants.INITIAL_BIAS, dtype=np.float32),
    }
    return {"type": "mlp", "n_outputs": n_hidden, "weights": weights}


def initialize_conv_net(
    shape: tuple[int, ...], n_members: int, n_hidden: int, rng: np.random.Generator
) -> dict[str, Any]:
    """Return the state of an untrained CNN for images of this shape."""
    shape = (1, *shape)[-3:]
    grid = tuple(min(-(-side // 4), CNN_MAX_GRID_SIZE) for side in shape[1:])
    first, second = CNN_CHANNELS
    state = initialize_perceptrons(second * math.prod(grid), n_members, n_hidden, rng)
    state["weights"].update(
        first=_draw_weights((first, shape[0], 5, 5), 2, rng),
        second=_draw_weights((second, first, 5, 5), 2, rng),
    )
    return state | {"type": "cnn", "shape": shape, "grid": grid}


def _draw_weights(
    shape: tuple[int, ...], output_variance: float, rng: np.random.Generator
) -> NDArray:
    std = math.sqrt(output_variance / math.prod(shape[1:]))
    return std * rng.standard_normal(shape, dtype=np.float32)
