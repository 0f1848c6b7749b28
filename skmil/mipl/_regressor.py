"""FastMIPL for measurements, which may be known only to lie in an interval."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import minimize_scalar
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from skmil._base.estimators import all_or_nothing
from skmil._base.validation import validate_bags
from skmil._data.bags import Bags
from skmil._data.intervals import as_intervals
from skmil._data.views import in_bag_order
from skmil.mipl._estimator import BaseFastMIPL


class FastMIPLRegressor(RegressorMixin, BaseFastMIPL):
    """Predict a number for each bag, from measurements or from bounds on them.

    This is the model of :class:`FastMIPLClassifier` with one score and a Gaussian
    likelihood. As a candidate set is to a label, an interval is to a measurement: it
    can express an assay's limit or, on the log of time, censored survival. The
    classifier describes the parameters in full.

    Parameters
    ----------
    encoder : {"auto", "mlp", "cnn", "identity"} or torch.nn.Module, default="auto"
        The map from an instance to its embedding.
    kinds : "auto", str or sequence of str, default="auto"
        The :ref:`kinds <kinds>` of model that compete.
    instance_shape : tuple of int, default=None
        How to fold a row of features into an image, or for a module.
    standardize : bool, default=True
        Whether to transform the features first.
    posterior : {"diagonal", "full"}, default="diagonal"
        The covariance of the random effects.
    attention : bool, default=True
        If False, instances are averaged.
    random_effects : bool, default=True
        If False, beta has no prior and no posterior.
    n_members : int or "auto", default="auto"
        The number of small networks of each kind.
    n_hidden : int or "auto", default="auto"
        The width of each member's hidden layer.
    max_iter : int or "auto", default="auto"
        The number of gradient steps. ``"auto"`` trains until convergence.
    learning_rate : float or "auto", default="auto"
        The step size of AdamW.
    kl_weight : float, default=0.02
        The weight of the KL term.
    noise : float or "auto", default="auto"
        The deviation of the noise that training adds to the transformed instances.
    max_batch_instances : int or "auto", default="auto"
        The most instances in one step.
    device : str or torch.device, default="auto"
        ``"cpu"``, ``"cuda"`` or ``"cuda:N"``.
    precision : {"auto", "float32", "bfloat16"}, default="auto"
        The type of the matrix products in training.
    random_state : int, RandomState or None, default=None
        The seed.
    verbose : int, default=0
        If positive, show a progress bar.

    Attributes
    ----------
    residual_std_ : float
        The standard deviation of a new measurement around its prediction.
    kind_weights_ : dict
        The fraction of the score that each kind has.
    search_results_ : dict of ndarray
        A table of each kind's steps, validation loss, status and weight.
    resolved_params_ : dict
        The value that each ``"auto"`` parameter took.
    intercept_ : float
        The constant part of a prediction.
    covariate_coef_ : ndarray of shape (n_covariates,)
        The fixed effects of ``X.covariates``, in their own units and those of ``y``.
    covariate_se_ : ndarray of shape (n_covariates,)
        Their standard errors.
    size_coef_ : float
        The fixed effect of the log of a bag's size; 0 unless held-out bags need it.
    prior_variances_ : ndarray of shape (n_members, 2)
        The learnt prior variances of beta and gamma, in the kind of largest weight.
    n_iter_ : int
        The number of gradient steps taken.
    loss_curve_ : ndarray of shape (n_steps,)
        The negative log-likelihood of a standardised training target, at each step.
    validation_curve_ : dict of ndarray
        A table of the held-out loss, with the columns ``kind``, ``step`` and ``loss``.
    n_features_in_ : int
        The number of features seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if ``X`` had any.

    See Also
    --------
    FastMIPLClassifier : The same model for classes.

    References
    ----------
    Yang, Tang and Zhang (2025). Fast multi-instance partial-label learning. AAAI.

    Examples
    --------
    >>> import numpy as np
    >>> from skmil import FastMIPLRegressor
    >>> bags = np.random.default_rng(0).normal(size=(200, 5, 3))
    >>> y = bags[:, :, 0].max(axis=1)
    >>> model = FastMIPLRegressor(random_state=0).fit(bags[:150], y[:150])
    >>> model.score(bags[150:], y[150:]) > 0.9
    True
    """

    @all_or_nothing
    def fit(self, X: Any, y: Any, groups: ArrayLike | None = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : Bags or sequence of 2-D arrays
            The bags. The covariates of a :class:`Bags` get fixed effects.
        y : array-like of shape (n_bags,), or frame
            A number for each bag, or a frame with the columns ``lower`` and ``upper``.
            Equal bounds are an exact measurement, and either bound may be infinite.
        groups : array-like of shape (n_bags,), default=None
            Bags of one group are held out together. By default, ``X.groups``.

        Returns
        -------
        self
            The fitted estimator.
        """
        bags = validate_bags(self, X, reset=True)
        self._fit_intervals(bags, as_intervals(y, bags), groups)
        # There is only one output, so the attributes drop that axis.
        for name in "intercept_", "covariate_coef_", "covariate_se_", "size_coef_":
            setattr(self, name, getattr(self, name)[0])
        self.prior_variances_ = self.prior_variances_[..., 0]
        return self

    def _fit_intervals(
        self, bags: Bags, bounds: NDArray, groups: ArrayLike | None
    ) -> None:
        from skmil.mipl._engine.likelihoods import IntervalLikelihood

        is_finite = np.isfinite(bounds)
        for side, is_bounded in zip(("lower", "upper"), is_finite.T, strict=True):
            if not is_bounded.any():
                raise ValueError(
                    f"All targets are unbounded: no bag has a finite {side} bound, so "
                    "nothing limits the predictions on that side."
                )
        is_informative = is_finite.any(axis=1)
        # A wide interval counts by its nearer end, so that a far bound sets no scale.
        points = np.clip(np.median(bounds[is_finite]), *bounds[is_informative].T)
        center, scale = points.mean(), points.std() or 1.0
        likelihood = IntervalLikelihood((bounds[is_informative] - center) / scale)
        fit = self._fit_model(bags, groups, likelihood, is_informative)
        self._set_fitted_attributes(fit, np.arange(1), scale, center)
        self.residual_std_ = float(scale * fit.stack.residual_std)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predict the measurement of each bag.

        Parameters
        ----------
        X : Bags or sequence of 2-D arrays
            The bags.
        return_std : bool, default=False
            Whether to return standard deviations too.

        Returns
        -------
        mean : ndarray of shape (n_bags,)
            The predictions.
        std : ndarray of shape (n_bags,)
            With ``return_std``, ``residual_std_`` for each bag. ``mean +- 1.645 * std``
            should hold 90% of new measurements.
        """
        mean = self._compute_scores(self._prepare_data(X))[:, 0]
        return (mean, np.full_like(mean, self.residual_std_)) if return_std else mean

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Compute R squared. A prediction inside its interval counts as exact.

        Parameters
        ----------
        X : Bags or sequence of 2-D arrays
            The bags.
        y : array-like of shape (n_bags,), or frame
            Their measurements or intervals.
        sample_weight : array-like of shape (n_bags,), default=None
            The weight of each bag.

        Returns
        -------
        float
            1 for perfect predictions, and 0 for those as good as the best constant.
            NaN if a constant lies inside all the intervals.
        """
        data = self._prepare_data(X)
        predicted, bounds = self._compute_scores(data)[:, 0], as_intervals(y, data.bags)
        weights = in_bag_order(sample_weight, data.bags, "sample_weight")
        lower, upper = bounds.T
        if (lower == upper).all():
            return r2_score(lower, predicted, sample_weight=weights)
        if lower.max() <= upper.min():
            return float("nan")

        def compute_error(prediction: Any) -> float:
            return np.average(
                (prediction - np.clip(prediction, lower, upper)) ** 2, weights=weights
            )

        low, span = upper.min(), lower.max() - upper.min()
        constant = minimize_scalar(
            lambda t: compute_error(low + t * span), bounds=(0, 1)
        )
        return float(1 - compute_error(predicted) / constant.fun)
