"""The estimator that wraps an instance classifier in the c-rule."""

import warnings
from collections.abc import Iterator
from itertools import repeat
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit
from scipy.stats import false_discovery_control
from sklearn.base import MetaEstimatorMixin
from sklearn.linear_model import LogisticRegression
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from skmil._base.estimators import BinaryBagClassifier, all_or_nothing
from skmil._base.explanation import Explanation
from skmil._base.nesting import may_take_nan, takes_bags
from skmil._base.parameters import check_number, check_option
from skmil._base.validation import check_same_features, validate_bags
from skmil._data.bags import Bags
from skmil._data.groups import number_groups
from skmil._data.labels import binary_labels
from skmil._data.ragged import split
from skmil._data.side_information import flatten_labels
from skmil._data.tables import describe_bag
from skmil._data.views import in_bag_order, instance_columns, with_groups
from skmil.conformal.caching import call_cached
from skmil.conformal.cross_fitting import (
    Groups,
    check_labels_unseen,
    group_copies,
    is_trainable,
)
from skmil.conformal.ranks import bags_needed, count_groups
from skmil.crule._arguments import check_informative, checked
from skmil.crule._cuts import (
    Goal,
    lower_cuts_by_size,
    one_lower_cut,
    rank_negatives,
    upper_cuts,
)
from skmil.crule._instance_fitting import instance_targets
from skmil.crule._instance_rates import false_flag_rate, miss_rate
from skmil.crule._instance_scoring import (
    PRECOMPUTED,
    InstanceScorer,
    check_can_score,
    frozen_positive,
)
from skmil.crule._methods import BinomialRule, CalibratedRule, PublishedRule
from skmil.crule._out_of_fold import cross_fit
from skmil.crule._scored_bags import ScoredBags, count_flags, spread_sample
from skmil.crule._threshold import fit_at, search_threshold
from skmil.exceptions import FewBagsWarning

_MIN_SLOPE = 0.1
_MAX_CALIBRATION_BAGS = 20_000


