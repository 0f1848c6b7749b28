"""Data with a known answer, and quick estimators, for all tests."""

import subprocess
import sys

import numpy as np
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skmil import Bags, CRuleBagClassifier, FastMIPLClassifier, MILogisticRegression


def scaled_logistic():
    return make_pipeline(StandardScaler(), LogisticRegression())


def quick_mipl(**parameters):
    return FastMIPLClassifier(**{"max_iter": 50, "random_state": 0} | parameters)


def quick_rule(**parameters):
    defaults = {"estimator": scaled_logistic(), "alpha": 0.1, "random_state": 0}
    return CRuleBagClassifier(**defaults | parameters)


CLASSIFIERS = {
    "mipl": quick_mipl,
    "crule": quick_rule,
    "logistic": MILogisticRegression,
}


def planted(n_bags, n_classes=2, n_features=6, sizes=(4, 12), n_witnesses=2, seed=0):
    """Noise bags whose first instances are shifted along their class's axis.

    With two classes, only class 1 has witnesses.
    """
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(n_bags) % n_classes)
    tables = [rng.normal(size=(rng.integers(*sizes), n_features)) for _ in labels]
    for table, label in zip(tables, labels, strict=True):
        if label or n_classes > 2:
            table[:n_witnesses, label] += 6
    return Bags(tables), labels


def scored(sizes, labels, rng, *, shift=2.5, correlation=0.0, witness_rate=0.2):
    """Bags of one column of normal scores, which share a random effect in each bag."""
    sizes = np.asarray(sizes)
    offsets = np.r_[0, sizes.cumsum()]
    rank = np.arange(offsets[-1]) - offsets[:-1].repeat(sizes)
    is_witness = rank < (labels * np.ceil(witness_rate * sizes)).repeat(sizes)
    scores = np.sqrt(1 - correlation) * rng.normal(size=len(rank)) + shift * is_witness
    scores += np.sqrt(correlation) * rng.normal(size=len(sizes)).repeat(sizes)
    bags = Bags.from_offsets(norm.cdf(scores)[:, None], offsets)
    return bags, np.split(is_witness.astype(int), offsets[1:-1])


SIZES = np.array([2, 1, 4, 3])
VALUES = np.arange(30.0).reshape(10, 3)


def rich(values=VALUES):
    """Four bags with every kind of side information."""
    return Bags.from_offsets(
        values,
        np.r_[0, SIZES.cumsum()],
        ids=["a", 7, "7", "d"],
        covariates=[10, 20, 30, 40],
        covariate_names=["age"],
        groups=[1, 1, 2, 2],
        instance_labels=[[1, 0], [-1], [0, 0, 0, 1], [1, 1, -1]],
        coordinates=[np.full((size, 2), size) for size in SIZES],
        feature_names=list("xyz"),
    )


def assert_same_bags(actual, expected):
    assert actual.sizes.tolist() == expected.sizes.tolist()
    assert actual.ids.tolist() == expected.ids.tolist()
    tables = [
        b.instances().toarray() if b.is_sparse else b.instances()
        for b in (actual, expected)
    ]
    np.testing.assert_array_equal(*tables)
    for name in (
        "covariates",
        "covariate_names",
        "groups",
        "feature_names",
        "instance_labels",
        "coordinates",
    ):
        np.testing.assert_equal(getattr(actual, name), getattr(expected, name))


def run_python(code, cwd=None):
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, cwd=cwd
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
