"""Weight the kinds, and estimate the fixed effects, from out-of-fold scores."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skmil.mipl import _constants as constants
from skmil.mipl._engine.coefficients import Estimate, Regression
from skmil.mipl._engine.likelihoods import Likelihood
from skmil.mipl._engine.problem import Problem


class Stack(NamedTuple):
    """How the terms of the scores are combined.

    Attributes
    ----------
    weights : ndarray of shape (n_kinds, n_outputs)
        The factor on each kind's standardised scores.
    effects : ndarray of shape (n_columns, n_outputs)
        The coefficients of the design.
    standard_errors : ndarray of shape (n_covariates, n_outputs)
        Those of the covariates' effects, in their own units.
    residual_std : float
        The residual standard deviation, if the likelihood has one.
    has_signal : bool
        Whether instances, covariates or sizes predict better than a constant.
    """

    weights: NDArray
    effects: NDArray
    standard_errors: NDArray
    residual_std: float
    has_signal: bool


def fit_stack(problem: Problem, held_out_bags: NDArray, scores: NDArray) -> Stack:
    """Fit to the members' ``scores``: (n_bags, n_members, n_outputs, n_kinds).

    They are those of ``held_out_bags`` or, if there are none, of all bags.
    """
    parts = [
        _fit_outputs(problem, likelihood, held_out_bags, scores[:, :, outputs])
        for outputs, likelihood in problem.likelihood.split_outputs()
    ]
    weights, effects, errors, residual_stds, signals = zip(*parts, strict=True)
    return Stack(
        np.hstack(weights),
        np.hstack(effects),
        np.hstack(errors),
        residual_stds[0],
        any(signals),
    )


def _fit_outputs(
    problem: Problem, likelihood: Likelihood, bag_indices: NDArray, scores: NDArray
) -> Stack:
    n_outputs, n_kinds = scores.shape[2:]
    excess_variance = 0.0
    if len(bag_indices):
        kind_scores = np.stack(
            [
                problem.compute_out_of_fold_scores(scores[..., kind], bag_indices)
                for kind in range(n_kinds)
            ],
            axis=-1,
        )
        weights = _fit_kind_weights(problem, likelihood, bag_indices, kind_scores)
        is_held_out = problem.is_held_out[bag_indices]
        excess_variance = _compute_excess_variance(scores @ weights, is_held_out)
    else:  # With nothing held out, the standardised scores have a weight of 1.
        bag_indices, kind_scores = np.arange(len(scores)), scores.mean(axis=1)
        weights = np.ones(n_kinds)

    total = kind_scores @ weights
    if not weights.any():  # Then the fixed effects can be fitted to all bags.
        bag_indices = np.arange(len(problem.bags))
        total = np.zeros((len(bag_indices), n_outputs))
    fixed_effects, offset = problem.fixed_effects, likelihood.initial_intercept + total
    estimate = fixed_effects.fit(likelihood, bag_indices, offset)
    # Averaging the members shrinks the scores: restore the variance that was fitted.
    kept_variance = max(1 - excess_variance / (total.var(axis=0).mean() or 1), 0.5)
    weights = weights / np.sqrt(kept_variance)
    n_coefficients = int(np.count_nonzero(np.r_[estimate.effects.ravel(), weights])) + 1
    n_held_out = len(bag_indices) if problem.is_held_out.any() else 0
    return Stack(
        weights=weights[:, None].repeat(n_outputs, axis=1),
        effects=estimate.effects,
        standard_errors=fixed_effects.compute_standard_errors(
            likelihood, bag_indices, total, estimate, problem.groups[bag_indices]
        ),
        residual_std=_estimate_residual_std(
            estimate.log_std, excess_variance, n_held_out, n_coefficients
        ),
        has_signal=bool(weights.any())
        or fixed_effects.improve_on_intercept(likelihood, estimate),
    )


def _estimate_residual_std(
    log_std: float, excess_variance: float, n_bags: int, n_coefficients: int
) -> float:
    """Return the standard deviation of a new bag's error, from the fitted one."""
    if n_bags <= n_coefficients:  # The residuals are uninformative: use the targets'.
        return 1.0
    variance = np.exp(2 * log_std)
    variance -= min(excess_variance, variance / 2)
    # Generalised cross-validation corrects for the fitted coefficients.
    return float(np.sqrt(variance) * n_bags / (n_bags - n_coefficients))


def _compute_excess_variance(scores: NDArray, is_held_out: NDArray) -> float:
    """Return how much more out-of-fold scores vary than the mean of all members does.

    The members' disagreement is measured among those that trained on a bag.
    """
    n_holding, n_members = is_held_out.sum(axis=1).mean(), is_held_out.shape[1]
    if n_members - n_holding < 2:
        return 0.0
    disagreement = scores.var(axis=1, ddof=1, where=~is_held_out[:, :, None]).mean()
    return float(disagreement * (1 / n_holding - 1 / n_members))


def _fit_kind_weights(
    problem: Problem, likelihood: Likelihood, bag_indices: NDArray, scores: NDArray
) -> NDArray:
    """Return the weight of each kind; all 0 unless they improve on the baseline."""

    def fit_kinds(mask: NDArray) -> Estimate:
        design = problem.fixed_effects.design[bag_indices]
        offset = likelihood.initial_intercept
        return Regression(
            likelihood, bag_indices, design, offset, scores[..., mask]
        ).fit()

    is_kept = np.ones(scores.shape[2], dtype=bool)
    estimate, baseline = fit_kinds(is_kept), fit_kinds(~is_kept)
    is_kept = estimate.weights >= constants.MIN_WEIGHT_FRACTION * estimate.weights.sum()
    if not is_kept.all():
        estimate = fit_kinds(is_kept)
    # Kinds, steps and weights are all selected on these bags, so even random labels
    # reach about half of a significant z-statistic.
    z_statistic = problem.compute_z_statistic(estimate.losses, baseline.losses)
    shrinkage = np.interp(z_statistic / constants.SIGNIFICANT_Z, [0.5, 1], [0, 1])
    weights = np.zeros(len(is_kept))
    weights[is_kept] = shrinkage * estimate.weights
    return weights