class CRuleBagClassifier(MetaEstimatorMixin, BinaryBagClassifier):
    """Call a bag positive when enough of its instances are flagged.

    An instance classifier flags instances, and a bag of M instances is positive when
    its count reaches c(M). The default finds c from out-of-fold scores, so that at most
    ``alpha`` of new negative bags are called positive. The models of the folds also
    score new bags, whose count is the median of theirs. :ref:`crule_theory` says what
    the promise assumes.

    ``predict_proba`` is shifted so that 0.5 is the cut; the ``posterior`` of
    :meth:`report` is the probability under the training prevalence.

    Parameters
    ----------
    estimator : classifier, "precomputed" or None, default=None
        The instance classifier, with ``predict_proba``, ``decision_function`` or
        ``predict``. It is fitted to 0 and 1: the instance labels where there are some,
        else the bag's label. An estimator of bags is fitted on the bags and some lone
        negative instances, and scores an instance as a bag of one. A
        ``FrozenEstimator`` is not refitted, and must not have seen these bags.
        ``"precomputed"`` takes the one column of ``X`` as the scores. None is
        :class:`skmil.crule.DefaultInstanceModel`.
    alpha : float, default=0.05
        The highest acceptable share of negative bags called positive.
    beta : float, default=0.1
        The highest acceptable share of positive bags missed. ``predict`` aims for it
        where ``alpha`` leaves room; :meth:`triage` always keeps it.
    method : {"calibrated", "binomial", "published"}, default="calibrated"
        How c is found. ``"binomial"`` is the algorithm of Delgado (2025) with two
        faults mended; it keeps ``alpha`` only if instances err independently.
        ``"published"`` is that paper as printed.
    threshold : float or "auto", default="auto"
        An instance is flagged when its score is at least this. ``"auto"`` searches for
        the best under ``"calibrated"``. Under other methods, or if ``p`` or ``q`` is
        given, it is the classifier's own: 0.5 for probabilities, else 0.
    p : float, default=None
        The rate at which positive instances are missed, if known.
    q : float, default=None
        The rate at which negative instances are flagged, if known.
    confidence : float, default=None
        If given, ``alpha`` holds with this probability over training sets, and not only
        on average. The same goes for ``beta`` in :meth:`triage`.
    cv : int, splitter or iterable, default=5
        The folds for the out-of-fold scores. An integer gives shuffled, stratified
        folds that keep each bag and each group whole, and exact copies together.
    pos_label : label, default=None
        The positive class. By default the greater number, or the text whose partner is
        a word for absence; see :ref:`positive_class`.
    max_instances : int or "auto", default="auto"
        The most instances that the instance classifier is fitted on. Beyond that, it
        gets a random sample to which all bags contribute as evenly as they can.
        ``"auto"`` allows 2**25 feature values and, where instances inherit their bag's
        label, thins each bag to the median size or 16. Scoring always uses every
        instance, and an estimator of bags gets all bags.
    memory : str or joblib.Memory, default=None
        Where to cache the fitted folds, so that a search over ``alpha`` and ``beta``
        fits each instance classifier once. An entry is dropped when the data, the
        parameters, your own code inside ``estimator`` or a library's version changes.
    n_jobs : int, default=None
        The number of folds to fit in parallel, through joblib.
    random_state : int, RandomState or None, default=None
        Seeds the folds, and every part of ``estimator`` that has no seed of its own.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
        The two classes.
    pos_label_ : label
        The positive class.
    estimator_ : classifier or "precomputed"
        The instance classifier, fitted on all bags, to score instances with.
    estimators_ : list of classifiers
        Those that score new bags. Under the default method, they are the models of the
        folds (all but one, if their number is even); otherwise only ``estimator_``.
    threshold_ : float
        The score from which an instance is flagged.
    p_ : float
        The miss rate among labelled positive instances; without any, a
        mixture-proportion estimate. The promise on ``alpha`` does not rest on it.
    q_ : float
        The flagged share of the instances in negative bags.
    n_features_in_ : int
        The number of features seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if ``X`` had any.

    See Also
    --------
    ConformalBagClassifier : Sets of labels that hold the true one, for several classes.
    skmil.crule.DefaultInstanceModel : The instance classifier used by default.
    skmil.plot.CRuleDisplay : The picture of counts, sizes and c(M).

    References
    ----------
    .. [1] R. Delgado (2025). Controlling false positives in multiple instance
       learning: The "c-rule" approach. International Journal of Approximate
       Reasoning 179, 109367.
    .. [2] V. Vovk (2015). Cross-conformal predictors. Annals of Mathematics and
       Artificial Intelligence 74.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skmil import CRuleBagClassifier
    >>> from skmil.datasets import make_mil_bags
    >>> table = make_blobs(10_000, centers=[[0, 0], [4, 4]], random_state=0)
    >>> bags, y = make_mil_bags(*table, random_state=0)
    >>> rule = CRuleBagClassifier(LogisticRegression(), random_state=0)
    >>> rule.fit(bags[:150], y[:150]).score(bags[150:], y[150:]) > 0.9
    True
    """

    # With metadata routing on, a search hands its groups to the inner folds unasked.
    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(
        self,
        estimator: Any = None,
        *,
        alpha: float = 0.05,
        beta: float = 0.1,
        method: str = "calibrated",
        threshold: float | str = "auto",
        p: float | None = None,
        q: float | None = None,
        confidence: float | None = None,
        cv: Any = 5,
        pos_label: Any = None,
        max_instances: int | str = "auto",
        memory: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.alpha = alpha
        self.beta = beta
        self.method = method
        self.threshold = threshold
        self.p = p
        self.q = q
        self.confidence = confidence
        self.cv = cv
        self.pos_label = pos_label
        self.max_instances = max_instances
        self.memory = memory
        self.n_jobs = n_jobs
        self.random_state = random_state

    @all_or_nothing
    def fit(
        self,
        X: Any,
        y: Any,
        groups: ArrayLike | None = None,
        instance_labels: Any = None,
    ) -> Self:
        """Fit the instance classifier, and find c for each bag size.

        Parameters
        ----------
        X : Bags or sequence of 2-D arrays
            The bags.
        y : array-like of shape (n_bags,)
            Their labels, of two classes.
        groups : array-like of shape (n_bags,), default=None
            Bags of one group stay in one fold, and count as one towards the promise.
            By default, ``X.groups``.
        instance_labels : sequence of 1-D arrays, default=None
            For each bag, 1, 0 or -1 (unknown) for each instance. By default,
            ``X.instance_labels``.

        Returns
        -------
        self
            The fitted estimator.
        """
        self._check_parameters()
        bags = validate_bags(
            self, X, reset=True, require_finite=not may_take_nan(self.estimator)
        )
        is_positive, self.classes_, self.pos_label_ = binary_labels(
            y, bags, self.pos_label
        )
        given = number_groups(groups, bags)
        check_labels_unseen(
            bags, "CRuleBagClassifier(make_pipeline(transformer, classifier))"
        )
        labels = _check_instance_labels(instance_labels, bags, is_positive)
        is_calibrated = self.method == "calibrated"
        # Bags with equal scores, such as all zeros, need not be copies.
        if is_calibrated and not isinstance(self.estimator, str):
            group_numbers = group_copies(given, bags, np.c_[~is_positive, is_positive])
        else:
            group_numbers = Groups(given, given)

        if is_trainable(self.estimator):
            scorer, fold_models, scores = call_cached(
                cross_fit,
                self.memory,
                self.estimator,
                with_groups(bags, groups) if takes_bags(self.estimator) else bags,
                self.n_jobs,
                is_positive=is_positive,
                targets=instance_targets(bags, is_positive, labels),
                groups=group_numbers,
                cv=list(self.cv) if isinstance(self.cv, Iterator) else self.cv,
                max_instances=self.max_instances,
                random_state=self.random_state,
                align=is_calibrated,
            )
        else:
            scorer = self._ready_scorer(self.estimator, bags)
            fold_models, scores = [scorer], scorer.score(bags)
        self.estimator_ = scorer.estimator
        # Only an odd number of models has a median that is one model's own count.
        n_voting = len(fold_models) - (len(fold_models) % 2 == 0)
        self._scorers = fold_models[:n_voting] if is_calibrated else [scorer]
        self._fit_rule(
            ScoredBags(scores, bags.sizes, is_positive, group_numbers.joined), labels
        )
        return self

    @property
    def estimators_(self) -> list[Any]:
        """The instance classifiers that score new bags."""
        return [scorer.estimator for scorer in self._scorers]

    def _check_parameters(self) -> None:
        check_number("alpha", self.alpha, "(0, 1)")
        check_number("beta", self.beta, "(0, 1)")
        check_option("method", self.method, ("calibrated", "binomial", "published"))
        if isinstance(self.estimator, str):
            check_option("A text estimator", self.estimator, [PRECOMPUTED])
        elif self.estimator is not None:
            check_can_score(self.estimator)
        if self.threshold != "auto":
            check_number('threshold, unless "auto",', self.threshold, "(-inf, inf)")
        if self.max_instances != "auto":
            check_number("max_instances", self.max_instances, "[2, inf)", whole=True)
        for name, interval in (
            ("p", "[0, 1)"),
            ("q", "[0, 1)"),
            ("confidence", "(0, 1)"),
        ):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), interval)
        check_informative(self.p or 0, self.q or 0)
        if self.confidence is not None and self.method != "calibrated":
            raise ValueError('confidence needs method="calibrated".')

    def _ready_scorer(self, estimator: Any, bags: Bags) -> InstanceScorer:
        if not isinstance(estimator, str):
            check_same_features(estimator, bags)
            label = frozen_positive(estimator, self.classes_, self._positive)
            return InstanceScorer.of(estimator, label)
        if self.n_features_in_ != 1:
            raise ValueError(
                'With estimator="precomputed", each bag is one column of scores, but X '
                f"has {self.n_features_in_} features."
            )
        return InstanceScorer.of(estimator)

    def _fit_rule(self, bags: ScoredBags, labels: NDArray | None) -> None:
        goal = Goal(self.alpha, self.beta, self.confidence)
        is_calibrated = self.method == "calibrated"
        threshold: Any = None if self.threshold == "auto" else float(self.threshold)
        if threshold is None and not (is_calibrated and self.p is self.q is None):
            threshold = self._scorers[0].natural_threshold(bags.scores)

        self._rule: BinomialRule
        if is_calibrated:
            _warn_if_few(bags.groups[~bags.is_positive], goal)
            if threshold is None:
                threshold, null_model, evidence = search_threshold(bags, goal)
            else:
                null_model, evidence = fit_at(threshold, bags, self.q)
            negatives = rank_negatives(evidence, bags, goal)
            cuts = upper_cuts(negatives, evidence, bags, goal)
            p, q = self._fit_rates(bags, threshold, labels)
            self._rule = CalibratedRule(
                p, q, self.alpha, self.beta, null_model, cuts, negatives
            )
            self._lower_cuts = lower_cuts_by_size(evidence, bags, goal)
        else:
            rule = BinomialRule if self.method == "binomial" else PublishedRule
            p, q = self._fit_rates(bags, threshold, labels)
            self._rule = rule(p, q, self.alpha, self.beta)
            evidence = self._rule.evidence(bags.counts(threshold), bags.sizes)
            self._lower_cuts = one_lower_cut(evidence, bags, goal)
        self.threshold_ = threshold
        self._slope, self._intercept = _fit_log_odds(evidence, bags.is_positive)

    def _fit_rates(
        self, bags: ScoredBags, threshold: float, labels: NDArray | None
    ) -> tuple[float, float]:
        """Set ``p_`` and ``q_``, and return them as the algorithms can use them."""
        self.p_ = miss_rate(bags, threshold, labels) if self.p is None else self.p
        self.q_ = false_flag_rate(bags, threshold) if self.q is None else self.q
        if self.p is not None:
            check_informative(self.p_, self.q_)
        # Estimates on noise reach p + q = 1, where Algorithm 2 would divide by zero.
        q = min(self.q_, 1 - 2e-9)
        return min(self.p_, 1 - 1e-9 - q), q

    def _validate(self, X: Any) -> Bags:
        check_is_fitted(self)
        require_finite = not self._scorers[0].takes_nan
        return validate_bags(self, X, reset=False, require_finite=require_finite)

    def _count(self, X: Any) -> tuple[NDArray, NDArray]:
        """Return each bag's median count over the models, and its size."""
        bags = self._validate(X)
        counts = [
            count_flags(scorer.score(bags) >= self.threshold_, bags.sizes)
            for scorer in self._scorers
        ]
        if not (is_known := self._rule.knows_size(bags.sizes)).all():
            _warn_of_unknown_sizes(bags, is_known)
        return np.sort(counts, axis=0)[len(counts) // 2], bags.sizes

    def _log_odds(self, X: Any) -> NDArray:
        counts, sizes = self._count(X)
        return self._slope * self._rule.evidence_over_cut(counts, sizes)

    def p_values(self, X: Any) -> NDArray:
        """Compute conformal p-values for the hypothesis that a bag is negative.

        A negative bag gets at most t with a probability of at most t, under the
        assumptions of :ref:`crule_theory`. No p-value is below 1 / (n + 1), for n
        negative training bags or groups.

        Parameters
        ----------
        X : Bags or sequence of 2-D arrays
            The bags.

        Returns
        -------
        ndarray of shape (n_bags,)
            The p-values.

        See Also
        --------
        select : Choose bags by these p-values.
        """
        counts, sizes = self._count(X)
        if not isinstance(self._rule, CalibratedRule):
            raise ValueError(
                'Conformal p-values need method="calibrated". For the binomial tail, '
                "see the column p_value of report."
            )
        return self._rule.p_values(counts, sizes)

    def select(self, X: Any, fdr: float = 0.1) -> NDArray:
        """Choose the bags to follow up, at a given false discovery rate.

        This is the Benjamini-Hochberg procedure on :meth:`p_values`. So, unlike every
        other result, a bag's fate depends on the others in ``X``.

        Parameters
        ----------
        X : Bags or sequence of 2-D arrays
            The whole batch of bags.
        fdr : float, default=0.1
            The highest acceptable expected share of negative bags among those chosen.

        Returns
        -------
        ndarray of bool, shape (n_bags,)
            Whether each bag is chosen.

        See Also
        --------
        scipy.stats.false_discovery_control : The procedure.

        References
        ----------
        .. [1] S. Bates, E. Candes, L. Lei, Y. Romano and M. Sesia (2023). Testing for
           outliers with conformal p-values. The Annals of Statistics 51.
        """
        check_number("fdr", fdr, "(0, 1)")
        return np.atleast_1d(false_discovery_control(self.p_values(X)) <= fdr)

    def triage(self, X: Any) -> NDArray:
        """Sort bags into positive, negative and undecided.

        At most ``beta`` of positive bags get -1 and, under the default method, at most
        ``alpha`` of negative bags get +1, however weak the classifier is. With fewer
        than ``1 / beta - 1`` positive training bags or groups, no bag gets -1.

        The default method keeps both rates within each band of sizes, and leaves a bag
        undecided if the training bags cannot vouch for its size.

        Parameters
        ----------
        X : Bags or sequence of 2-D arrays
            The bags.

        Returns
        -------
        ndarray of int, shape (n_bags,)
            +1 for positive, -1 for negative, and 0 for undecided.
        """
        counts, sizes = self._count(X)
        is_positive = self._rule.evidence_over_cut(counts, sizes) > 0
        is_negative = self._rule.evidence(counts, sizes) < self._lower_cuts.at(sizes)
        return np.where(is_positive, self._rule.knows_size(sizes), -1 * is_negative)

    def report(self, X: Any) -> dict[str, NDArray]:
        """Run Algorithms 1 and 2 on each bag.

        Parameters
        ----------
        X : Bags or sequence of 2-D arrays
            The bags.

        Returns
        -------
        dict of ndarray of shape (n_bags,)
            The columns ``n_instances``, ``n_flagged``, ``c``, ``n_positive``,
            ``p_value``, ``false_positive_rate``, ``false_negative_rate``, ``feasible``
            and ``posterior``, which :ref:`crule_report` defines.
        """
        counts, sizes = self._count(X)
        log_odds = self._slope * self._rule.evidence(counts, sizes) + self._intercept
        return self._rule.report(counts, sizes) | {"posterior": expit(log_odds)}

    def boundary(self, n_instances: ArrayLike) -> dict[str, NDArray]:
        """Tabulate the rule for some bag sizes.

        Parameters
        ----------
        n_instances : array-like of int, shape (n_sizes,)
            The sizes.

        Returns
        -------
        dict of ndarray of shape (n_sizes,)
            ``n_instances``; ``c``, the count from which a bag is positive; and
            ``c_undecided``, the count below which :meth:`triage` calls it negative.
        """
        check_is_fitted(self)
        if isinstance(self._rule, PublishedRule):
            raise ValueError(
                'Under method="published", c depends on the count as well as the size, '
                "so there is no boundary. See the column c of report."
            )
        sizes = checked(n_instances=n_instances)[0].ravel()
        c = self._rule.c(np.zeros_like(sizes), sizes)
        undecided = self._rule.first_count_above(self._lower_cuts.at(sizes), sizes)
        return {"n_instances": sizes, "c": c, "c_undecided": np.minimum(undecided, c)}

    def explain(self, X: Any) -> list[Explanation]:
        """Show which instances are flagged.

        Parameters
        ----------
        X : Bags or sequence of 2-D arrays
            The bags.

        Returns
        -------
        list of Explanation
            One for each bag. ``contributions`` is one column of flags, which sum to the
            count. ``scores`` holds the scores behind them, from the one of
            ``estimators_`` whose count for that bag is the median.
        """
        bags = self._validate(X)
        by_model = np.array([scorer.score(bags) for scorer in self._scorers])
        counts = [count_flags(row >= self.threshold_, bags.sizes) for row in by_model]
        median_model = np.argsort(counts, axis=0, kind="stable")[len(counts) // 2]
        scores = by_model[median_model.repeat(bags.sizes), np.arange(bags.n_instances)]
        flags = split(1.0 * (scores[:, None] >= self.threshold_), bags.offsets)
        baselines, parts = np.zeros((len(bags), 1)), split(scores, bags.offsets)
        return list(map(Explanation, flags, baselines, repeat(None), parts))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__"):
            inner = get_tags(self.estimator).input_tags
            tags.input_tags.sparse = inner.sparse
            tags.input_tags.allow_nan = inner.allow_nan
            tags.input_tags.positive_only = inner.positive_only
        return tags


def _check_instance_labels(
    given: Any, bags: Bags, is_positive: NDArray
) -> NDArray | None:
    """Return one label for each instance, checked against the labels of the bags."""
    if given is None:
        labels = instance_columns(bags).get("instance_labels")
    else:
        ordered = in_bag_order(given, bags, "instance_labels")
        labels = flatten_labels(ordered, bags.sizes, bags.ids)
    if labels is None:
        return None
    has_witness = count_flags(labels == 1, bags.sizes) > 0
    if (is_wrong := has_witness & ~is_positive).any():
        raise ValueError(
            f"instance_labels mark a positive instance in "
            f"{describe_bag(bags.ids, is_wrong.argmax())}, which is negative. Correct "
            "one of the two labels, or set pos_label to the class that holds them."
        )
    return labels


def _warn_if_few(negative_groups: NDArray, goal: Goal) -> None:
    needed, found = (
        bags_needed(goal.alpha, goal.confidence),
        count_groups(negative_groups),
    )
    if found < needed:
        at = f" at confidence={goal.confidence}" if goal.confidence else ""
        unit = "negative bags" if found == len(negative_groups) else "negative groups"
        warnings.warn(
            f"alpha={goal.alpha}{at} needs {needed} {unit}, but there are "
            f"{found}. The cut rests on the model of the counts instead, and the "
            "false-positive rate may exceed alpha.",
            FewBagsWarning,
            stacklevel=5,
        )


def _warn_of_unknown_sizes(bags: Bags, is_known: NDArray) -> None:
    first = is_known.argmin()
    warnings.warn(
        f"No negative training bag is similar in size to {(~is_known).sum()} of these "
        f"bags, such as {describe_bag(bags.ids, first)} with {bags.sizes[first]} "
        "instances. Their c is carried over, cautiously, from the nearest size in "
        "training: alpha is not promised, more positive bags may be missed, and triage "
        "gives none of them +1. Add training bags of such sizes.",
        FewBagsWarning,
        stacklevel=4,
    )


def _fit_log_odds(evidence: NDArray, is_positive: NDArray) -> tuple[float, float]:
    """Return the slope and intercept of the log-odds, as a line in the evidence."""
    kept = spread_sample(is_positive, per_class=_MAX_CALIBRATION_BAGS)
    labels = is_positive[kept]
    weights = np.bincount(is_positive) / np.bincount(labels)
    line = LogisticRegression(C=10)
    line.fit(evidence[kept, None], labels, weights[labels.astype(np.intp)])
    # More flags must never lower the probability, even where they carry no signal.
    slope = max(line.coef_.item(), _MIN_SLOPE)
    return slope, line.intercept_.item() + (line.coef_.item() - slope) * evidence.mean()
