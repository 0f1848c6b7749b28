"""Explanations as a table, and how well they find known instances."""

import numpy as np
import pandas as pd
import pytest
from helpers import quick_mipl
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

from skmil import Bags
from skmil.io import explanation_table
from skmil.metrics import instance_roc_auc, instance_roc_auc_scorer


def with_witnesses(bags, has_witnesses):
    marks = [
        (np.arange(n) < 2) * y for n, y in zip(bags.sizes, has_witnesses, strict=True)
    ]
    return Bags(bags, instance_labels=marks)


def test_a_row_for_each_instance_and_class(mipl, partial):
    sizes = partial[0].sizes[:2]
    bags = Bags(
        partial[0][:2],
        ids=["p", "q"],
        coordinates=[np.c_[np.arange(n), -np.arange(n)] for n in sizes],
        slides=[np.arange(n) // 2 for n in sizes],
    )
    table = pd.DataFrame(explanation_table(mipl, bags))
    assert len(table) == 4 * sizes.sum()
    row = table.set_index(["bag_id", "instance", "class"]).loc["q", 3, 2]
    assert row[["slide", "x", "y"]].tolist() == [1, 3, -3]
    assert row["contribution"] == mipl.explain(bags)[1].contributions[3, 2]


def test_two_classes_give_one_signed_column(binary):
    bags, y = binary[0], np.array(["normal", "cancer"])[binary[1]]
    model = quick_mipl().fit(bags, y)
    table = pd.DataFrame(explanation_table(model, bags))
    assert (len(table), set(table["class"])) == (bags.n_instances, {"cancer"})
    log_odds = np.log(model.predict_proba(bags)) @ [1, -1]
    baseline = model.explain(bags)[0].baseline @ [1, -1]
    totals = table.groupby("bag_id")["contribution"].sum()
    assert_allclose(totals + baseline, log_odds, atol=1e-4)


def test_every_classifier_ranks_witnesses_first(fitted, binary):
    bags, y = with_witnesses(*binary), binary[1]
    assert instance_roc_auc_scorer(fitted, bags, y) > 0.95
    means = (
        pd.DataFrame(explanation_table(fitted, bags)).groupby("instance_label").mean()
    )
    assert means["contribution"][1] > max(means["contribution"][0], 0)
    with pytest.raises(ValueError, match="no instance_labels"):
        instance_roc_auc_scorer(fitted, binary[0], y)


def test_witnesses_of_several_classes(mipl, partial):
    bags = with_witnesses(partial[0], [1] * 160)
    assert instance_roc_auc_scorer(mipl, bags, partial[1]) > 0.95


def test_instance_roc_auc_matches_scikit_learn_with_ties():
    rng = np.random.default_rng(0)
    labels = [rng.integers(-1, 2, size) for size in rng.integers(1, 9, 40)]
    scores = [rng.integers(4, size=len(bag)) / 2 for bag in labels]
    known = [(a[a >= 0], b[a >= 0]) for a, b in zip(labels, scores, strict=True)]
    pooled = roc_auc_score(*map(np.concatenate, zip(*known, strict=True)))
    assert instance_roc_auc(labels, scores) == pytest.approx(pooled)
    each = np.mean([roc_auc_score(*bag) for bag in known if len(set(bag[0])) == 2])
    assert instance_roc_auc(labels, scores, within_bags=True) == pytest.approx(each)


def test_instance_roc_auc():
    labels, scores = [[1, 0, -1], [1, 0], [0]], [[2, 1, 9], [4, 3], [0]]
    assert instance_roc_auc(labels, scores) == pytest.approx(5 / 6)
    assert instance_roc_auc(labels, scores, within_bags=True) == 1
    with pytest.raises(ValueError, match=r"bag 1 have shape \(2,\)"):
        instance_roc_auc(labels, [[2, 1, 9], [4], [0, 3]])
    with pytest.raises(ValueError, match="both a 1 and a 0"):
        instance_roc_auc([[0, -1]], [[1, 2]])
    with pytest.raises(ValueError, match="both a 1 and a 0 in one bag"):
        instance_roc_auc([[-1, -1]], [[1, 2]], within_bags=True)
    with pytest.raises(ValueError, match="scores contains NaN"):
        instance_roc_auc([[0, 1]], [[1, np.nan]])
