"""The c-rule's default instance model, on data that suits different members."""

import numpy as np
import pytest
from helpers import planted, quick_rule
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics import roc_auc_score

from skmil import Bags
from skmil.crule import DefaultInstanceModel


def held_out_auc(bags, y, **fit):
    rule = quick_rule(estimator=None, cv=3).fit(bags[:300], y[:300], **fit)
    return rule, roc_auc_score(y[300:], rule.decision_function(bags[300:]))


@pytest.mark.parametrize(("offset", "signs"), [(0, [1]), (1e9, [1]), (0, [-1, 1])])
def test_witnesses_in_one_of_many_features(offset, signs):
    """With both signs, the witnesses do not move the mean."""
    bags, y = planted(400, n_features=260, sizes=(8, 10), n_witnesses=4)
    flips = np.random.default_rng(0).choice(signs, (bags.n_instances, 1))
    bags = bags.with_instances(flips * bags.instances() + offset)
    rule, auc = held_out_auc(bags, y)
    assert auc > 0.95
    thin = [sparse.csr_array(bag) for bag in bags[:5]]
    assert_allclose(rule.predict_proba(thin), rule.predict_proba(bags[:5]))


def test_members_that_cannot_see_an_interaction_are_dropped():
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    cube = rng.normal(size=(400, 6, 2))
    cube[:, :, 1] = abs(cube[:, :, 1]) * np.sign(cube[:, :, 0])
    cube[y == 1, :3, 1] *= -1
    rule, auc = held_out_auc(Bags(cube), y)
    assert auc > 0.95
    assert {"noisy_or", "bins"}.isdisjoint(rule.estimator_.kinds)
    assert {model.kinds for model in rule.estimators_} == {rule.estimator_.kinds}


def test_marker_words_among_wide_sparse_features():
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    words = rng.integers(5, 5000, (400, 5, 10))
    words[y == 1, 0, 0] = rng.integers(5, size=200)
    table = sparse.csr_array(
        (np.ones(words.size), words.ravel(), np.arange(0, words.size + 1, 10))
    )
    assert held_out_auc(Bags.from_offsets(table, np.arange(0, 2001, 5)), y)[1] > 0.95


@pytest.mark.parametrize("is_labelled", [False, True])
def test_few_witnesses_in_large_bags(is_labelled):
    bags, y = planted(80, sizes=(100, 101))
    witnesses = [label * (np.arange(100) < 2) for label in y] if is_labelled else None
    rule = quick_rule(estimator=None, cv=2).fit(bags, y, instance_labels=witnesses)
    assert rule.score(*planted(100, sizes=(100, 101), seed=1)) > 0.85


def test_trees_find_few_witnesses_among_many_instances():
    """With this many instances, the forest is at its smallest."""
    rng, y = np.random.default_rng(0), np.arange(1200) % 2
    cube, is_witness = rng.normal(size=(1200, 40, 30)), np.outer(y, np.arange(40) < 2)
    cube[:, :, :4] += 1.8 * (is_witness * rng.choice([-1, 1], (1200, 40)))[..., None]
    bag = np.arange(1000).repeat(40)
    model = DefaultInstanceModel(["trees"], random_state=0)
    model.fit(cube[:1000].reshape(-1, 30), y[bag], bag)
    scores = model.predict_proba(cube[1000:].reshape(-1, 30))[:, 1]
    assert roc_auc_score(is_witness[1000:].ravel(), scores) > 0.9


@pytest.mark.parametrize("kind", ["bins", "kernel", "trees"])
def test_a_lone_member_gives_its_own_probabilities(binary, kind):
    bags, y = binary
    X = bags.instances()
    model = DefaultInstanceModel([kind], random_state=0).fit(X, y.repeat(bags.sizes))
    scores = model.predict_proba(X)
    expected = model.members_[0].predict_proba(model.scaler_.transform(X))
    assert_allclose(scores, expected, atol=1e-5)


def test_given_kinds_are_all_kept_and_bad_ones_refused(binary):
    rule = quick_rule(estimator=DefaultInstanceModel(["trees", "bins"]), cv=2)
    assert len(rule.fit(*binary).estimator_.members_) == 2
    with pytest.raises(ValueError, match="Each of kinds must be one of"):
        rule.set_params(estimator__kinds=["forest"]).fit(*binary)
