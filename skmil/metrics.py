"""Metrics and scorers for candidate labels, false-positive rates and instances."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.stats import rankdata
from sklearn.utils import assert_all_finite
from sklearn.utils.validation import check_array, check_consistent_length

from skmil._base.explanation import explain_by_class
from skmil._base.nesting import nested_estimators
from skmil._base.parameters import check_number
from skmil._base.wrappers import inner_models
from skmil._data.alignment import ids_in_index, join_by_id
from skmil._data.bags import Bags
from skmil._data.labels import as_candidates, as_indicators, share_inside
from skmil._data.positive_class import positive_column
from skmil._data.ragged import offsets_of, owners
from skmil._data.side_information import flatten_labels
from skmil._data.tables import column_names
from skmil._data.views import in_bag_order

__all__ = [
    "candidate_accuracy",
    "candidate_accuracy_scorer",
    "candidate_log_loss",
    "candidate_log_loss_scorer",
    "capped_recall",
    "false_positive_rate",
    "false_positive_rate_scorer",
    "instance_roc_auc",
    "instance_roc_auc_scorer",
    "make_capped_recall_scorer",
]


def candidate_accuracy(
    y_true: Any,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Compute the share of predictions that lie inside their candidate set.

    For plain labels this is the accuracy; for candidate sets, an upper bound on it.

    Parameters
    ----------
    y_true : labels, sequence of sets, 0/1 matrix or frame of bool
        The candidates of each bag.
    y_pred : array-like of shape (n_bags,)
        The predicted labels.
    labels : array-like of shape (n_classes,), default=None
        The class of each column of a bare matrix. By default 0, 1, 2 and so on.
    sample_weight : array-like of shape (n_bags,), default=None
        The weight of each bag.

    Returns
    -------
    float
        A share between 0 and 1.

    See Also
    --------
    candidate_log_loss : A measure of the predicted probabilities.

    Examples
    --------
    >>> from skmil.metrics import candidate_accuracy
    >>> candidate_accuracy([{"a", "b"}, {"b"}], ["a", "c"])
    0.5
    """
    weights = _in_order_of(y_true, sample_weight, "sample_weight")
    return share_inside(y_true, _in_order_of(y_true, y_pred, "y_pred"), labels, weights)


def candidate_log_loss(
    y_true: Any, y_proba: ArrayLike, *, labels: ArrayLike | None = None
) -> float:
    """Compute the mean of minus the log of the probability of the candidate set.

    For plain labels this is the log loss.

    Parameters
    ----------
    y_true : labels, sequence of sets, 0/1 matrix or frame of bool
        The candidates of each bag.
    y_proba : array-like of shape (n_bags, n_classes)
        The predicted probabilities.
    labels : array-like of shape (n_classes,), default=None
        The class of each column of ``y_proba``. By default those of ``y_true``, sorted.

    Returns
    -------
    float
        The loss; lower is better.

    See Also
    --------
    candidate_accuracy : A measure of the predicted labels.

    Examples
    --------
    >>> from skmil.metrics import candidate_log_loss
    >>> round(candidate_log_loss([{0, 1}, {2}], [[0.2, 0.3, 0.5]] * 2), 3)
    0.693
    """
    y_proba = _in_order_of(y_true, y_proba, "y_proba")
    probabilities = check_array(y_proba, dtype=np.float64, input_name="y_proba")
    mask, classes = as_candidates(y_true, classes=labels)
    if (
        labels is None
        and mask.shape[1] == len(columns := column_names(y_true) or [])
        and columns != classes.tolist()
    ):
        raise ValueError(
            "The columns of y_true are not sorted, so those of y_proba are ambiguous. "
            "Pass labels=estimator.classes_, or after cross_val_predict, "
            "labels=y_true.columns."
        )
    if mask.shape != probabilities.shape:
        raise ValueError(
            f"y_true has {len(mask)} bags and {mask.shape[1]} classes, but y_proba has "
            f"shape {probabilities.shape}. If y_true lacks some classes, pass "
            "labels=estimator.classes_."
        )
    inside = (probabilities * mask).sum(axis=1)
    return float(-np.log(inside.clip(np.finfo(np.float64).eps, 1)).mean())


def false_positive_rate(
    y_true: ArrayLike, y_pred: ArrayLike, *, pos_label: Any = None
) -> float:
    """Compute the share of negative bags that are called positive.

    Parameters
    ----------
    y_true : array-like of shape (n_bags,)
        The true labels.
    y_pred : array-like of shape (n_bags,)
        The predicted labels.
    pos_label : label, default=None
        The positive class. By default it follows :ref:`the rule <positive_class>` that
        the estimators use.

    Returns
    -------
    float
        A share between 0 and 1, or NaN if no bag is negative.

    See Also
    --------
    capped_recall : The recall, within a cap on this rate.

    Examples
    --------
    >>> from skmil.metrics import false_positive_rate
    >>> false_positive_rate([0, 0, 1], [1, 0, 1])
    0.5
    """
    is_positive, is_called = _binarise(y_true, y_pred, pos_label)
    return _share(is_called[~is_positive])


