"""Gaussian posteriors over the random effects, with their priors learnt in closed form.

Effects have the shape (n_members, 2, n_outputs, n_hidden): beta, then gamma.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from skmil.mipl import _constants as constants
from skmil.mipl._engine.device import to_tensor
from skmil.mipl._engine.optimizer import get_gradient

#: The most entries that full covariance factors may have in all: 512 MB of float32.
MAX_COVARIANCE_ENTRIES = 1 << 27


class Draw(NamedTuple):
    """A reparameterised sample: ``effects`` is the mean plus ``deviations``."""

    effects: Tensor
    deviations: Tensor
    noise: Tensor
    std: Tensor


class DiagonalPosterior:
    """Independent Gaussian effects.

    Parameters
    ----------
    mean : Tensor of shape (n_members, 2, n_outputs, n_hidden)
        The initial mean.
    std : float
        The initial standard deviation.
    is_random : Tensor of shape (2, 1, 1)
        1 or 0 for beta and gamma. An effect that is not random has no variance and no
        prior.
    """

    def __init__(self, mean: Tensor, std: float, is_random: Tensor) -> None:
        self.mean, self.is_random = mean, is_random
        self.log_std = torch.full_like(mean, math.log(std))

    def get_parameters(self) -> list[Tensor]:
        """Return the tensors to train."""
        return [self.mean, self.log_std]

    def _correlate_noise(self, noise: Tensor) -> Tensor:
        return noise

    def _compute_variances(self, std: Tensor) -> Tensor:
        return std * std

    def _compute_prior_variances(self, variances: Tensor) -> Tensor:
        return variances.addcmul(self.mean, self.mean).mean(dim=3, keepdim=True)

    def compute_prior_variances(self) -> Tensor:
        """Return the variances that maximise the ELBO: (n_members, 2, n_outputs, 1)."""
        variances = self._compute_variances(self.log_std.exp())
        return self._compute_prior_variances(variances) * self.is_random

    def forward(self, noise: Tensor) -> Draw:
        """Turn standard normal noise of the mean's shape into a draw."""
        std = self.log_std.exp()
        deviations = (std * self.is_random).mul_(self._correlate_noise(noise))
        return Draw(self.mean + deviations, deviations, noise, std)

    def backward(self, grad_effects: Tensor, draw: Draw, kl_weights: Tensor) -> None:
        """Write the gradients of a loss plus a weighted KL divergence.

        ``grad_effects`` is the loss's gradient at ``draw``, and ``kl_weights`` is the
        KL's weight times ``is_random``. Under the optimal prior variances, the KL is
        half the log of their product over the posterior's determinant.
        """
        variances = self._compute_variances(draw.std)
        shrinkage = kl_weights / self._compute_prior_variances(variances)
        torch.addcmul(grad_effects, shrinkage, self.mean, out=get_gradient(self.mean))
        grad_log_std = torch.mul(variances, shrinkage, out=get_gradient(self.log_std))
        grad_log_std.sub_(kl_weights).addcmul_(grad_effects, draw.deviations)


class FullPosterior(DiagonalPosterior):
    """A full covariance over beta and gamma together, for each member and output.

    Its Cholesky factor is D (I + L / sqrt(size)), where D is diagonal and L is strictly
    lower triangular.
    """

    def __init__(self, mean: Tensor, std: float, is_random: Tensor) -> None:
        super().__init__(mean, std, is_random)
        n_members, _, n_outputs, n_hidden = mean.shape
        self.lower = mean.new_zeros(n_members, n_outputs, 2 * n_hidden, 2 * n_hidden)
        self._lower_scale = 1 / math.sqrt(2 * n_hidden)

    def get_parameters(self) -> list[Tensor]:
        return [*super().get_parameters(), self.lower]

    def _apply_factor(self, vectors: Tensor, power: int) -> Tensor:
        """Multiply by the elementwise ``power`` of I + L / sqrt(size)."""
        products = (self._lower_scale * self.lower) ** power @ _to_columns(vectors)
        return vectors + torch.stack(products[..., 0].chunk(2, dim=2), dim=1)

    def _correlate_noise(self, noise: Tensor) -> Tensor:
        return self._apply_factor(noise * self.is_random, 1)

    def _compute_variances(self, std: Tensor) -> Tensor:
        return std.square() * self._apply_factor(self.is_random.expand_as(std), 2)

    def backward(self, grad_effects: Tensor, draw: Draw, kl_weights: Tensor) -> None:
        super().backward(grad_effects, draw, kl_weights)
        prior_variances = self._compute_prior_variances(
            self._compute_variances(draw.std)
        )
        shrinkage = _to_columns(kl_weights * draw.std.square() / prior_variances)
        grad_lower = torch.mul(
            _to_columns(grad_effects * draw.std * self.is_random),
            _to_columns(draw.noise).mT,
            out=get_gradient(self.lower),
        )
        grad_lower.addcmul_(shrinkage, self.lower, value=self._lower_scale)
        is_random = _to_columns(self.is_random.expand_as(draw.noise)).mT
        grad_lower.mul_(self._lower_scale * is_random).tril_(-1)


def _to_columns(effects: Tensor) -> Tensor:
    """Stack beta on gamma: (n_members, n_outputs, 2 * n_hidden, 1)."""
    return torch.cat(effects.unbind(dim=1), dim=2)[..., None]


def initialize_posterior(
    shape: tuple[int, int, int, int],
    *,
    is_full: bool,
    is_random: tuple[bool, bool],
    device: torch.device,
    rng: np.random.Generator,
) -> DiagonalPosterior:
    """Return a narrow posterior around small random effects."""
    n_members, _, n_outputs, n_hidden = shape
    n_entries = n_members * n_outputs * (2 * n_hidden) ** 2
    if is_full and n_entries > MAX_COVARIANCE_ENTRIES:
        raise ValueError(
            f'posterior="full" over {n_hidden:,} features, {n_outputs} outputs and '
            f"{n_members} members needs {n_entries:,} covariance entries; the limit is "
            f'{MAX_COVARIANCE_ENTRIES:,}. Use posterior="diagonal", encoder="mlp", or '
            "fewer features."
        )
    scale = constants.INITIAL_EFFECT_NORM / math.sqrt(n_hidden)
    return (FullPosterior if is_full else DiagonalPosterior)(
        to_tensor(scale * rng.standard_normal(shape, np.float32), device),
        scale / math.e,
        to_tensor(np.reshape(is_random, (2, 1, 1)), device, torch.float32),
    )
