"""CRuleBagClassifier's instance models, folds and outputs."""

import numpy as np
import pandas as pd
import pytest
from helpers import planted, quick_mipl, quick_rule, scaled_logistic, scored
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.stats import betabinom
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.datasets import make_classification
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skmil import (
    Bags,
    CRuleBagClassifier,
    FastMIPLClassifier,
    MILogisticRegression,
    PerInstance,
    crule,
)
from skmil.datasets import make_mil_bags
from skmil.exceptions import FewBagsWarning
from skmil.io import load_bags, save_bags


class Spy(ClassifierMixin, BaseEstimator):
    """Flag by the second feature, with predict alone, and record each fit."""

    fits = ()

    def fit(self, X, y):
        self.classes_, self.seen_ = np.unique(y), np.array(X)
        Spy.fits.append((self.seen_, np.array(y)))
        return self

    def predict(self, X):
        self.scored_ = np.array(X)
        Spy.overlaps.append(np.isin(X[:, 0], self.seen_[:, 0]).any())
        return (X[:, 1] > 3).astype(int)


@pytest.fixture(autouse=True)
def _reset_spy():
    Spy.fits, Spy.overlaps = [], []


def witness_marks(bags, y):
    return [
        (np.arange(size) < 2 * label).astype(int)
        for size, label in zip(bags.sizes, y, strict=True)
    ]


