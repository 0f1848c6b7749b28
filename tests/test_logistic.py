import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

from skmil import MILogisticRegression

WEIGHTS = np.array([2.0, -1.0, 0.0, 0.0])


@pytest.fixture(scope="module")
def simulated():
    rng = np.random.default_rng(0)
    cube = rng.normal(size=(4000, 5, 4))
    return cube, (rng.random((4000, 5)) < expit(cube @ WEIGHTS - 3)).any(axis=1)


def test_it_recovers_the_true_model(simulated):
    model = MILogisticRegression().fit(*simulated)
    assert_allclose(np.r_[model.coef_[0], model.intercept_], [*WEIGHTS, -3], atol=0.2)


def test_probabilities_and_explanations_are_the_noisy_or(simulated):
    model, cube = MILogisticRegression().fit(*simulated), simulated[0][:20]
    instance = expit(cube @ model.coef_[0] + model.intercept_)
    negative = (1 - instance).prod(axis=1)
    assert_allclose(model.predict_proba(cube)[:, 0], negative)
    assert_allclose([e.scores for e in model.explain(cube)], instance)
    totals = [e.baseline + e.contributions.sum(axis=0) for e in model.explain(cube)]
    assert_allclose(np.exp(totals), model.predict_proba(cube))


def test_bags_of_one_give_ordinary_logistic_regression(simulated):
    table, y = scale(simulated[0][:300, 0]), simulated[1][:300]
    model = MILogisticRegression(C=0.1, tol=1e-8).fit(table[:, None], y)
    assert_allclose(
        model.coef_, LogisticRegression(C=0.1, tol=1e-8).fit(table, y).coef_, atol=1e-4
    )


def test_l1_zeroes_the_useless_weights(simulated):
    coefficients = MILogisticRegression(penalty="l1", C=0.02).fit(*simulated).coef_[0]
    assert np.sign(coefficients).tolist() == np.sign(WEIGHTS).tolist()


def test_sparse_bags_give_the_same_fit(simulated):
    cube, y = simulated[0][:200].clip(min=0), simulated[1][:200]
    dense = MILogisticRegression(tol=1e-8).fit(cube, y)
    other = MILogisticRegression(tol=1e-8).fit(list(map(sparse.csr_array, cube)), y)
    assert_allclose(other.predict_proba(cube), dense.predict_proba(cube), atol=1e-4)


def test_stopping_early_warns(simulated):
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        MILogisticRegression(max_iter=1).fit(*simulated)
