import numpy as np
import pytest
from helpers import planted, quick_mipl
from sklearn import config_context
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.model_selection import HalvingGridSearchCV, cross_val_score

from skmil import Bags, MILogisticRegression
from skmil.metrics import candidate_log_loss_scorer
from skmil.model_selection import StratifiedBagKFold

BAGS = planted(120)[0]
LABELS = np.repeat([0, 1, 2], [60, 48, 12])
MASK = np.eye(3, dtype=bool)[LABELS] | np.eye(3, dtype=bool)[np.arange(120) % 2]


def folds_of(X, y, **arguments):
    folds = np.full(len(X), -1)
    for fold, (train, test) in enumerate(
        StratifiedBagKFold(3).split(X, y, **arguments)
    ):
        assert sorted([*train, *test]) == list(range(len(X)))
        folds[test] = fold
    assert folds.min() == 0
    return folds


@pytest.mark.parametrize(
    ("y", "marks"),
    [
        (np.array(list("abc"))[LABELS], np.eye(3)[LABELS]),
        (MASK, MASK),
        ([set(np.flatnonzero(row)) for row in MASK], MASK),
        (MASK[:, 1:], MASK[:, 1:]),
        (np.arange(120) / 7, np.eye(10)[np.arange(120) // 12]),
    ],
)
def test_sorted_labels_are_spread_evenly(y, marks):
    folds = folds_of(BAGS, y)
    counts = np.array([marks[folds == fold].sum(axis=0) for fold in range(3)])
    assert np.ptp(counts, axis=0).max() <= 1


def test_groups_and_copies_stay_whole():
    patients = np.arange(120) // 4
    for folds in (
        folds_of(Bags(BAGS, groups=patients), LABELS),
        folds_of(list(BAGS), LABELS, groups=patients),
        folds_of(BAGS[patients], None),
    ):
        assert np.ptp(folds.reshape(30, 4), axis=1).max() == 0
        assert np.bincount(folds).tolist() == [40] * 3
    with pytest.raises(ValueError, match="as many groups of bags, but there are 2"):
        folds_of(Bags(BAGS, groups=LABELS > 0), LABELS)


def test_the_seed_decides_the_folds():
    tests = [next(StratifiedBagKFold(random_state=s).split(BAGS))[1] for s in (0, 0, 1)]
    assert tests[0].tolist() == tests[1].tolist() != tests[2].tolist()


def test_both_groupings_stay_whole():
    patients, batches = np.arange(120) // 4, np.arange(120) // 6
    folds = folds_of(Bags(BAGS, groups=patients), LABELS, groups=batches)
    assert np.ptp(folds.reshape(10, 12), axis=1).max() == 0
    with pytest.raises(ValueError, match=r"there are 1\. .*X\.groups"):
        folds_of(Bags(BAGS, groups=patients), LABELS, groups=np.arange(120) % 5)


@pytest.mark.parametrize("group_size", [1, 4])
@pytest.mark.parametrize("scale", [1, 0.3])
def test_each_seed_partitions_distinct_targets_differently(group_size, scale):
    groups = np.arange(120) // group_size
    partitions = set()
    for seed in range(5):
        splits = StratifiedBagKFold(random_state=seed).split(
            BAGS, scale * groups, groups
        )
        tests = [test for _, test in splits]
        for test in tests:  # One group from each five of adjacent rank.
            assert set(np.bincount(groups[test] // 5)) == {group_size}
        partitions.add(frozenset(map(tuple, tests)))
    assert len(partitions) == 5


def test_groups_can_be_routed(binary):
    with (
        config_context(enable_metadata_routing=True),
        pytest.raises(ValueError, match="there are 2"),
    ):
        cross_val_score(
            MILogisticRegression(),
            *binary,
            cv=StratifiedBagKFold(),
            params={"groups": binary[1]},
        )


def test_a_halving_search_over_sorted_candidates(partial):
    bags, candidates, labels = partial
    order = labels.argsort()
    search = HalvingGridSearchCV(
        quick_mipl(),
        {"max_iter": [1, 50]},
        cv=StratifiedBagKFold(2),
        scoring=candidate_log_loss_scorer,
        min_resources=120,
        random_state=0,
        error_score="raise",
    ).fit(bags[order], candidates.iloc[order])
    assert search.best_params_ == {"max_iter": 50}
