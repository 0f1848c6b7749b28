"""Fit a few coefficients by penalised maximum likelihood, on the CPU."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import Bounds, minimize

from skmil.mipl import _constants as constants
from skmil.mipl._engine.likelihoods import Likelihood
from skmil.mipl._engine.threads import limit_blas_threads

# Keeps the likelihood of exactly fitted measurements finite.
_MIN_LOG_STD = -7.0


class Estimate(NamedTuple):
    """The result of :meth:`Regression.fit`.

    Attributes
    ----------
    effects : ndarray of shape (n_columns, n_outputs)
        The coefficients of the design.
    weights : ndarray of shape (n_kinds,)
        The weight of each kind's scores.
    log_std : float
        The log of the residual standard deviation, if the likelihood has one.
    losses : ndarray of shape (n_bags,)
        The negative log-likelihood of each bag.
    """

    effects: NDArray
    weights: NDArray
    log_std: float
    losses: NDArray


class Regression:
    """Scores as an offset, plus fixed effects, plus the kinds' weighted scores.

    Parameters
    ----------
    likelihood : Likelihood
        The likelihood of all training bags.
    bag_indices : ndarray of int
        The bags to fit to. The other arguments have a row for each.
    design : ndarray of shape (n_bags, n_columns)
        The columns of the fixed effects.
    offset : ndarray that broadcasts to (n_bags, n_outputs)
        The part of the scores that is not fitted.
    kind_scores : ndarray of shape (n_bags, n_outputs, n_kinds), default=None
        Each kind's scores, whose weights are 0 or more.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        bag_indices: NDArray,
        design: NDArray,
        offset: NDArray,
        kind_scores: NDArray | None = None,
    ) -> None:
        self.likelihood, self.design, self.offset = likelihood, design, offset
        self.targets = torch.from_numpy(
            likelihood.targets[bag_indices].T.copy()[:, None]
        )
        self.shape = design.shape[1], len(likelihood.initial_intercept)
        if kind_scores is None:
            kind_scores = np.empty((len(bag_indices), self.shape[1], 0))
        self.kind_scores, self.n_kinds = kind_scores, kind_scores.shape[2]
        self.n_effects = design.shape[1] * self.shape[1]

        # The prior's precision over the effects, the weights and the log_std.
        n_parameters = self.n_effects + self.n_kinds + 1
        self.precision = np.eye(n_parameters) / constants.COEFFICIENT_PRIOR_STD**2
        ones = np.ones((self.n_kinds, self.n_kinds))
        differences = np.eye(self.n_kinds) - ones / max(self.n_kinds, 1)
        self.precision[self.n_effects : -1, self.n_effects : -1] = (
            ones / constants.COEFFICIENT_PRIOR_STD**2
            + differences / constants.WEIGHT_PRIOR_STD**2
        )

    def fit(self) -> Estimate:
        """Return the mode of the posterior."""
        lower_bounds = np.r_[np.full(self.n_effects, -np.inf), np.zeros(self.n_kinds)]
        with limit_blas_threads():
            result = minimize(
                self._compute_objective,
                np.zeros(len(self.precision)),
                jac=True,
                method="L-BFGS-B",
                bounds=Bounds(np.r_[lower_bounds, _MIN_LOG_STD]),
                options={"ftol": 1e-7, "gtol": 1e-4},
            )
        effects, weights, log_std = self._split_parameters(result.x)
        return Estimate(effects, weights, log_std, self._compute_loss(result.x)[0])

    def compute_standard_errors(self, estimate: Estimate, groups: NDArray) -> NDArray:
        """Return the standard error of each effect.

        It is the larger of the model's own and the one that is robust to dependence
        within groups. The latter alone would vanish where the classes are separable.
        """
        mode = np.r_[estimate.effects.ravel(), estimate.weights, estimate.log_std]
        steps = 1e-4 * np.eye(len(mode))
        curvature = np.array(
            [
                self._compute_objective(mode + s)[1]
                - self._compute_objective(mode - s)[1]
                for s in steps
            ]
        )
        inverse = np.linalg.pinv(curvature * len(self.design) / 2e-4, hermitian=True)
        _, grad_scores, grad_log_std = self._compute_loss(mode)
        bag_gradients = np.c_[
            (self.design[:, :, None] * grad_scores[:, None]).reshape(
                len(grad_scores), -1
            ),
            np.einsum("no,nok->nk", grad_scores, self.kind_scores),
            grad_log_std,
        ]
        group_gradients = np.zeros((groups.max() + 1, len(mode)))
        np.add.at(group_gradients, groups, bag_gradients)
        # Leave out the prior's variance in directions that the data cannot inform.
        model_based = np.diag(inverse - inverse @ self.precision @ inverse)
        variances = np.maximum(
            model_based, np.square(group_gradients @ inverse).sum(axis=0)
        )
        return np.sqrt(variances[: self.n_effects]).reshape(self.shape)

    def _split_parameters(self, parameters: NDArray) -> tuple[NDArray, NDArray, float]:
        effects = parameters[: self.n_effects].reshape(self.shape)
        return effects, parameters[self.n_effects : -1], float(parameters[-1])

    def _compute_loss(self, parameters: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """Return each bag's loss, and its derivatives for the scores and log_std."""
        effects, weights, log_std = self._split_parameters(parameters)
        scores = self.offset + self.design @ effects + self.kind_scores @ weights
        losses, grad_scores, grad_log_std = self.likelihood.compute_loss(
            torch.from_numpy(scores.T.copy()[:, None]),
            self.targets,
            torch.from_numpy(np.array(log_std)),
        )
        if grad_log_std is None:
            grad_log_std = torch.zeros_like(losses)
        return losses.numpy()[0], grad_scores.numpy()[:, 0].T, grad_log_std.numpy()[0]

    def _compute_objective(self, parameters: NDArray) -> tuple[float, NDArray]:
        losses, grad_scores, grad_log_std = self._compute_loss(parameters)
        grad_prior = self.precision @ parameters
        gradient = np.r_[
            (self.design.T @ grad_scores).ravel(),
            np.tensordot(grad_scores, self.kind_scores),
            grad_log_std.sum(),
        ]
        total = losses.sum() + parameters @ grad_prior / 2
        return total / len(losses), (gradient + grad_prior) / len(losses)


def is_favored_by_bic(larger: Estimate, smaller: Estimate, n_added: int) -> bool:
    """Tell whether the information criterion favours ``n_added`` more coefficients."""
    gain = smaller.losses.sum() - larger.losses.sum()
    return bool(n_added and gain > n_added * np.log(len(larger.losses)) / 2)