def capped_recall(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    max_fpr: float = 0.05,
    pos_label: Any = None,
) -> float:
    """Compute the recall, provided that the false-positive rate is within a cap.

    Over the cap, the result is minus the excess. So a search prefers any model that
    keeps the cap, and otherwise the one that comes closest.

    Parameters
    ----------
    y_true : array-like of shape (n_bags,)
        The true labels.
    y_pred : array-like of shape (n_bags,)
        The predicted labels.
    max_fpr : float, default=0.05
        The cap.
    pos_label : label, default=None
        The positive class. By default it follows :ref:`the rule <positive_class>` that
        the estimators use.

    Returns
    -------
    float
        The recall, or a negative number; NaN if the recall is undefined.

    See Also
    --------
    false_positive_rate : The rate that is capped.

    Examples
    --------
    >>> from skmil.metrics import capped_recall
    >>> capped_recall([0, 0, 1, 1], [0, 0, 1, 0])
    0.5
    >>> capped_recall([0, 0, 1, 1], [1, 0, 1, 1], max_fpr=0.25)
    -0.25
    """
    check_number("max_fpr", max_fpr, "[0, 1]")
    is_positive, is_called = _binarise(y_true, y_pred, pos_label)
    excess = _share(is_called[~is_positive]) - max_fpr
    return -excess if excess > 0 else _share(is_called[is_positive])


def instance_roc_auc(
    instance_labels: Any, scores: Any, *, within_bags: bool = False
) -> float:
    """Compute how well instance scores rank the instances known to be positive.

    This is the area under the ROC curve: the chance that a positive instance scores
    above a negative one. Instances of unknown label are left out.

    Parameters
    ----------
    instance_labels : sequence of 1-D arrays
        For each bag, 1, 0 or -1 (unknown) for each instance, as in
        ``Bags.instance_labels``.
    scores : sequence of 1-D arrays
        For each bag, the score of each instance. Higher means more likely positive.
    within_bags : bool, default=False
        Whether to compare only instances of the same bag, and average over the bags
        that hold both kinds. That measures each heat map on its own.

    Returns
    -------
    float
        1 for a perfect ranking, and 0.5 for chance.

    See Also
    --------
    instance_roc_auc_scorer : The same, from an estimator and bags.

    Examples
    --------
    >>> from skmil.metrics import instance_roc_auc
    >>> instance_roc_auc([[1, 0], [0, -1]], [[0.7, 0.1], [0.8, 0.9]])
    0.5
    """
    if instance_labels is None:
        raise ValueError("These bags have no instance_labels to compare the scores to.")
    scores = [np.asarray(s) for s in _in_order_of(instance_labels, scores, "scores")]
    if any(s.ndim != 1 for s in scores):
        raise ValueError("scores needs one 1-D array for each bag.")
    sizes = np.array([len(s) for s in scores])
    labels = flatten_labels(instance_labels, sizes, np.arange(len(sizes)))
    is_known = labels >= 0
    groups = owners(sizes) if within_bags else np.zeros(len(labels), dtype=np.int64)
    known_scores = np.concatenate(scores)[is_known]
    assert_all_finite(known_scores, input_name="scores")
    areas = _roc_areas(labels[is_known], known_scores, groups[is_known])
    if not len(areas):
        place = " in one bag" if within_bags else ""
        raise ValueError(f"instance_labels must hold both a 1 and a 0{place}.")
    return float(areas.mean())


def _roc_areas(labels: NDArray, scores: NDArray, groups: NDArray) -> NDArray:
    """Return the area of each group that holds both labels, from its rank sum."""
    sizes, n_positive = np.bincount(groups), np.bincount(groups, labels)
    by_group_then_score = groups * len(scores) + np.unique_inverse(scores)[1]
    ranks = rankdata(by_group_then_score) - offsets_of(sizes)[groups]
    pairs_won = np.bincount(groups, ranks * labels) - n_positive * (n_positive + 1) / 2
    pairs = n_positive * (sizes - n_positive)
    return pairs_won[pairs > 0] / pairs[pairs > 0]


def instance_roc_auc_scorer(estimator: Any, X: Bags, y: Any) -> float:
    """Score by :func:`instance_roc_auc`; pass this as ``scoring``.

    An instance's score is that of the instance model, if the estimator has one, and
    otherwise its contribution. With more than two classes, that is its largest
    contribution to any label or candidate of its bag.

    Parameters
    ----------
    estimator : estimator
        A fitted estimator with ``explain``, or a wrapper around one.
    X : Bags
        Bags with ``instance_labels``.
    y : labels, sequence of sets, 0/1 matrix or frame of bool
        Their labels.

    Returns
    -------
    float
        The area under the ROC curve of all labelled instances together.

    See Also
    --------
    skmil.io.explanation_table : The scores themselves, as a table.
    """
    explanations, classes = explain_by_class(estimator, X)
    if explanations[0].scores is not None:
        scores: list[Any] = [e.scores for e in explanations]
    elif classes is None or len(classes) == 1:
        scores = [e.contributions[:, 0] for e in explanations]
    else:
        mask = as_indicators(y, X, classes).mask
        mask[~mask.any(axis=1)] = True
        scores = [
            e.contributions[:, is_label].max(axis=1)
            for e, is_label in zip(explanations, mask, strict=True)
        ]
    return instance_roc_auc(getattr(X, "instance_labels", None), scores)


