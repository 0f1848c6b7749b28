"""AdamW with a running average, on one flat buffer and with its schedule in tensors.

torch's optimizers launch several kernels for each group of parameters, and at these
sizes their Python overhead exceeds the arithmetic.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, cast

import torch
from torch import Tensor

from skmil.mipl import _constants as constants


class ParameterGroup(NamedTuple):
    """Parameters that share a learning rate and a weight decay."""

    parameters: list[Tensor]
    learning_rate: float
    weight_decay: float = 0.0


def get_gradient(parameter: Tensor) -> Tensor:
    """Return a parameter's view of the optimizer's gradient buffer."""
    return cast(Tensor, parameter.grad)


class Optimizer:
    """Updates parameters, which it turns into views of one buffer.

    Attributes
    ----------
    values, gradients, averages : Tensor of shape (n_values,)
        All parameters, their gradients, and their averages over the recent steps.
    """

    def __init__(self, groups: list[ParameterGroup]) -> None:
        entries = [(p, group) for group in groups for p in group.parameters]
        self.values = torch.cat([p.detach().flatten() for p, _ in entries])
        self.averages = self.values.clone()
        buffers = self.values.new_zeros(5, len(self.values))
        self.gradients, self._means, self._squares, self._rates, self._decays = buffers
        self._step_count = self.values.new_zeros(())
        span = slice(0)
        for parameter, group in entries:
            span = slice(span.stop, span.stop + parameter.numel())
            parameter.data = self.values[span].view_as(parameter)
            parameter.grad = self.gradients[span].view_as(parameter)
            self._rates[span] = group.learning_rate
            self._decays[span] = group.weight_decay

    def step(self) -> None:
        """Update the parameters and their averages, and set the gradients to 0."""
        self._step_count += 1
        # Adam's bias correction is omitted: for these decay rates it is close to 1.
        self._means.lerp_(self.gradients, 1 - 0.9)
        self._squares.lerp_(self.gradients.square_(), 1 - 0.97)
        update = torch.sqrt(self._squares, out=self.gradients).add_(1e-8)
        torch.div(self._means, update, out=update).addcmul_(self._decays, self.values)
        self.values.addcmul_(update, self._rates, value=-1)
        window = (constants.AVERAGING_FRACTION * self._step_count).clamp_(min=1)
        self.averages.lerp_(self.values, window.reciprocal_())
        self.gradients.zero_()


@contextmanager
def substitute_values(tensors: list[Tensor], values: list[Tensor]) -> Iterator[None]:
    """Overwrite ``tensors`` in place with ``values``, inside the context."""
    originals = [tensor.clone() for tensor in tensors]
    for tensor, value in zip(tensors, values, strict=True):
        tensor.copy_(value)
    yield
    for tensor, original in zip(tensors, originals, strict=True):
        tensor.copy_(original)
