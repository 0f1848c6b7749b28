"""The probability of a bag's target given its scores. Estimators differ only in this.

Scores have the shape (n_outputs, n_members, n_bags), and targets have the shape
(n_columns, 1, n_bags).
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional
from torch.special import log_ndtr

from skmil.mipl import _constants as constants

#: A finite substitute for infinity, whose products with 0 would be NaN.
LARGE_VALUE = 1e6


class LossOutput(NamedTuple):
    """Each bag's loss under each member, with its derivatives.

    Attributes
    ----------
    losses : Tensor of shape (n_members, n_bags)
        The negative log-likelihood.
    grad_scores : Tensor of shape (n_outputs, n_members, n_bags)
        The derivatives with respect to the scores.
    grad_log_std : Tensor of shape (n_members, n_bags) or None
        Those with respect to the log of the residual standard deviation, if any.
    """

    losses: Tensor
    grad_scores: Tensor
    grad_log_std: Tensor | None = None


class Likelihood:
    """The targets of the training bags, and their probability given scores.

    Attributes
    ----------
    targets : ndarray of shape (n_bags, n_columns)
        The encoded targets.
    initial_intercept : ndarray of shape (n_outputs,)
        A first estimate of the intercept.
    strata : ndarray of shape (n_bags,)
        Numbers that are similar for similar targets, by which folds are balanced.
    """

    targets: NDArray
    initial_intercept: NDArray
    strata: NDArray
    #: The information in a target, relative to a plain label or a measurement.
    information = 1.0
    #: The limit on one bag's difference in loss, when two models are compared.
    max_loss_difference = np.inf

    @property
    def n_outputs(self) -> int:
        """The number of scores of a bag."""
        return len(self.initial_intercept)

    @property
    def n_free_outputs(self) -> int:
        """The number of outputs that the targets can determine."""
        return self.n_outputs

    def compute_loss(
        self,
        scores: Tensor,
        targets: Tensor,
        log_std: Tensor,
        is_training: bool = False,
    ) -> LossOutput:
        """Return the loss. With ``is_training``, derivatives include auxiliary terms.

        ``log_std`` is the log of the residual standard deviation of a measurement.
        """
        raise NotImplementedError

    def compute_reducible_loss(self, loss: float) -> float:
        """Map a mean loss to a scale on which a perfect model has 0."""
        return loss

    def find_sole_examples(self, groups: NDArray) -> NDArray:
        """Mark the bags whose group is the only example of some class."""
        return np.zeros(len(groups), dtype=bool)

    def split_outputs(self) -> list[tuple[slice, "Likelihood"]]:
        """Return the ranges of outputs that are independent, with their likelihoods."""
        return [(slice(None), self)]


class CandidateLikelihood(Likelihood):
    """One class is true, and it is among the candidates."""

    def __init__(self, candidate_mask: NDArray) -> None:
        self.targets = np.where(candidate_mask, 0.0, -LARGE_VALUE)
        fractions = candidate_mask / candidate_mask.sum(axis=1, keepdims=True)
        frequencies = fractions.mean(axis=0).clip(min=0.1 / len(candidate_mask))
        self.initial_intercept = np.log(frequencies)
        self.strata = _rank_rarest_column(candidate_mask)
        n_excluded = (~candidate_mask).sum(axis=1).mean()
        self.information = (n_excluded / max(self.n_free_outputs, 1)) ** 2

    @property
    def n_free_outputs(self) -> int:
        return self.n_outputs - 1

    def find_sole_examples(self, groups: NDArray) -> NDArray:
        class_groups = (np.unique(groups[column == 0]) for column in self.targets.T)
        return np.isin(groups, [found[0] for found in class_groups if len(found) == 1])

    def compute_loss(
        self,
        scores: Tensor,
        targets: Tensor,
        log_std: Tensor,
        is_training: bool = False,
    ) -> LossOutput:
        log_probabilities = scores.log_softmax(dim=0)
        masked = log_probabilities + targets
        posterior = masked.softmax(dim=0)
        # Any candidate's probability, over its posterior, is that of the whole set.
        losses = posterior.amax(dim=0).log_().sub_(masked.amax(dim=0))
        grad_scores = log_probabilities.exp_().sub_(posterior)
        if is_training:  # A class outside the set is absent, whatever the others score.
            grad_logistic = scores.sigmoid().sub_(posterior)
            grad_scores.add_(grad_logistic, alpha=constants.ONE_VS_REST_WEIGHT)
        return LossOutput(losses, grad_scores)


class IndicatorLikelihood(Likelihood):
    """Each label is present or absent, independently of the others."""

    def __init__(self, is_present: NDArray) -> None:
        self.targets = is_present.astype(np.float64)
        n_present, n_absent = is_present.sum(axis=0), (is_present == 0).sum(axis=0)
        self.initial_intercept = np.log((n_present + 0.5) / (n_absent + 0.5))
        self.strata = _rank_rarest_column(is_present)

    def compute_loss(
        self,
        scores: Tensor,
        targets: Tensor,
        log_std: Tensor,
        is_training: bool = False,
    ) -> LossOutput:
        losses = functional.softplus(scores * (1 - 2 * targets)).sum(dim=0)
        return LossOutput(losses, scores.sigmoid().sub_(targets))

    def split_outputs(self) -> list[tuple[slice, Likelihood]]:
        columns = [slice(label, label + 1) for label in range(self.n_outputs)]
        return [(c, IndicatorLikelihood(self.targets[:, c] == 1)) for c in columns]


class IntervalLikelihood(Likelihood):
    """A Gaussian measurement lies between two bounds, which may be equal or infinite.

    The bounds must be standardised.
    """

    # A squared error grows so fast that one outlier would outweigh all other bags.
    max_loss_difference = 3.0

    def __init__(self, bounds: NDArray) -> None:
        bounds = bounds.clip(-LARGE_VALUE, LARGE_VALUE)
        lower, upper = bounds.astype(np.float32).T
        is_exact = upper - lower < 1e-6
        self.targets = np.c_[bounds, is_exact]
        self.initial_intercept = np.zeros(1)
        self.strata = bounds.mean(axis=1)
        self._is_censored = not is_exact.all()

    def compute_reducible_loss(self, loss: float) -> float:
        """Return the residual variance that gives exact measurements this loss."""
        return math.exp(2 * loss - 1) / (2 * math.pi)

    def compute_loss(
        self,
        scores: Tensor,
        targets: Tensor,
        log_std: Tensor,
        is_training: bool = False,
    ) -> LossOutput:
        inverse_std = log_std.neg().exp()
        bounds = (targets[:2] - scores) * inverse_std
        residuals = bounds[0]
        terms = -_compute_log_density(residuals) + log_std, -residuals, 1 - residuals**2
        outputs = torch.stack(terms)
        if self._is_censored:
            censored = _compute_interval_loss(bounds.double()).to(scores.dtype)
            outputs = outputs.where(targets[2] > 0, censored)
        return LossOutput(outputs[0], outputs[1:2] * inverse_std, outputs[2])


def _compute_log_density(z: Tensor) -> Tensor:
    return (z * z).add_(math.log(2 * math.pi)).mul_(-0.5)


def _compute_interval_loss(bounds: Tensor) -> Tensor:
    """Return the loss of standard normal ``bounds``, and its two derivatives, stacked.

    They are with respect to the mean and to the log of the standard deviation.
    """
    # The normal distribution function is accurate only in its left tail.
    log_lower, log_upper = log_ndtr(
        bounds.where(bounds.sum(dim=0) < 0, -bounds.flip(0))
    )
    losses = -log_upper - (log_lower - log_upper).expm1().neg().log()
    densities = (_compute_log_density(bounds) + losses).exp()
    moments = densities * bounds
    return torch.stack([losses, densities[1] - densities[0], moments[1] - moments[0]])


def _rank_rarest_column(mask: NDArray) -> NDArray:
    """Return the rank, by rarity, of the rarest column that each row has."""
    ranks = mask.sum(axis=0).argsort(kind="stable").argsort()
    return np.where(mask, ranks, len(ranks)).min(axis=1)
