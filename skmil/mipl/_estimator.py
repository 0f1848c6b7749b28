"""What the FastMIPL estimators share. torch is imported only when a model needs it."""

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from skmil._base.estimators import BagEstimator
from skmil._base.explanation import Explanation
from skmil._base.parameters import local_generator
from skmil._base.validation import validate_bags
from skmil._data.bags import Bags
from skmil._data.covariates import covariates_as_fitted
from skmil._data.groups import number_groups
from skmil._data.ragged import number_by_appearance, split
from skmil.exceptions import NoSignalWarning
from skmil.mipl import _constants as constants
from skmil.mipl._fitted import FittedModel
from skmil.mipl._settings import resolve_settings

if TYPE_CHECKING:
    from skmil.mipl._engine.device_bags import DeviceBags
    from skmil.mipl._engine.fitting import Fit
    from skmil.mipl._engine.likelihoods import Likelihood


def _is_light(n_rows: float, n_features: int) -> bool:
    """Tell whether a CPU computes on these rows in less than the overhead of a GPU."""
    return n_rows * max(n_features, 256) <= constants.STEP_VALUES // 8


def _warn_unless_converged(search_results: dict[str, NDArray], max_iter: int) -> None:
    kinds = search_results["kind"][search_results["status"] == "max_iter"].tolist()
    if kinds:
        warnings.warn(
            f"The validation loss of the kinds {kinds} was still decreasing at the cap "
            f'of {max_iter} steps for max_iter="auto". Set a larger max_iter.',
            ConvergenceWarning,
            stacklevel=6,
        )