def candidate_accuracy_scorer(
    estimator: Any, X: Any, y: Any, sample_weight: ArrayLike | None = None
) -> float:
    """Score by :func:`candidate_accuracy`; pass this as ``scoring``.

    Parameters
    ----------
    estimator : classifier
        A fitted classifier.
    X : Bags or sequence of 2-D arrays
        The bags.
    y : labels, sequence of sets, 0/1 matrix or frame of bool
        Their candidates.
    sample_weight : array-like of shape (n_bags,), default=None
        The weight of each bag.

    Returns
    -------
    float
        The candidate accuracy.

    See Also
    --------
    candidate_log_loss_scorer : A score that separates models more finely.
    """
    predicted = estimator.predict(X)
    weights = in_bag_order(sample_weight, X, "sample_weight")
    return share_inside(in_bag_order(y, X), predicted, estimator.classes_, weights)


def candidate_log_loss_scorer(estimator: Any, X: Any, y: Any) -> float:
    """Score by minus :func:`candidate_log_loss`; pass this as ``scoring``.

    Parameters
    ----------
    estimator : classifier
        A fitted classifier with ``predict_proba``.
    X : Bags or sequence of 2-D arrays
        The bags.
    y : labels, sequence of sets, 0/1 matrix or frame of bool
        Their candidates.

    Returns
    -------
    float
        The negated loss, so that greater is better.

    See Also
    --------
    candidate_accuracy_scorer : The share of predictions inside the candidate set.
    """
    y, probabilities = in_bag_order(y, X), estimator.predict_proba(X)
    return -candidate_log_loss(y, probabilities, labels=estimator.classes_)


def false_positive_rate_scorer(estimator: Any, X: Any, y: ArrayLike) -> float:
    """Score by minus :func:`false_positive_rate`; pass this as ``scoring``.

    Parameters
    ----------
    estimator : classifier
        A fitted binary classifier. Its ``pos_label_``, if it has one, is used.
    X : Bags or sequence of 2-D arrays
        The bags.
    y : array-like of shape (n_bags,)
        Their labels.

    Returns
    -------
    float
        The negated rate, so that greater is better.

    See Also
    --------
    make_capped_recall_scorer : Score by the recall within a cap on that rate.
    """
    return -_score_binary(false_positive_rate, estimator, X, y)


def make_capped_recall_scorer(max_fpr: float = 0.05) -> Callable[..., float]:
    """Make a ``scoring`` argument from :func:`capped_recall`.

    Parameters
    ----------
    max_fpr : float, default=0.05
        The cap on the false-positive rate.

    Returns
    -------
    callable
        A scorer. It uses the estimator's ``pos_label_``, if that has one.

    See Also
    --------
    false_positive_rate_scorer : Score by the false-positive rate alone.
    """
    return partial(_score_binary, partial(capped_recall, max_fpr=max_fpr))


def _score_binary(
    metric: Callable[..., float], estimator: Any, X: Any, y: Any
) -> float:
    model, _ = inner_models(estimator)[0]
    # The second search finds the members of an ensemble, and a tuned threshold's own.
    given = [getattr(model, "pos_label_", None)] + [
        getattr(part, "pos_label", None) for part in nested_estimators(estimator)
    ]
    pos_label = next((label for label in given if label is not None), None)
    if pos_label is None:
        pos_label = estimator.classes_[positive_column(estimator.classes_, None)]
    return metric(in_bag_order(y, X), estimator.predict(X), pos_label=pos_label)


def _in_order_of(truth: Any, values: Any, name: str) -> Any:
    """Match ``values`` to ``truth`` by id, if both are indexed by ids."""
    ids = ids_in_index(truth)
    return values if ids is None else join_by_id(values, ids, name)


def _binarise(y_true: Any, y_pred: Any, pos_label: Any) -> tuple[NDArray, NDArray]:
    check_consistent_length(y_true, y_pred)
    truth = as_candidates(y_true)
    predicted = as_candidates(_in_order_of(y_true, y_pred, "y_pred"))
    if truth.mask.sum() > len(truth.mask):
        raise ValueError("y_true must hold one label for each bag, not candidate sets.")
    labels = {*truth.classes.tolist(), *predicted.classes.tolist()}
    if len(labels) == 1 and pos_label is None and not labels <= {-1, 0, 1}:
        raise ValueError(f"All labels are {labels.pop()!r}; pass pos_label.")
    if len(labels) == 1:
        labels.add(1 if pos_label is None else pos_label)
    classes = as_candidates([labels]).classes
    if len(classes) > 2:
        raise ValueError(f"Expected two classes, got {classes.tolist()}.")
    column = positive_column(classes, pos_label)
    is_positive, is_called = (
        found.mask @ (found.classes == classes[column]) for found in (truth, predicted)
    )
    return is_positive, is_called


def _share(flags: NDArray) -> float:
    return float(flags.mean()) if len(flags) else float("nan")
