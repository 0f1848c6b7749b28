"""The training objective: the negative tempered ELBO of a batch, with its gradients."""

from typing import NamedTuple

import torch
from torch import Tensor

from skmil.mipl._engine.likelihoods import Likelihood, LossOutput
from skmil.mipl._engine.optimizer import get_gradient
from skmil.mipl._engine.posterior import DiagonalPosterior, Draw

#: Added to the variance of scores before they are standardised.
VARIANCE_EPSILON = 1e-5


class BagTensors(NamedTuple):
    """What the objective needs to know of each bag in a batch.

    Attributes
    ----------
    targets : Tensor of shape (n_columns, 1, n_bags)
        The likelihood's targets.
    baseline_scores : Tensor of shape (n_outputs, 1, n_bags)
        The scores that the fixed effects give by themselves.
    design : Tensor of shape (n_fixed_effects, n_bags)
        The columns of the fixed effects, by which a member may correct those scores.
    sizes : Tensor of shape (n_bags,)
        The number of instances in the whole bag.
    weights : Tensor of shape (n_members, n_bags)
        0 where a member holds a bag out, and otherwise equal, with a sum of 1.
    """

    targets: Tensor
    baseline_scores: Tensor
    design: Tensor
    sizes: Tensor
    weights: Tensor


class ObjectiveOutput(NamedTuple):
    """The members' summed negative log-likelihood, and what ``backward`` needs."""

    loss: Tensor
    likelihood: LossOutput
    standardized: Tensor
    inverse_std: Tensor
    output_scale: Tensor


class Objective:
    """The expected negative log-likelihood of a bag, plus its part of the KL term.

    A network's scores are standardised over the batch, scaled, and added to the fixed
    effects. Without standardisation, the learnt prior would shrink all effects to 0.

    Parameters
    ----------
    likelihood : Likelihood
        The likelihood of the targets.
    posterior : DiagonalPosterior
        The posterior over the random effects.
    kl_weight : float
        The weight of the KL divergence for each bag.
    n_fixed_effects : int
        The number of columns in the design.

    Attributes
    ----------
    fixed_effects : Tensor of shape (n_outputs, n_members, n_fixed_effects)
        Each member's correction to the fixed effects that were fitted by themselves.
    log_output_scale, log_residual_std : Tensor of shape ()
        The logs of the factor on standardised scores, and of a measurement's noise.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        posterior: DiagonalPosterior,
        kl_weight: float,
        n_fixed_effects: int,
    ) -> None:
        self.likelihood, self.posterior = likelihood, posterior
        self._kl_weights = kl_weight * posterior.is_random
        n_members, _, n_outputs, _ = posterior.mean.shape
        self.fixed_effects = posterior.mean.new_zeros(
            n_outputs, n_members, n_fixed_effects
        )
        self.log_output_scale = posterior.mean.new_zeros(())
        self.log_residual_std = posterior.mean.new_zeros(())

    def get_parameters(self) -> list[Tensor]:
        """Return the tensors to train, apart from those of the posterior."""
        return [self.fixed_effects, self.log_output_scale, self.log_residual_std]

    def forward(self, network_scores: Tensor, bags: BagTensors) -> ObjectiveOutput:
        """Evaluate scores of shape (n_outputs, n_members, n_bags)."""
        # Held-out bags stay out of the statistics, or they would have a gradient.
        network_scores = network_scores.contiguous()
        centered = network_scores - _sum_bags(network_scores * bags.weights)
        variance = _sum_bags((centered * centered).mul_(bags.weights))
        inverse_std = variance.add_(VARIANCE_EPSILON).rsqrt_()
        standardized, scale = centered.mul_(inverse_std), self.log_output_scale.exp()
        scores = (self.fixed_effects @ bags.design).add_(bags.baseline_scores)
        output = self.likelihood.compute_loss(
            scores.addcmul_(standardized, scale),
            bags.targets,
            self.log_residual_std,
            is_training=True,
        )
        loss = (output.losses * bags.weights).sum()
        return ObjectiveOutput(loss, output, standardized, inverse_std, scale)

    def backward(self, output: ObjectiveOutput, bags: BagTensors) -> Tensor:
        """Write the parameters' gradients, and return that of the network's scores."""
        _, grad_scores, grad_log_std = output.likelihood
        grad_scores.mul_(bags.weights)
        grad_scales = _sum_bags(grad_scores * output.standardized)
        torch.matmul(grad_scores, bags.design.T, out=get_gradient(self.fixed_effects))
        grad_log_scale = get_gradient(self.log_output_scale)
        torch.mul(grad_scales.sum(), output.output_scale, out=grad_log_scale)
        if grad_log_std is not None:
            get_gradient(self.log_residual_std).copy_(
                (grad_log_std * bags.weights).sum()
            )

        grad_statistics = _sum_bags(grad_scores).addcmul(
            output.standardized, grad_scales
        )
        grad_scores.addcmul_(bags.weights, grad_statistics, value=-1)
        return grad_scores.mul_(output.inverse_std * output.output_scale)

    def backward_posterior(self, grad_effects: Tensor, draw: Draw) -> None:
        """Write the posterior's gradients, through ``draw`` and from the KL term."""
        self.posterior.backward(grad_effects, draw, self._kl_weights)

    def compute_relative_scores(self, network_scores: Tensor, design: Tensor) -> Tensor:
        """Return the scores of validation bags, in units of the output scale."""
        variance, mean = torch.var_mean(network_scores, 2, correction=0, keepdim=True)
        standardized = (network_scores - mean) * (variance + VARIANCE_EPSILON).rsqrt()
        return standardized + self.fixed_effects @ design / self.log_output_scale.exp()


def _sum_bags(tensor: Tensor) -> Tensor:
    return tensor.sum(dim=2, keepdim=True)