class BaseFastMIPL(BagEstimator):
    """Base class of the estimators that differ only in their likelihood."""

    _model: FittedModel

    # With metadata routing on, a search passes its groups to the inner folds.
    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(
        self,
        *,
        encoder: Any = "auto",
        kinds: str | Sequence[str] = "auto",
        instance_shape: tuple[int, ...] | None = None,
        standardize: bool = True,
        posterior: str = "diagonal",
        attention: bool = True,
        random_effects: bool = True,
        n_members: int | str = "auto",
        n_hidden: int | str = "auto",
        max_iter: int | str = "auto",
        learning_rate: float | str = "auto",
        kl_weight: float = 0.02,
        noise: float | str = "auto",
        max_batch_instances: int | str = "auto",
        device: Any = "auto",
        precision: str = "auto",
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.encoder = encoder
        self.kinds = kinds
        self.instance_shape = instance_shape
        self.standardize = standardize
        self.posterior = posterior
        self.attention = attention
        self.random_effects = random_effects
        self.n_members = n_members
        self.n_hidden = n_hidden
        self.max_iter = max_iter
        self.learning_rate = learning_rate
        self.kl_weight = kl_weight
        self.noise = noise
        self.max_batch_instances = max_batch_instances
        self.device = device
        self.precision = precision
        self.random_state = random_state
        self.verbose = verbose

    def _fit_model(
        self,
        bags: Bags,
        groups: ArrayLike | None,
        likelihood: "Likelihood",
        is_informative: NDArray,
    ) -> "Fit":
        """Fit to the informative bags, whose targets ``likelihood`` holds."""
        from skmil.mipl._engine.device import resolve_device
        from skmil.mipl._engine.fitting import fit_model

        if len(bags) < 2:
            raise ValueError("Found 1 bag (1 sample), but a fit needs at least 2.")
        group_ids = number_by_appearance(number_groups(groups, bags)[is_informative])[1]
        bags = bags if is_informative.all() else bags[is_informative]
        settings = resolve_settings(self.get_params(deep=False), bags)
        n_rows = min(settings.batch_size, len(bags)) * bags.sizes.mean()
        is_light = settings.deep_encoder is None and _is_light(n_rows, bags.shape[1])
        device = resolve_device(self.device, is_light)
        rng = local_generator(self.random_state)
        fit = fit_model(bags, group_ids, likelihood, settings, device, rng)
        if not fit.stack.has_signal:
            warnings.warn(
                "Held-out bags were predicted no better than by chance, so the model "
                "ignores the instances and predicts the prior. It may need more bags "
                "or groups, or other features.",
                NoSignalWarning,
                stacklevel=5,
            )
        if settings.early_stopping and len(fit.loss_curve) == settings.max_iter:
            _warn_unless_converged(fit.search_results, settings.max_iter)
        self._covariate_names = bags.covariate_names
        return fit

    def _set_fitted_attributes(
        self, fit: "Fit", outputs: NDArray, scale: float = 1.0, shift: Any = 0.0
    ) -> None:
        """Store a fit, with its outputs selected by index, scaled and shifted."""
        self._model = fit.model.select_outputs(outputs, scale, shift)
        self.intercept_ = self._model.intercept
        self.covariate_coef_ = self._model.covariate_coef
        self.covariate_se_ = scale * fit.stack.standard_errors.T[outputs]
        self.size_coef_ = self._model.size_coef
        self.prior_variances_ = fit.prior_variances[..., outputs]
        self.search_results_ = fit.search_results
        self.resolved_params_ = fit.resolved_params
        kinds, weights = (fit.search_results[c].tolist() for c in ("kind", "weight"))
        self.kind_weights_ = dict(zip(kinds, weights, strict=True))
        self.validation_curve_ = fit.validation_curve
        self.loss_curve_, self.n_iter_ = fit.loss_curve, len(fit.loss_curve)

    def _prepare_data(self, X: Any) -> "DeviceBags":
        """Return the checked bags, with the device to predict them on."""
        from skmil.mipl._engine.device import resolve_device
        from skmil.mipl._engine.device_bags import DeviceBags

        check_is_fitted(self)
        bags = validate_bags(self, X, reset=False)
        networks = self._model.networks
        is_light = networks[0].encoder["type"] != "module" and _is_light(
            bags.n_instances, max(network.n_inputs for network in networks)
        )
        device = resolve_device(self.device, is_light, allow_fallback=True)
        return DeviceBags(bags, device, is_sparse=networks[0].columns is not None)

    def _compute_baseline(self, bags: Bags) -> NDArray:
        n_covariates = self._model.covariate_coef.shape[1]
        covariates = covariates_as_fitted(bags, n_covariates, self._covariate_names)
        return self._model.compute_baseline(covariates, bags.sizes)

    def _compute_scores(self, data: "DeviceBags") -> NDArray:
        """Return the scores, of shape (n_bags, n_outputs)."""
        from skmil.mipl._engine.prediction import get_predictor

        scores = self._compute_baseline(data.bags)
        for network in self._model.networks:
            for bags, member_scores in get_predictor(network, data).iterate_scores(
                data
            ):
                scores[bags] += member_scores.mean(axis=1)
        return scores

    def explain(self, X: Any) -> list[Explanation]:
        """Split each bag's scores among its instances.

        Parameters
        ----------
        X : Bags or sequence of 2-D arrays
            The bags.

        Returns
        -------
        list of Explanation
            One for each bag, with ``attention``. ``baseline`` plus the summed
            ``contributions`` is a classifier's logits, or a regressor's prediction.
        """
        from skmil.mipl._engine.prediction import get_predictor

        data = self._prepare_data(X)
        baselines, networks = self._compute_baseline(data.bags), self._model.networks
        contributions, attention = np.zeros(
            (2, data.bags.n_instances, baselines.shape[1])
        )
        # A network's attention has the same weight as its scores.
        fractions = np.array([network.weight for network in networks]) + 1e-300
        fractions /= fractions.sum(axis=0)
        for network, fraction in zip(networks, fractions, strict=True):
            chunks = get_predictor(network, data).iterate_contributions(data)
            for rows, terms, weights in chunks:
                contributions[rows] += terms.numpy(force=True).T
                attention[rows] += fraction * weights.numpy(force=True).T
        bag_contributions, bag_attention = (
            split(table, data.bags.offsets) for table in (contributions, attention)
        )
        return list(map(Explanation, bag_contributions, baselines, bag_attention))

    def embed(self, X: Any) -> NDArray:
        """Describe each bag by one row of numbers, for a plot or for another model.

        The columns are the scores of every member, each scaled by its weight,
        and last the fixed effects.

        Parameters
        ----------
        X : Bags or sequence of 2-D arrays
            The bags.

        Returns
        -------
        ndarray of shape (n_bags, n_columns)
            A row depends on its own bag alone, and is the same on every call.
        """
        from skmil.mipl._engine.prediction import get_predictor

        data = self._prepare_data(X)
        columns = [
            get_predictor(n, data).compute_scores(data) for n in self._model.networks
        ]
        columns.append(self._compute_baseline(data.bags)[:, None])
        return np.hstack(columns).reshape(len(data.bags), -1)
