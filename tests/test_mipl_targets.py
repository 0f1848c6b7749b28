"""FastMIPL for measurements, intervals and several true labels, and its embeddings."""

import numpy as np
import pandas as pd
import pytest
from helpers import planted, quick_mipl
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

from skmil import Bags, FastMIPLClassifier, FastMIPLRegressor, PerInstance
from skmil.io import explanation_table, load_bags, save_bags
from skmil.plot import ContributionDisplay, LossCurveDisplay


def quick_regressor(**parameters):
    defaults = {"kinds": ["linear", "sums"], "max_iter": 80, "random_state": 0}
    return FastMIPLRegressor(**defaults | parameters)


def fragments(n_bags, seed=0, noise=0.5):
    """Bags whose first feature adds up to the target. Returns it also without noise."""
    rng = np.random.default_rng(seed)
    bags = Bags([rng.normal(size=(size, 4)) for size in rng.integers(1, 12, n_bags)])
    exact = np.add.reduceat(bags.instances()[:, 0], bags.offsets[:-1])
    return bags, exact + rng.normal(0, noise, n_bags), exact


def rmse(predicted, truth):
    return np.sqrt(np.mean((predicted - truth) ** 2))


@pytest.fixture(scope="module")
def regressor():
    return FastMIPLRegressor(random_state=0).fit(*fragments(400)[:2])


def test_effects_that_add_up_are_summed(regressor):
    bags, _, exact = fragments(500, seed=1)
    assert rmse(regressor.predict(bags), exact) < 0.3
    assert regressor.kind_weights_["sums"] > 0.5
    shares = np.concatenate([e.contributions[:, 0] for e in regressor.explain(bags)])
    assert np.corrcoef(shares, bags.instances()[:, 0])[0, 1] > 0.97


def test_a_sum_is_found_beside_a_feature_in_far_larger_units():
    bags, y, exact = fragments(500)
    bags = bags.with_instances(bags.instances() * [1, 1, 1, 1000])
    model = quick_regressor().fit(bags[:200], y[:200])
    assert rmse(model.predict(bags[200:]), exact[200:]) < 0.3


def test_a_kind_that_trails_overall_is_kept_for_the_one_label_that_it_finds():
    rng = np.random.default_rng(0)
    cube, y = rng.normal(size=(900, 8, 60)), rng.random((900, 7)) < 0.4
    cube[:, 1:7, 0:6] += 2.5 * y[:, :6, None] * np.eye(6)
    cube[:, 0, -1] += 6 * y[:, 6] * rng.choice([-1, 1], 900)
    model = FastMIPLClassifier(
        kinds=["linear", "bins"], multilabel=True, random_state=0
    )
    model.fit(cube[:600], y[:600])
    assert min(model.kind_weights_.values()) > 0
    assert roc_auc_score(y[600:, 6], model.predict_proba(cube[600:])[:, 6]) > 0.9


def coverage(model, bags, y):
    mean, std = model.predict(bags, return_std=True)
    return np.mean(np.abs(y - mean) < 1.645 * std)


def test_intervals_cover_new_measurements():
    """Coverage is a promise over training sets, so take the mean of several."""
    new = fragments(3000, seed=9)[:2]
    models = [
        FastMIPLRegressor(random_state=0).fit(*fragments(400, seed)[:2])
        for seed in range(3)
    ]
    assert 0.87 <= np.mean([coverage(model, *new) for model in models]) <= 0.93


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e6, -1e12)])
def test_results_follow_the_unit_of_y(scale, offset):
    bags, y, _ = fragments(100)
    plain, moved = (quick_regressor().fit(bags, t) for t in (y, scale * y + offset))
    predicted = moved.predict(bags)
    assert_allclose((predicted - offset) / scale, plain.predict(bags), atol=0.05)
    assert moved.residual_std_ == pytest.approx(scale * plain.residual_std_, rel=0.05)
    totals = [e.baseline + e.contributions.sum(axis=0) for e in moved.explain(bags)]
    assert_allclose(np.ravel(totals), predicted, rtol=1e-12, atol=1e-9 * scale)


@pytest.mark.parametrize("sign", [1, -1])
def test_censored_targets_beat_taking_the_limit(sign):
    (bags, y, _), (test, _, exact) = fragments(300), fragments(300, seed=1)
    limit = np.minimum(y, 0)
    bounds = np.sort(sign * np.c_[limit, np.where(y > 0, np.inf, y)])
    intervals = pd.DataFrame({"upper": bounds[:, 1], "lower": bounds[:, 0]})
    aware, naive = (quick_regressor().fit(bags, t) for t in (intervals, sign * limit))
    errors = [rmse(sign * model.predict(test), exact) for model in (aware, naive)]
    assert errors[0] < errors[1] / 2
    assert aware.score(bags, intervals) > 0.85


