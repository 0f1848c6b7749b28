"""FastMIPL for classes: plain labels, candidate sets, or several true labels."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit, softmax
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags, gen_batches
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from skmil._base.estimators import all_or_nothing
from skmil._base.parameters import check_number, check_option
from skmil._base.validation import validate_bags
from skmil._data import budgets
from skmil._data.bags import Bags
from skmil._data.labels import (
    as_indicators,
    bag_candidates,
    label_array,
    training_candidates,
)
from skmil._data.tables import column_names, describe_bag
from skmil._data.views import in_bag_order
from skmil.metrics import candidate_accuracy_scorer
from skmil.mipl._estimator import BaseFastMIPL


class FastMIPLClassifier(ClassifierMixin, BaseFastMIPL):
    r"""Classify bags, from plain labels, candidate sets, or several true labels.

    This is the mixed-effects attention model of Yang, Tang and Zhang (2025). With
    embeddings :math:`h_j` and bag-level terms :math:`z`, class :math:`c` scores

    .. math:: z \alpha_c + \sum_j \mathrm{softmax}_j(h \gamma_c) \, h_j \beta_c .

    A Gaussian posterior over :math:`\beta` and :math:`\gamma` is fitted by variational
    inference. Several :ref:`kinds <kinds>` of this model train side by side, and
    held-out bags decide when each stops and its weight. :ref:`fastmipl_theory`
    says where the default departs from the paper.

    Parameters
    ----------
    encoder : {"auto", "mlp", "cnn", "identity"} or torch.nn.Module, default="auto"
        The map from an instance to its embedding. ``"auto"`` is ``"cnn"`` for images,
        and otherwise lets all kinds compete. ``"mlp"`` admits only those with a hidden
        layer. ``"identity"`` is the paper's linear model on given embeddings. A module
        is copied, and the copy's parameters that require a gradient are trained.
    kinds : "auto", str or sequence of str, default="auto"
        The kinds that compete, by :ref:`name <kinds>`. Name the winners in
        ``kind_weights_`` to make later fits faster. It needs ``encoder="auto"``.
    instance_shape : tuple of int, default=None
        How to fold a row of features: (height, width) or (channels, height, width) for
        an image, or whatever a module expects. Bags of images supply their own.
    standardize : bool, default=True
        Whether to transform the features first. Unset it for a pretrained module that
        expects them as they are.
    posterior : {"diagonal", "full"}, default="diagonal"
        The covariance of the random effects. ``"full"`` is the paper's, and is refused
        beyond 2**27 entries.
    attention : bool, default=True
        If False, there is no gamma: instances are averaged.
    random_effects : bool, default=True
        If False, beta is a plain linear model, without a prior or a posterior.
    multilabel : bool, default=False
        If True, a matrix, frame or set in ``y`` lists labels that are all true, and may
        list none. If False, it lists candidates, of which one is true. Plain labels
        mean one class a bag either way.
    class_weight : dict or "balanced", default=None
        Factors on the class probabilities (with ``multilabel``, on each label's odds),
        which move decisions as a weighted loss would. ``"balanced"`` undoes the class
        frequencies estimated from ``y``.
    n_members : int or "auto", default="auto"
        The number of small networks of each kind, which are averaged. ``"auto"`` is 8,
        or 4 if there are 300 bags, 10,000 instances and no covariates.
    n_hidden : int or "auto", default="auto"
        The width of each member's hidden layer, if it has one. ``"auto"`` is each
        kind's own.
    max_iter : int or "auto", default="auto"
        The number of gradient steps. ``"auto"`` trains each kind while its held-out
        loss improves, and warns if that lasts to the cap of 8,192 steps.
    learning_rate : float or "auto", default="auto"
        The step size of AdamW. ``"auto"`` is lower for a CNN or a module.
    kl_weight : float, default=0.02
        The weight of the KL term. Below 1, the posterior is tempered.
    noise : float or "auto", default="auto"
        The deviation of the Gaussian noise that training adds to the transformed
        instances. ``"auto"`` is each kind's own, and 0 if ``standardize`` is unset.
    max_batch_instances : int or "auto", default="auto"
        The most instances in one step; larger bags are :ref:`subsampled <large_bags>`.
        ``"auto"`` is at most 64 for each bag in the step. Prediction always uses every
        instance.
    device : str or torch.device, default="auto"
        ``"cpu"``, ``"cuda"`` or ``"cuda:N"``. ``"auto"`` takes CUDA if it is there,
        except for small steps and predictions. A model fitted on a GPU predicts on the
        CPU of a machine that has none.
    precision : {"auto", "float32", "bfloat16"}, default="auto"
        The type of the matrix products in training. ``"auto"`` is bfloat16 where torch
        runs it on hardware made for it. Prediction never uses bfloat16.
    random_state : int, RandomState or None, default=None
        The seed. Global generators are left alone.
    verbose : int, default=0
        If positive, show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes, sorted. With ``multilabel``, a frame's columns keep their order.
    kind_weights_ : dict
        The fraction of the score that each kind has. All are 0 if the instances did not
        predict held-out bags better than chance.
    search_results_ : dict of ndarray
        A table with a row for each kind, and the columns ``kind``, ``n_steps``,
        ``best_step``, ``validation_loss`` (the lowest), ``status`` (``"converged"``,
        ``"pruned"`` or ``"max_iter"``) and ``weight``.
    resolved_params_ : dict
        The value that each ``"auto"`` parameter took, and the ``batch_size``.
        ``encoder``, ``n_hidden`` and ``noise`` are dicts with an entry for each kind.
    intercept_ : ndarray of shape (n_classes,)
        The constant part of each class score.
    covariate_coef_ : ndarray of shape (n_classes, n_covariates)
        The fixed effects of ``X.covariates``, in their own units. Unless the labels are
        several, each column sums to 0: of two classes, each has half the effect on the
        log-odds.
    covariate_se_ : ndarray of shape (n_classes, n_covariates)
        The standard compute_error of each entry of ``covariate_coef_``.
    size_coef_ : ndarray of shape (n_classes,)
        The fixed effect of the log of a bag's size; 0 unless held-out bags need it.
    prior_variances_ : ndarray of shape (n_members, 2, n_classes)
        The learnt prior variances of beta and gamma, in the kind of largest weight.
    n_iter_ : int
        The number of gradient steps taken.
    loss_curve_ : ndarray of shape (n_steps,)
        The negative log-likelihood of a training bag at each step, averaged over the
        kinds still training.
    validation_curve_ : dict of ndarray
        A table of the held-out loss, with the columns ``kind``, ``step`` and ``loss``.
    n_features_in_ : int
        The number of features seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if ``X`` had any.

    See Also
    --------
    FastMIPLRegressor : The same model for measurements.
    CRuleBagClassifier : Keeps the false-positive rate under alpha.

    References
    ----------
    Yang, Tang and Zhang (2025). Fast multi-instance partial-label learning. AAAI.

    Examples
    --------
    >>> from skmil import FastMIPLClassifier
    >>> from skmil.datasets import load_digit_bags
    >>> bags, candidates, _ = load_digit_bags("train")
    >>> model = FastMIPLClassifier(random_state=0).fit(bags, candidates)
    >>> test_bags, _, labels = load_digit_bags("test")
    >>> model.score(test_bags, labels) > 0.95
    True
    """

    _stored_keys: ClassVar = {"_log_class_weights": "_log_weights"}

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
        multilabel: bool = False,
        class_weight: Mapping[Any, float] | str | None = None,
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
        super().__init__(
            encoder=encoder,
            kinds=kinds,
            instance_shape=instance_shape,
            standardize=standardize,
            posterior=posterior,
            attention=attention,
            random_effects=random_effects,
            n_members=n_members,
            n_hidden=n_hidden,
            max_iter=max_iter,
            learning_rate=learning_rate,
            kl_weight=kl_weight,
            noise=noise,
            max_batch_instances=max_batch_instances,
            device=device,
            precision=precision,
            random_state=random_state,
            verbose=verbose,
        )
        self.multilabel = multilabel
        self.class_weight = class_weight

    @all_or_nothing
    def fit(self, X: Any, y: Any, groups: ArrayLike | None = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : Bags or sequence of 2-D arrays
            The bags. The covariates of a :class:`Bags` get fixed effects.
        y : labels, sequence of sets, 0/1 matrix or frame of bool
            The label of each bag, its candidates, or with ``multilabel`` its labels.
        groups : array-like of shape (n_bags,), default=None
            Bags of one group are held out together. By default, ``X.groups``.

        Returns
        -------
        self
            The fitted estimator.
        """
        check_option("multilabel", self.multilabel, (True, False, np.True_, np.False_))
        bags = validate_bags(self, X, reset=True)
        self._is_multilabel = bool(self.multilabel) and not _are_plain_labels(y)
        if self._is_multilabel:
            self._fit_indicators(bags, y, groups)
        else:
            self._fit_candidates(bags, y, groups)
        self.intercept_ = self._model.intercept + self._log_class_weights
        return self

    def _fit_candidates(self, bags: Bags, y: Any, groups: ArrayLike | None) -> None:
        from skmil.mipl._engine.likelihoods import CandidateLikelihood

        mask, self.classes_ = training_candidates(y, bags)
        weights = self._resolve_class_weights()
        # A bag with every class as a candidate is uninformative, unless all bags are.
        is_informative = (mask.sum(axis=1) < mask.shape[1]) | mask.all()
        distinct, column = _find_distinct_columns(mask[is_informative])
        fit = self._fit_model(
            bags, groups, CandidateLikelihood(distinct), is_informative
        )
        # Classes that are only ever candidates together share one probability.
        self._set_fitted_attributes(
            fit, column, shift=-np.log(np.bincount(column)[column])
        )
        self._log_class_weights = np.zeros(len(self.classes_))
        if weights is None:
            weights = 1 / (
                0.5 + self._compute_candidate_posterior(bags, mask).sum(axis=0)
            )
        self._log_class_weights = np.log(weights / weights.mean())

    def _fit_indicators(self, bags: Bags, y: Any, groups: ArrayLike | None) -> None:
        from skmil.mipl._engine.likelihoods import IndicatorLikelihood

        # scikit-learn's metrics match columns by position, so a frame's order stays.
        is_present, self.classes_ = as_indicators(y, bags, column_names(y))
        if (is_present == is_present[0]).all():
            raise ValueError(
                "All bags have the same labels, so there is nothing to learn."
            )
        weights = self._resolve_class_weights()
        likelihood = IndicatorLikelihood(is_present)
        fit = self._fit_model(bags, groups, likelihood, np.ones(len(bags), dtype=bool))
        self._set_fitted_attributes(fit, np.arange(len(self.classes_)))
        self._log_class_weights = (
            -likelihood.initial_intercept if weights is None else np.log(weights)
        )

    def _compute_baseline(self, bags: Bags) -> NDArray:
        return super()._compute_baseline(bags) + self._log_class_weights

    def _resolve_class_weights(self) -> NDArray | None:
        """Return a weight for each class, or None if they are to be balanced."""
        if not isinstance(self.class_weight, Mapping):
            check_option(
                "class_weight, unless a dict,", self.class_weight, (None, "balanced")
            )
            return None if self.class_weight else np.ones(len(self.classes_))
        classes = self.classes_.tolist()
        for label, weight in self.class_weight.items():
            check_number(f"class_weight[{label!r}]", weight, "(0, inf)")
        unknown = [label for label in self.class_weight if label not in classes]
        if unknown and not self.class_weight.keys() >= set(classes):
            raise ValueError(
                f"class_weight names {unknown}, but the classes are {classes}. "
                "Tools such as cross_val_predict, voting and stacking recode the "
                "labels as 0, 1 and so on, in sorted order. Inside them, use those."
            )
        return np.array([self.class_weight.get(label, 1.0) for label in classes])

    def predict_proba(self, X: Any) -> NDArray:
        """Compute class probabilities, at the posterior mean.

        Parameters
        ----------
        X : Bags or sequence of 2-D arrays
            The bags.

        Returns
        -------
        ndarray of shape (n_bags, n_classes)
            The softmax of the class scores. With ``multilabel``, the probability of
            each label by itself.
        """
        return self._compute_probabilities(self._compute_scores(self._prepare_data(X)))

    @available_if(lambda self: self.multilabel)
    def decision_function(self, X: Any) -> NDArray:
        """Compute the log-odds of each label. It needs ``multilabel=True``.

        Parameters
        ----------
        X : Bags or sequence of 2-D arrays
            The bags.

        Returns
        -------
        ndarray of shape (n_bags, n_classes) or (n_bags,)
            After a fit on plain labels, the class scores; of two, their difference.
        """
        scores = self._compute_scores(self._prepare_data(X))
        is_binary = not self._is_multilabel and len(self.classes_) == 2
        return scores[:, 1] - scores[:, 0] if is_binary else scores

    def _compute_probabilities(self, scores: NDArray) -> NDArray:
        return expit(scores) if self._is_multilabel else softmax(scores, axis=-1)

    def predict(self, X: Any) -> NDArray:
        """Predict the most probable class of each bag.

        Parameters
        ----------
        X : Bags or sequence of 2-D arrays
            The bags.

        Returns
        -------
        ndarray of shape (n_bags,) or (n_bags, n_classes)
            One of ``classes_`` for each bag. With ``multilabel``, a matrix of 0 and 1.
        """
        probabilities = self.predict_proba(X)
        if self._is_multilabel:
            return (probabilities > 0.5).astype(np.int64)
        return self.classes_[probabilities.argmax(axis=1)]

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Compute the fraction of predictions that lie inside their candidate set.

        Parameters
        ----------
        X : Bags or sequence of 2-D arrays
            The bags.
        y : labels, sequence of sets, 0/1 matrix or frame of bool
            Their labels or candidates.
        sample_weight : array-like of shape (n_bags,), default=None
            The weight of each bag.

        Returns
        -------
        float
            For plain labels, the accuracy. With ``multilabel``, the fraction of bags
            whose labels are all right.
        """
        check_is_fitted(self)
        if not self._is_multilabel:
            return candidate_accuracy_scorer(self, X, y, sample_weight)
        is_present = as_indicators(in_bag_order(y, X), None, self.classes_).mask
        weights = in_bag_order(sample_weight, X, "sample_weight")
        return accuracy_score(is_present, self.predict(X), sample_weight=weights)

    def disambiguate(self, X: Any, y: Any) -> NDArray:
        """Compute each bag's posterior over its own candidates.

        ``class_weight`` plays no part in it.

        Parameters
        ----------
        X : Bags or sequence of 2-D arrays
            The bags.
        y : labels, sequence of sets, 0/1 matrix or frame of bool
            Their candidates.

        Returns
        -------
        ndarray of shape (n_bags, n_classes)
            Probabilities that are zero outside the candidates.
        """
        bags = self._prepare_data(X).bags
        if self._is_multilabel:
            raise ValueError(
                "With multilabel=True, there are no candidates to resolve."
            )
        mask = bag_candidates(y, bags, self.classes_).mask
        if not (is_known := mask.any(axis=1)).all():
            raise ValueError(
                f"No candidate of {describe_bag(bags.ids, is_known.argmin())} is among "
                f"the fitted classes, {self.classes_.tolist()}."
            )
        return self._compute_candidate_posterior(bags, mask)

    def _compute_candidate_posterior(self, bags: Bags, mask: NDArray) -> NDArray:
        scores = (
            self._compute_scores(self._prepare_data(bags)) - self._log_class_weights
        )
        return softmax(np.where(mask, scores, -np.inf), axis=1)

    def predict_uncertainty(self, X: Any) -> NDArray:
        """Compute the posterior standard deviation of each class probability.

        It is taken over the members, and over draws of their effects that were fixed in
        ``fit``.

        Parameters
        ----------
        X : Bags or sequence of 2-D arrays
            The bags.

        Returns
        -------
        ndarray of shape (n_bags, n_classes)
            Deviations between 0 and 0.5.
        """
        from skmil.mipl._engine.prediction import Predictor

        data, networks = self._prepare_data(X), self._model.networks
        predictors = [
            Predictor(n, data.device, data.dtype, use_draws=True) for n in networks
        ]
        baseline = self._compute_baseline(data.bags)
        deviations = np.empty_like(baseline)
        batch_size = budgets.chunk_rows(networks[0].head_draws[:, :, 0].size)
        for batch in gen_batches(len(baseline), batch_size):
            subset = data.select_bags(np.arange(batch.start, batch.stop))
            scores = sum(predictor.compute_scores(subset) for predictor in predictors)
            scores = np.reshape(scores, (len(subset.bags), -1, baseline.shape[1]))
            probabilities = self._compute_probabilities(baseline[batch, None] + scores)
            deviations[batch] = probabilities.std(axis=1)
        return deviations

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = bool(self.multilabel)
        return tags


def _are_plain_labels(y: Any) -> bool:
    """Tell whether ``y`` has one bare label for each bag, and no sets or columns."""
    entries = label_array(y)
    is_one_column = entries.shape[1:] in [(), (1,)] and column_names(y) is None
    return is_one_column and all(map(np.isscalar, entries.ravel()))


def _find_distinct_columns(mask: NDArray) -> tuple[NDArray, NDArray]:
    """Return the distinct columns, and where each original column is among them.

    Their order comes from the data, so the names of the classes cannot affect a fit.
    """
    keys = [np.packbits(~column).tobytes() for column in mask.T]
    distinct = sorted(set(keys))
    first = [keys.index(key) for key in distinct]
    return mask[:, first], np.array([distinct.index(key) for key in keys])
