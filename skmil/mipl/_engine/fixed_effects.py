"""The terms that describe a whole bag: a constant, the covariates, and its size."""

import numpy as np
from numpy.typing import NDArray
from sklearn.preprocessing import StandardScaler

from skmil._data.bags import Bags
from skmil.mipl._engine.coefficients import Estimate, Regression, is_favored_by_bic
from skmil.mipl._engine.likelihoods import Likelihood


class FixedEffects:
    """The design of the fixed effects, and their fit without any instances.

    Attributes
    ----------
    design : ndarray of shape (n_bags, 2 + n_covariates)
        A constant, the standardised covariates, and the standardised log of the size.
    to_original_units : ndarray of shape (2 + n_covariates, 2 + n_covariates)
        Turns coefficients of the design into those of the columns as they were given.
    baseline_scores : ndarray of shape (n_bags, n_outputs)
        The scores that the fixed effects give by themselves.
    """

    def __init__(self, bags: Bags, likelihood: Likelihood) -> None:
        covariates = [] if bags.covariates is None else [bags.covariates]
        columns = np.column_stack([*covariates, np.log(bags.sizes)])
        scaler = StandardScaler().fit(columns)
        factors = (np.ptp(columns, axis=0) > 0) / scaler.scale_
        self.to_original_units = np.diag(np.r_[1, factors])
        self.to_original_units[0, 1:] = -scaler.mean_ * factors
        # A smaller column is learnt more slowly, and has a tighter prior. Under wide
        # candidate sets, a free intercept raises one class until it explains every bag.
        self.to_original_units[:, [0, -1]] *= likelihood.information
        self.design = np.c_[np.ones(len(bags)), columns] @ self.to_original_units

        all_bags = np.arange(len(bags))
        baseline = self.fit(likelihood, all_bags, likelihood.initial_intercept)
        self.baseline_scores: NDArray = (
            likelihood.initial_intercept + self.design @ baseline.effects
        )

    def fit(
        self, likelihood: Likelihood, bag_indices: NDArray, offset: NDArray
    ) -> Estimate:
        """Fit to some bags. The size and the constant are selected by the BIC.

        ``offset`` already holds a first estimate of the intercept. Covariates always
        get their effects, which are unbiased only beside a free constant.
        """
        design = self.design[bag_indices]
        best = Regression(likelihood, bag_indices, design, offset).fit()
        has_covariates = design.shape[1] > 2
        for column in [-1] if has_covariates else [-1, 0]:
            reduced_design = design.copy()
            reduced_design[:, column] = 0
            smaller = Regression(likelihood, bag_indices, reduced_design, offset).fit()
            if not is_favored_by_bic(best, smaller, likelihood.n_free_outputs):
                best, design = smaller, reduced_design
        return best

    def improve_on_intercept(self, likelihood: Likelihood, estimate: Estimate) -> bool:
        """Tell whether ``estimate``, a fit to all bags, is better than a constant."""
        all_bags, n_covariates = np.arange(len(self.design)), self.design.shape[1] - 2
        constant = Regression(
            likelihood, all_bags, self.design[:, :1], likelihood.initial_intercept
        )
        n_added = n_covariates * likelihood.n_free_outputs
        uses_size = bool(estimate.effects[-1].any())
        return uses_size or is_favored_by_bic(estimate, constant.fit(), n_added)

    def compute_standard_errors(
        self,
        likelihood: Likelihood,
        bag_indices: NDArray,
        instance_scores: NDArray,
        estimate: Estimate,
        groups: NDArray,
    ) -> NDArray:
        """Return the covariates' standard errors: (n_covariates, n_outputs).

        They allow for the weight of the ``instance_scores`` having been fitted too.
        Nothing is known of a covariate that is constant.
        """
        if self.design.shape[1] == 2:
            return np.empty((0, len(likelihood.initial_intercept)))
        design = self.design[bag_indices] * estimate.effects.any(axis=1)
        regression = Regression(
            likelihood,
            bag_indices,
            design,
            likelihood.initial_intercept,
            instance_scores[..., None],
        )
        errors = regression.compute_standard_errors(
            estimate._replace(weights=np.ones(1)), groups
        )
        factors = np.diag(self.to_original_units)[1:-1, None]
        return np.where(factors > 0, factors * errors[1:-1], np.inf)