@pytest.mark.parametrize(
    "estimator",
    [
        None,
        RidgeClassifier(),
        LinearRegression(),
        Spy(),
        HistGradientBoostingClassifier(max_iter=10),
        GridSearchCV(LogisticRegression(), {"C": [0.1, 1]}, cv=2),
        quick_mipl(),
        make_pipeline(PerInstance(StandardScaler()), MILogisticRegression()),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_every_kind_of_instance_model(estimator, binary):
    assert (
        quick_rule(estimator=estimator).fit(*binary).score(*planted(200, seed=1)) > 0.9
    )


@pytest.mark.parametrize("own_labels", [[0, 1], [-1, 1], ["normal", "cancer"]])
@pytest.mark.parametrize("model", [LogisticRegression, RidgeClassifier])
def test_a_frozen_model_is_used_as_it_is(own_labels, model, binary):
    table = planted(60, seed=2)[0].instances()
    frozen = FrozenEstimator(
        model().fit(table, np.array(own_labels)[1 * (table[:, 1] > 3)])
    )
    coefficients, y = frozen.coef_.copy(), np.array(["normal", "cancer"])[binary[1]]
    rule = quick_rule(estimator=frozen, pos_label="cancer").fit(binary[0], y)
    assert rule.score(binary[0], y) > 0.95
    assert_array_equal(rule.estimator_.coef_, coefficients)


def test_a_frozen_model_must_have_the_same_features(binary):
    table = pd.DataFrame(np.eye(6), columns=list("abcdef"))
    frozen = FrozenEstimator(LogisticRegression().fit(table, [0, 1] * 3))
    with pytest.raises(ValueError, match="Feature 0 is 'f', but was 'a'"):
        quick_rule(estimator=frozen).fit(
            Bags(binary[0], feature_names=list("fedcba")), binary[1]
        )


def test_infinite_scores(binary):
    class Sure(Spy):
        def decision_function(self, X):
            return np.where(X[:, 1] > 3, np.inf, -np.inf)

    assert quick_rule(estimator=Sure()).fit(*binary).score(*binary) > 0.95


def test_the_default_model_ignores_global_settings(binary):
    with config_context(transform_output="pandas", enable_metadata_routing=True):
        assert quick_rule(estimator=None, cv=2).fit(*binary).score(*binary) > 0.9


def test_a_supervised_transformer_must_go_inside(binary):
    steps = PerInstance(SelectKBest(k=2)), PerInstance(StandardScaler())
    with pytest.raises(ValueError, match="Move it inside"):
        make_pipeline(*steps, quick_rule()).fit(*binary)
    selector = clone(steps[0]).fit(binary[0][:60], binary[1][:60])
    for seen in binary[0], list(binary[0])[::-1]:
        with pytest.raises(ValueError, match="Move it inside"):
            quick_rule().fit(selector.transform(seen), binary[1])
    quick_rule().fit(selector.transform(binary[0][60:]), binary[1][60:])
    inside = make_pipeline(SelectKBest(k=2), LogisticRegression())
    assert quick_rule(estimator=inside).fit(*binary).score(*binary) > 0.9


@pytest.mark.parametrize("cv", [KFold(3), GroupKFold(3), KFold(3).split(range(120))])
def test_other_folds_without_groups(binary, tmp_path, cv):
    assert quick_rule(cv=cv, memory=str(tmp_path)).fit(*binary).score(*binary) > 0.9


def test_sparse_bags_and_nan_pass_through(binary):
    bags, y = binary
    thin = [sparse.csr_array(bag * (bag > 1)) for bag in bags]
    for estimator in LogisticRegression(), None:
        assert quick_rule(estimator=estimator).fit(thin, y).score(thin, y) > 0.9
    holed = [np.where(bag < -1, np.nan, bag) for bag in bags]
    rule = quick_rule(estimator=HistGradientBoostingClassifier(max_iter=10))
    assert rule.fit(holed, y).score(holed, y) > 0.9


def test_an_attention_model_scores_lone_instances_sensibly():
    table = make_classification(
        40_000,
        n_informative=8,
        n_clusters_per_class=1,
        weights=[0.95],
        flip_y=0,
        class_sep=2,
        random_state=0,
    )
    bags, y = make_mil_bags(
        *table, n_bags=500, bag_size=(20, 60), witness_rate=0.04, random_state=0
    )
    rule = quick_rule(estimator=FastMIPLClassifier(), cv=3).fit(
        list(bags[:200]), y[:200]
    )
    assert rule.score(bags[200:], y[200:]) > 0.85  # Without lone negatives, about 0.7.


def test_a_learner_of_bags_whose_scale_varies_between_folds():
    class Fickle(MILogisticRegression):
        def fit(self, X, y):
            super().fit(X, y)
            self.intercept_ += 8 * (X.n_instances % 3 - 1)
            return self

    (bags, y), (new, new_y) = (planted(n, n_witnesses=0, seed=n) for n in (300, 1000))
    for tables, labels in (bags, y), (new, new_y):
        for table, label in zip(tables, labels, strict=True):
            table[0, 0] += 3.5 * label
    fickle, steady = (
        quick_rule(estimator=model).fit(bags, y).score(new, new_y)
        for model in (Fickle(), MILogisticRegression())
    )
    assert fickle > steady - 0.03 > 0.8


def test_covariates_reach_a_learner_of_bags(binary):
    bags = Bags(binary[0], covariates=np.arange(120) % 3)
    rule = quick_rule(estimator=quick_mipl()).fit(bags, binary[1])
    assert rule.estimator_.covariate_coef_.shape == (2, 1)
    assert rule.score(bags, binary[1]) > 0.9


@pytest.fixture
def patients(binary):
    """Two bags for each patient, whose number is the first feature."""
    groups = np.arange(120) // 2
    tables = [
        np.c_[np.full(len(bag), g), bag[:, 1:]]
        for bag, g in zip(binary[0], groups, strict=True)
    ]
    return Bags(tables), binary[1], groups


def test_inner_folds_keep_patients_whole(patients):
    bags, y, groups = patients
    quick_rule(estimator=Spy()).fit(bags, y)
    assert any(Spy.overlaps)
    Spy.overlaps = []
    quick_rule(estimator=Spy()).fit(bags, y, groups=groups)
    quick_rule(estimator=Spy(), cv=GroupKFold(3)).fit(bags, y, groups=groups)
    search = GridSearchCV(
        quick_rule(estimator=Spy()), {"beta": [0.1]}, cv=GroupKFold(2)
    )
    search.fit(Bags(bags, groups=groups), y, groups=groups)
    with config_context(enable_metadata_routing=True):
        search.fit(bags, y, groups=groups)
    assert len(Spy.overlaps) > 40
    assert not any(Spy.overlaps)


def test_groups_reach_a_learner_of_bags_that_are_in_a_file(patients, tmp_path):
    class Watched(MILogisticRegression):
        def fit(self, X, y):
            assert X.is_file_backed
            patient = [bag[0, 0] for bag in X]
            seen.append(np.array_equal(X.groups, patient))
            return super().fit(X, y)

    (bags, y, groups), seen = patients, []
    save_bags(tmp_path / "a.bags", bags)
    reversed_bags = load_bags(tmp_path / "a.bags")[::-1]
    quick_rule(estimator=Watched()).fit(reversed_bags, y[::-1], groups=groups[::-1])
    assert seen == [True] * 6


@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
@pytest.mark.parametrize(
    ("cv", "groups", "message"),
    [
        (
            KFold(3, shuffle=True, random_state=0),
            np.arange(120) // 2,
            "StratifiedGroupKFold",
        ),
        (ShuffleSplit(2, random_state=0), None, "every bag exactly once"),
        (5, np.arange(120) % 3, "only 3. Lower cv"),
        (121, None, "only 120. Lower cv"),
        (5, [None] + [1] * 119, "groups has no value for bag 0"),
    ],
)
def test_bad_folds(binary, cv, groups, message):
    with pytest.raises(ValueError, match=message):
        quick_rule(cv=cv).fit(*binary, groups=groups)


def test_bad_labels(binary):
    bags, y = binary
    with pytest.raises(ValueError, match="at least 2 bags or groups"):
        quick_rule().fit(bags, np.arange(120) == 0)
    with pytest.raises(ValueError, match="3 classes.*OneVsRestClassifier"):  # noqa: RUF043
        quick_rule().fit(bags, np.arange(120) % 3)
    with pytest.raises(
        ValueError, match=f"positive instance in bag {y.argmin()}, which is neg"
    ):
        quick_rule().fit(bags, y, instance_labels=witness_marks(bags, 1 + 0 * y))
    with pytest.raises(ValueError, match="flat vector"):
        quick_rule().fit(bags, y, instance_labels=y.repeat(bags.sizes))


def test_witnesses_in_the_negative_class_are_pointed_out_once(binary):
    with pytest.warns(UserWarning, match="You may want pos_label=0") as caught:
        quick_rule(estimator=None, cv=2).fit(binary[0], 1 - binary[1])
    assert len(caught) == 1


def test_the_model_trains_on_the_best_labels_at_hand(binary):
    bags, y = binary
    marks = witness_marks(bags, y)
    hidden = [np.r_[m[:1], -np.ones(len(m) - 1)] for m in marks]
    n_positives = []
    for labels in None, marks, hidden:
        Spy.fits = []
        quick_rule(estimator=Spy()).fit(Bags(bags, instance_labels=labels), y)
        n_positives.append(Spy.fits[0][1].sum())
    assert n_positives == [bags.sizes[y == 1].sum(), 2 * y.sum(), y.sum()]


def test_a_large_table_is_sampled_evenly_over_the_bags(patients):
    bags, y, _ = patients
    bags = Bags([bags[0].repeat(1000, axis=0), *bags[1:]])
    rule = quick_rule(estimator=Spy(), max_instances=480).fit(bags, y)
    assert max(len(table) for table, _ in Spy.fits) <= 480
    assert np.bincount(Spy.fits[0][0][:, 0].astype(int)).tolist() == [8] * 60
    assert len(rule.explain(bags)[0].scores) == bags.sizes[0]


def test_a_huge_bag_does_not_drown_out_the_others(binary):
    bags = Bags([binary[0][0].repeat(1000, axis=0), *binary[0][1:]])
    quick_rule(estimator=Spy()).fit(bags, binary[1])
    assert len(Spy.fits[0][0]) == 16 + bags.sizes[1:].sum()


def test_n_jobs_changes_nothing(binary):
    serial, parallel = (quick_rule(n_jobs=n).fit(*binary) for n in (1, 2))
    assert_allclose(parallel.predict_proba(binary[0]), serial.predict_proba(binary[0]))


@pytest.fixture(scope="module")
def scores():
    rng, y = np.random.default_rng(0), np.arange(600) % 2
    return scored(rng.integers(1, 60, 600), y, rng, shift=2, correlation=0.1)[0], y


@pytest.mark.parametrize("method", ["calibrated", "binomial", "published"])
def test_all_outputs_tell_one_story(method, scores):
    bags, y = scores
    rule = CRuleBagClassifier("precomputed", method=method, threshold=0.9).fit(bags, y)
    report, predicted = rule.report(bags), rule.predict(bags) == 1
    assert {len(column) for column in report.values()} == {600}
    assert_array_equal(report["n_flagged"], [(bag >= 0.9).sum() for bag in bags])
    assert_array_equal(
        report["n_flagged"], [e.contributions.sum() for e in rule.explain(bags)]
    )
    assert_array_equal(predicted, report["n_flagged"] >= report["c"])
    assert_array_equal(predicted, rule.predict_proba(bags)[:, 1] > 0.5)
    assert_array_equal(predicted, rule.triage(bags) == 1)
    assert (report["p_value"] <= report["false_positive_rate"])[predicted].all()
    if method != "calibrated":
        assert report["false_positive_rate"].max() <= 0.05
    assert report["false_negative_rate"][report["feasible"]].max() <= 0.1
    assert report["posterior"].mean() == pytest.approx(0.5, abs=0.01)
    if method != "published":
        boundary = rule.boundary(bags.sizes)
        assert_array_equal(boundary["c"], report["c"])
        assert_array_equal(
            report["n_flagged"] < boundary["c_undecided"], rule.triage(bags) == -1
        )


@pytest.mark.parametrize(
    ("method", "module"), [("binomial", crule), ("published", crule.published)]
)
def test_the_papers_methods_are_the_two_algorithms(method, module, scores):
    bags, y = scores
    rule = CRuleBagClassifier("precomputed", method=method, p=0.2, q=0.1, threshold=0.9)
    report = rule.fit(bags, y).report(bags)
    positives = module.estimate_positives(
        bags.sizes, report["n_flagged"] / bags.sizes, 0.2, 0.1
    )
    assert (rule.p_, rule.q_, rule.threshold_) == (0.2, 0.1, 0.9)
    assert_array_equal(report["n_positive"], positives)
    assert_array_equal(
        [report["c"], report["feasible"]],
        module.optimal_c(bags.sizes, positives, 0.2, 0.1, 0.05, 0.1),
    )


@pytest.mark.parametrize("cv", [2, 5])
def test_a_count_is_the_median_over_the_folds_models(binary, cv):
    rule = quick_rule(estimator=ExtraTreesClassifier(3), cv=cv).fit(*binary)
    bags, _ = planted(50, seed=1)
    scores = [[m.predict_proba(bag)[:, 1] for m in rule.estimators_] for bag in bags]
    counts = [(np.array(s) >= rule.threshold_).sum(axis=1) for s in scores]
    assert_array_equal(rule.report(bags)["n_flagged"], np.median(counts, axis=1))
    for explanation, own, count in zip(rule.explain(bags), scores, counts, strict=True):
        assert explanation.contributions.sum() == np.median(count)
        assert any(np.array_equal(explanation.scores, row) for row in own)


@pytest.mark.filterwarnings("ignore:No negative training bag")
@pytest.mark.parametrize(("shift", "correlation"), [(1, 0.4), (2, 0), (8, 0)])
def test_the_boundary_is_where_the_answers_change(shift, correlation):
    rng, y = np.random.default_rng(0), np.arange(800) % 2
    sizes = np.exp(rng.uniform(1.5, 6, 800))
    bags, _ = scored(sizes.astype(int), y, rng, shift=shift, correlation=correlation)
    rule = CRuleBagClassifier("precomputed").fit(bags, y)
    boundary = rule.boundary(np.r_[1:60, 60:1200:17])
    sizes = boundary["n_instances"]

    def with_flags(counts):
        return [
            2.0 * (np.arange(m) < k)[:, None] - 1
            for m, k in zip(sizes, counts, strict=True)
        ]

    for step in -1, 0:
        counts = (boundary["c"] + step).clip(0, sizes)
        assert_array_equal(rule.predict(with_flags(counts)), counts >= boundary["c"])
        counts = (boundary["c_undecided"] + step).clip(0, sizes)
        is_negative = rule.triage(with_flags(counts)) == -1
        assert_array_equal(is_negative, counts < boundary["c_undecided"])


def test_small_p_values_are_the_whole_beta_binomial_tail():
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    bags, _ = scored(np.full(400, 300), y, rng, correlation=0.02)
    rule = CRuleBagClassifier("precomputed", threshold=0.9).fit(bags, y)
    # The tails at one and two flags in as many instances give the law away.
    with pytest.warns(FewBagsWarning):
        one, two = rule.report([np.ones((1, 1)), np.ones((2, 1))])["p_value"]
    total = (one - two) / (two - one**2)
    chances = betabinom.pmf(np.arange(301), 300, one * total, (1 - one) * total)
    tails = rule.report(np.tri(301, 300, -1)[:, :, None])["p_value"]
    assert tails.min() < 1e-50
    assert_allclose(tails, chances[::-1].cumsum()[::-1], rtol=1e-6)


def test_given_rates_refer_to_the_classifiers_own_threshold(binary):
    assert quick_rule(q=0.2).fit(*binary).threshold_ == 0.5
    assert (
        quick_rule(estimator=RidgeClassifier(), method="binomial")
        .fit(*binary)
        .threshold_
        == 0
    )


def test_no_prediction_reads_instance_labels(binary):
    bags, y = binary
    rule = quick_rule(estimator=scaled_logistic()).fit(bags, y)
    labelled = Bags(bags, instance_labels=witness_marks(bags, 1 - y))
    assert_array_equal(rule.predict_proba(labelled), rule.predict_proba(bags))
