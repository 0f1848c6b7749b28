"""The estimator that turns a bag classifier's probabilities into label sets."""

import warnings
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax
from sklearn.base import ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skmil._base.estimators import BagEstimator, all_or_nothing
from skmil._base.nesting import may_take_nan, takes_bags
from skmil._base.parameters import check_number, local_generator
from skmil._base.validation import validate_bags
from skmil._data.bags import Bags
from skmil._data.groups import number_groups
from skmil._data.labels import (
    Candidates,
    bag_candidates,
    candidate_frame,
    share_inside,
    training_candidates,
)
from skmil._data.tables import describe_bag
from skmil._data.views import in_bag_order, with_groups
from skmil.conformal.candidates import candidate_posterior
from skmil.conformal.cross_fitting import (
    check_labels_unseen,
    group_copies,
    is_trainable,
    make_splits,
    run_folds,
    seeded_clone,
)
from skmil.conformal.ranks import (
    Ranking,
    bags_needed,
    conformal_p_values,
    count_groups,
    group_weights,
)
from skmil.exceptions import FewBagsWarning
from skmil.mipl import FastMIPLClassifier


class ConformalBagClassifier(MetaEstimatorMixin, ClassifierMixin, BagEstimator):
    """Predict sets of labels that hold the true one for ``1 - alpha`` of new bags.

    A class is left out of a bag's set if its probability is lower than that of the true
    label in all but ``alpha`` of the held-out bags. Where those bags have only
    candidates, each candidate stands in for the true label with its posterior weight.
    :ref:`label_sets` says what that assumes.

    Parameters
    ----------
    estimator : classifier of bags or None, default=None
        It needs ``predict_proba`` or ``decision_function``, and must take candidates if
        ``y`` holds any. A ``FrozenEstimator`` is not refitted, and must not have seen
        these bags. None is :class:`FastMIPLClassifier`.
    alpha : float, default=0.1
        The highest acceptable share of new bags whose set lacks the true label. It can
        be changed after the fit.
    cv : int, splitter or iterable, default=5
        The folds. An integer gives shuffled folds that keep each group whole, and exact
        copies of a bag together.
    n_jobs : int, default=None
        The number of folds to fit in parallel, through joblib.
    random_state : int, RandomState or None, default=None
        Seeds the folds, and every part of ``estimator`` that has no seed of its own.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes.
    estimators_ : list of classifiers
        The model of each fold, or the frozen one.
    n_features_in_ : int
        The number of features seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if ``X`` had any.

    See Also
    --------
    CRuleBagClassifier : A bound on the false-positive rate, for two classes.
    skmil.plot.LabelSetDisplay : The picture of the sets.

    References
    ----------
    .. [1] V. Vovk (2015). Cross-conformal predictors. Annals of Mathematics and
       Artificial Intelligence 74.
    .. [2] A. Javanmardi, Y. Sale, P. Hofman and E. Huellermeier (2023). Conformal
       prediction with partially labeled data.

    Examples
    --------
    >>> from skmil import ConformalBagClassifier
    >>> from skmil.datasets import load_digit_bags
    >>> bags, candidates, _ = load_digit_bags("train", n_bags_per_class=20)
    >>> model = ConformalBagClassifier(cv=2, random_state=0).fit(bags, candidates)
    >>> model.predict_set(load_digit_bags("test")[0]).shape
    (300, 5)
    """

    # With metadata routing on, a search hands its groups to the inner folds unasked.
    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(
        self,
        estimator: Any = None,
        *,
        alpha: float = 0.1,
        cv: Any = 5,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.alpha = alpha
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state

    @all_or_nothing
    def fit(self, X: Any, y: Any, groups: ArrayLike | None = None) -> Self:
        """Fit a model on each fold, and rank its held-out bags.

        Parameters
        ----------
        X : Bags or sequence of 2-D arrays
            The bags. The covariates of a :class:`Bags` reach the estimator.
        y : labels, sequence of sets, 0/1 matrix or frame of bool
            The label of each bag, or its candidates.
        groups : array-like of shape (n_bags,), default=None
            Bags of one group stay in one fold, and count as one towards the promise.
            By default, ``X.groups``.

        Returns
        -------
        self
            The fitted estimator.
        """
        check_number("alpha", self.alpha, "(0, 1)")
        estimator = FastMIPLClassifier() if self.estimator is None else self.estimator
        _check_estimator(estimator)
        bags = self._validate(X, reset=True)
        check_labels_unseen(
            bags, "ConformalBagClassifier(make_pipeline(transformer, classifier))"
        )
        if is_trainable(estimator):
            candidates = training_candidates(y, bags)
        else:
            candidates = _frozen_candidates(estimator, y, bags)
        mask, self.classes_ = candidates
        group_numbers = group_copies(number_groups(groups, bags), bags, mask)

        if is_trainable(estimator):
            rng = local_generator(self.random_state)
            splits = make_splits(self.cv, bags, mask.argmax(axis=1), group_numbers, rng)
            model = seeded_clone(estimator, int(rng.integers(2**31)))
            fit_fold = partial(_fit_fold, model, with_groups(bags, groups), candidates)
            self.estimators_ = run_folds(fit_fold, splits, self.n_jobs)
            held_out = [test for _, test in splits]
        else:
            self.estimators_, held_out = [estimator], [np.arange(len(bags))]
        self._calibrate(bags, mask, group_numbers.joined, held_out)
        return self

    def _calibrate(
        self, bags: Bags, mask: NDArray, groups: NDArray, held_out: list[NDArray]
    ) -> None:
        probabilities = np.empty(mask.shape)
        for model, test in zip(self.estimators_, held_out, strict=True):
            probabilities[test] = _probabilities(model, bags[test], self.classes_)
        weights = candidate_posterior(probabilities, mask)
        weights *= group_weights(groups)[:, None]
        self._rankings = [
            Ranking.of(-probabilities[test][mask[test]], weights[test][mask[test]])
            for test in held_out
        ]
        self._n_groups = count_groups(groups)
        self._had_candidates = bool(mask.sum(axis=1).max() > 1)
        if self._n_groups < (needed := bags_needed(self.alpha, None)):
            warnings.warn(
                f"alpha={self.alpha} needs {needed} distinct bags or groups, but there "
                f"are {self._n_groups}. Every set will hold every class.",
                FewBagsWarning,
                stacklevel=4,
            )

    def _validate(self, X: Any, reset: bool) -> Bags:
        require_finite = not may_take_nan(self.estimator)
        return validate_bags(self, X, reset=reset, require_finite=require_finite)

    def _probabilities_by_fold(self, X: Any) -> list[NDArray]:
        check_is_fitted(self)
        bags = self._validate(X, reset=False)
        return [_probabilities(m, bags, self.classes_) for m in self.estimators_]

    def predict_set(self, X: Any) -> NDArray:
        """Predict a set of labels for each bag.

        After a fit on plain labels, a set can be empty: no class is probable enough.
        After a fit on candidates, it always holds the class that :meth:`predict` gives.

        Parameters
        ----------
        X : Bags or sequence of 2-D arrays
            The bags.

        Returns
        -------
        ndarray of bool, shape (n_bags, n_classes)
            Whether each of ``classes_`` is in each bag's set.
        """
        check_number("alpha", self.alpha, "(0, 1)")
        by_fold = self._probabilities_by_fold(X)
        # Each model's answer is ranked only among the bags that it scored itself.
        reaching = np.sum(
            [
                r.weight_reaching(-p)
                for r, p in zip(self._rankings, by_fold, strict=True)
            ],
            axis=0,
        )
        sets = conformal_p_values(reaching, self._n_groups) > self.alpha
        if self._had_candidates:
            # Candidates hide confident mistakes, so they cannot justify an empty set.
            sets[np.arange(len(sets)), np.mean(by_fold, axis=0).argmax(axis=1)] = True
        return sets

    def predict_proba(self, X: Any) -> NDArray:
        """Compute class probabilities, as the mean over the folds' models.

        Parameters
        ----------
        X : Bags or sequence of 2-D arrays
            The bags.

        Returns
        -------
        ndarray of shape (n_bags, n_classes)
            One column for each of ``classes_``.
        """
        return np.mean(self._probabilities_by_fold(X), axis=0)

    def predict(self, X: Any) -> NDArray:
        """Predict the most probable class of each bag.

        Parameters
        ----------
        X : Bags or sequence of 2-D arrays
            The bags.

        Returns
        -------
        ndarray of shape (n_bags,)
            One of ``classes_`` for each bag.
        """
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Compute the share of predictions that lie inside their candidate set.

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
            For plain labels, the accuracy.
        """
        predicted = self.predict(X)
        weights = in_bag_order(sample_weight, X, "sample_weight")
        return share_inside(in_bag_order(y, X), predicted, self.classes_, weights)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = may_take_nan(self.estimator)
        return tags


def _check_estimator(estimator: Any) -> None:
    can_score = any(
        hasattr(estimator, m) for m in ("predict_proba", "decision_function")
    )
    if not (can_score and takes_bags(estimator)):
        raise ValueError(
            "estimator must be a classifier of bags, with predict_proba or "
            f"decision_function; got {estimator!r}. For a plain classifier, pass "
            "make_pipeline(BagPooling(), classifier)."
        )


def _frozen_candidates(estimator: Any, y: Any, bags: Bags) -> Candidates:
    """Read ``y`` in the classes of a fitted model, of which each bag needs one."""
    candidates = bag_candidates(y, bags, estimator.classes_)
    if not (is_known := candidates.mask.any(axis=1)).all():
        raise ValueError(
            f"No candidate of {describe_bag(bags.ids, is_known.argmin())} is among the "
            f"frozen estimator's classes, {candidates.classes.tolist()}."
        )
    return candidates


def _fit_fold(
    estimator: Any, bags: Bags, candidates: Candidates, train: NDArray, test: NDArray
) -> Any:
    """Fit a clone on the training bags, without the classes that they lack."""
    mask, classes = candidates.mask[train], candidates.classes
    if mask.sum(axis=1).max() == 1:
        return clone(estimator).fit(bags[train], classes[mask.argmax(axis=1)])
    is_used = mask.any(axis=0)
    y = candidate_frame(mask[:, is_used], classes[is_used])
    model = clone(estimator).fit(bags[train], y)
    if not np.array_equal(np.array(model.classes_, dtype=object), classes[is_used]):
        raise ValueError(
            f"y holds candidate sets, but {estimator!r} took them for several true "
            "labels. Use one that takes candidates, such as FastMIPLClassifier."
        )
    return model


def _probabilities(model: Any, bags: Bags, classes: NDArray) -> NDArray:
    """Return a column for each class, with zeros for those that ``model`` never saw."""
    if hasattr(model, "predict_proba"):
        known = model.predict_proba(bags)
    else:
        scores = model.decision_function(bags)
        known = softmax(
            np.c_[0 * scores, scores] if scores.ndim == 1 else scores, axis=1
        )
    probabilities = np.zeros((len(bags), len(classes)))
    probabilities[:, list(map(classes.tolist().index, model.classes_.tolist()))] = known
    return probabilities