def test_binned_targets_and_unknown_ones():
    bags, y, exact = fragments(300)
    intervals = pd.DataFrame({"lower": 2 * (y // 2), "upper": 2 * (y // 2) + 2})
    intervals[:50] = -np.inf, np.inf
    model = quick_regressor().fit(bags, intervals)
    assert rmse(model.predict(bags), exact) < 0.45
    assert model.residual_std_ == pytest.approx(0.5, abs=0.2)


@pytest.mark.parametrize(
    ("lower", "upper", "message"),
    [
        ([0, np.nan, 1], [0, 1, 1], "contains NaN, first for bag 'b'"),
        ([0, 2, 1], [0, 1, 1], "lower bound above its upper bound, first for bag 'b'"),
        (
            [0, np.inf, 1],
            [0, np.inf, 1],
            "infinity as a measurement, first for bag 'b'",
        ),
        ([-np.inf] * 3, [np.inf] * 3, "All targets are unbounded"),
        ([0, 1, 2], [np.inf] * 3, "no bag has a finite upper bound"),
    ],
)
def test_bad_intervals(lower, upper, message):
    bags = Bags(np.ones((3, 1, 1)), ids=list("abc"))
    with pytest.raises(ValueError, match=message):
        quick_regressor().fit(bags, pd.DataFrame({"lower": lower, "upper": upper}))


def test_two_unnamed_columns_are_no_interval():
    with pytest.raises(ValueError, match='"lower" and "upper"'):
        quick_regressor().fit(np.ones((3, 1, 1)), np.ones((3, 2)))


def test_a_covariate_has_its_effect_in_the_unit_of_y():
    bags, y, _ = fragments(300)
    dose = np.random.default_rng(1).normal(100, 20, 300)
    model = quick_regressor().fit(Bags(bags, covariates=dose), y + 0.05 * dose)
    assert model.covariate_coef_[0] == pytest.approx(0.05, abs=0.005)
    # No estimate can be more precise than one that knows the sums exactly.
    least_error = 0.5 / 20 / np.sqrt(300)
    assert 1 <= model.covariate_se_[0] / least_error < 1.5


def tagged(n_bags, seed=0):
    """Bags with one witness for each of their labels, which may be none."""
    rng = np.random.default_rng(seed)
    cube, y = rng.normal(size=(n_bags, 8, 6)), rng.random((n_bags, 3)) < [0.5, 0.3, 0.2]
    cube[:, range(3), range(3)] += 6 * y
    return Bags(cube), y.astype(int)


@pytest.fixture(scope="module")
def multilabel():
    bags, y = tagged(200)
    frame = pd.DataFrame(y == 1, columns=["wren", "jay", "owl"])
    return FastMIPLClassifier(multilabel=True, random_state=0).fit(bags, frame)


def test_several_true_labels(multilabel):
    bags, y = tagged(300, seed=1)
    assert multilabel.classes_.tolist() == ["wren", "jay", "owl"]
    assert f1_score(y, multilabel.predict(bags), average="macro") > 0.93
    assert average_precision_score(y, multilabel.predict_proba(bags)) > 0.97
    sets = [set(multilabel.classes_[row == 1]) for row in y]
    exact = (multilabel.predict(bags) == y).all(axis=1).mean()
    assert multilabel.score(bags, sets) == multilabel.score(bags, y) == exact
    with pytest.raises(ValueError, match="no candidates to resolve"):
        multilabel.disambiguate(bags, y)


def test_each_label_is_explained_by_its_own_witness(multilabel):
    bags, y = tagged(100, seed=1)
    shares = np.array([e.contributions for e in multilabel.explain(bags)])
    baselines = np.array([e.baseline for e in multilabel.explain(bags)])
    assert_allclose(
        expit(baselines + shares.sum(axis=1)), multilabel.predict_proba(bags)
    )
    assert (shares.argmax(axis=1) == np.arange(3))[y == 1].mean() > 0.95


def test_sets_and_a_matrix_give_one_model():
    bags, y = tagged(100)
    sets = [set(np.flatnonzero(row)) for row in y]
    models = (
        quick_mipl(multilabel=True, kinds="linear").fit(bags, t) for t in (y, sets)
    )
    assert_array_equal(*(model.predict_proba(bags) for model in models))


def test_tables_and_pictures_work_for_both(multilabel, regressor):
    for model, bags in (multilabel, tagged(2)[0]), (regressor, fragments(2)[0]):
        expected = model.explain(bags)
        table = explanation_table(model, bags)
        total = sum(e.contributions.sum() for e in expected)
        assert np.sum(table["contribution"]) == pytest.approx(total)
        assert ContributionDisplay.from_estimator(model, bags, 0).ax_.has_data()
        lines = LossCurveDisplay.from_estimator(model).ax_.lines
        assert len(lines) == 1 + len(model.kind_weights_)


@pytest.mark.parametrize("is_regression", [True, False])
def test_searches_on_files_with_covariates_and_groups(tmp_path, is_regression):
    bags, y = (fragments if is_regression else tagged)(160)[:2]
    side = {"covariates": np.arange(160) % 3, "groups": np.arange(160) // 2}
    save_bags(tmp_path / "a.bags", Bags(bags, **side))
    model = quick_regressor() if is_regression else quick_mipl(multilabel=True)
    pipeline = make_pipeline(PerInstance(PCA()), model.set_params(kinds="sums"))
    grid = {f"{pipeline.steps[1][0]}__n_members": [4, 8]}
    scoring = "r2" if is_regression else "average_precision"
    search = GridSearchCV(pipeline, grid, cv=2, scoring=scoring, error_score="raise")
    assert search.fit(load_bags(tmp_path / "a.bags"), y).best_score_ > 0.85


def test_intervals_can_be_cross_validated():
    bags, y, _ = fragments(200)
    intervals = pd.DataFrame(
        {"lower": y.clip(max=1), "upper": np.where(y > 1, np.inf, y)}
    )
    assert cross_val_score(quick_regressor(), bags, intervals, cv=2).min() > 0.8


def test_a_linear_model_on_embeddings_matches_the_estimator():
    bags, y = planted(600, n_witnesses=1)
    noise = np.random.default_rng(1).normal(0, 1.5, bags.instances().shape)
    bags = bags.with_instances(bags.instances() + noise)
    model = quick_mipl().fit(bags[:200], y[:200])
    rows = model.embed(bags)
    assert_allclose(model.embed(bags[7:8]), rows[7:8], atol=1e-10)
    probe = LogisticRegression(max_iter=1000).fit(rows[:200], y[:200])
    own = roc_auc_score(y[200:], model.predict_proba(bags[200:])[:, 1])
    assert 0.8 < own < 0.99
    assert roc_auc_score(y[200:], probe.decision_function(rows[200:])) > own - 0.02


def test_a_sum_is_not_extrapolated_from_bags_of_one_size():
    cube = np.random.default_rng(0).normal(size=(100, 10, 3))
    model = quick_regressor(kinds="sums").fit(cube, cube[:, :, 0].mean(axis=1))
    larger = cube.repeat(10, axis=1)
    assert_allclose(model.predict(larger), model.predict(cube), atol=1e-9)
    totals = [e.baseline + e.contributions.sum(axis=0) for e in model.explain(larger)]
    assert_allclose(np.ravel(totals), model.predict(cube), atol=1e-9)


def test_a_sum_is_extrapolated_where_sizes_varied(regressor):
    cube = np.random.default_rng(1).normal(size=(200, 40, 4))
    assert regressor.score(cube, cube[:, :, 0].sum(axis=1)) > 0.9


@pytest.mark.parametrize("typo", [25, 50])
def test_one_outlying_target_does_not_hide_the_signal(typo):
    bags, y, _ = fragments(200)
    y[3] = typo
    models = [quick_regressor(random_state=seed).fit(bags, y) for seed in range(5)]
    assert np.mean([m.score(*fragments(300, seed=1)[:2]) for m in models]) > 0.8


def test_a_far_bound_is_as_good_as_an_infinite_one():
    bags, y, _ = fragments(200)
    targets = (
        pd.DataFrame({"lower": y.clip(max=1), "upper": np.where(y > 1, far, y)})
        for far in (1e6, np.inf)
    )
    finite, infinite = (quick_regressor().fit(bags, t).predict(bags) for t in targets)
    assert rmse(finite, infinite) < 0.2


@pytest.mark.filterwarnings("ignore::skmil.exceptions.NoSignalWarning")
@pytest.mark.parametrize(("n_bags", "n_covariates"), [(7, 1), (100, 50)])
def test_intervals_allow_for_how_little_is_known(n_bags, n_covariates):
    bags, y, _ = fragments(n_bags + 500)
    noise = np.random.default_rng(1).normal(size=(len(y), n_covariates))
    bags = Bags(bags, covariates=noise)
    models = [
        quick_regressor(random_state=seed).fit(bags[:n_bags], y[:n_bags])
        for seed in range(10)
    ]
    assert np.mean([coverage(m, bags[n_bags:], y[n_bags:]) for m in models]) > 0.75
