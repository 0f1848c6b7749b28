"""A user's torch module as the encoder."""

import copy
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from skmil.mipl._engine.device import CPU, use_matmul_dtype
from skmil.mipl._engine.encoders import Encoder
from skmil.mipl._engine.replay import GENERATOR_LOCK


@contextmanager
def _seed_global_generator(
    device: torch.device, rng: np.random.Generator
) -> Iterator[None]:
    """Seed the device's global generator, and restore its state afterwards.

    Dropout and lazy layers can draw from no other generator.
    """
    generator = torch.default_generator
    if device.type == "cuda":
        generator = torch.cuda.default_generators[device.index]
    with GENERATOR_LOCK:
        state = generator.get_state()
        generator.manual_seed(int(rng.integers(2**31)))
        try:
            yield
        finally:
            generator.set_state(state)


class UserModule(Encoder):
    """A private copy of the user's module, shared by the members."""

    is_capturable = False

    def __init__(
        self,
        state: dict[str, Any],
        instances_last: bool,
        device: torch.device,
        dtype: torch.dtype,
    ) -> None:
        super().__init__(state, instances_last, device, dtype)
        self.module = copy.deepcopy(state["module"]).to(device, dtype)

    @property
    def n_activations(self) -> int:
        return max(self.n_outputs, 8 * math.prod(self.state["shape"]))

    def forward(self, inputs: Tensor) -> Tensor:
        with use_matmul_dtype(inputs.dtype, inputs.device):
            # The inputs may be the user's own array, and a layer may work in place.
            outputs = self.module(inputs.view(-1, *self.state["shape"]).clone())
        return outputs.reshape(len(inputs), -1).to(inputs.dtype).mT

    @contextmanager
    def enable_training(
        self, device: torch.device, rng: np.random.Generator
    ) -> Iterator[None]:
        self.module.train()
        for submodule in self.module.modules():
            # A frozen submodule must not update its batch-norm statistics either.
            is_trained = [weight.requires_grad for weight in submodule.parameters()]
            if is_trained and not any(is_trained):
                submodule.eval()
        with torch.enable_grad(), _seed_global_generator(device, rng):
            yield
        self.module.eval()

    def get_parameters(self) -> list[Tensor]:
        return [weight for weight in self.module.parameters() if weight.requires_grad]

    def get_buffers(self) -> list[Tensor]:
        return list(self.module.buffers())

    def export_state(self) -> dict[str, Any]:
        module = copy.deepcopy(self.module).cpu()
        module.zero_grad()
        return self.state | {"module": module}


def initialize_user_module(
    module: torch.nn.Module, shape: tuple[int, ...], rng: np.random.Generator
) -> dict[str, Any]:
    """Return the state of a copy of ``module``, with its lazy layers initialised."""
    module = copy.deepcopy(module).cpu().float().eval()
    try:
        with torch.no_grad(), _seed_global_generator(CPU, rng):
            outputs = module(torch.zeros(2, *shape, dtype=torch.float32, device=CPU))
    except RuntimeError as error:
        raise ValueError(
            f"The encoder fails on a batch of shape (n, {str(list(shape))[1:-1]}): "
            f"{error}. Set instance_shape to the shape that it expects."
        ) from error
    return {
        "type": "module",
        "n_outputs": outputs[0].numel(),
        "weights": {},
        "module": module,
        "shape": shape,
    }
