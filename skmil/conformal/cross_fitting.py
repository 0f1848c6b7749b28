"""Folds in which no bag is scored by a model that saw it, its group or its label."""

from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.parallel import Parallel, delayed

from skmil._base.parameters import check_number
from skmil._data.bags import Bags
from skmil._data.groups import assign_folds, join_copies
from skmil._data.ragged import number_by_appearance
from skmil._data.tables import describe_bag
from skmil._data.views import saw_labels

Split = tuple[NDArray, NDArray]


class Groups(NamedTuple):
    """The number of each bag's group: as given, and after joining exact copies."""

    given: NDArray
    joined: NDArray


def group_copies(given: NDArray, bags: Bags, mask: NDArray) -> Groups:
    """Join the groups that hold copies of one bag. ``mask`` marks each bag's labels.

    Equal bags whose labels conflict are no copies. They are equal by chance, as happens
    with discrete features, and will recur among new bags.
    """
    content = join_copies(np.arange(len(bags)), bags)
    n_equal = np.bincount(content)
    n_agreeing = np.max([np.bincount(content, column) for column in mask.T], axis=0)
    is_copy = ((n_equal > 1) & (n_agreeing == n_equal))[content]
    if not is_copy.any():
        return Groups(given, given)
    renamed = np.arange(given.max() + 1) + len(bags)
    renamed[given[is_copy]] = join_copies(given[is_copy], bags[is_copy])
    return Groups(given, number_by_appearance(renamed[given])[1])


def is_trainable(estimator: Any) -> bool:
    """Tell whether ``estimator`` is to be fitted: neither frozen nor a mere name."""
    return not isinstance(estimator, str | FrozenEstimator)


def check_labels_unseen(bags: Bags, remedy: str) -> None:
    """Raise if the features of ``bags`` were made with the help of their labels."""
    if saw_labels(bags):
        raise ValueError(
            "These features come from a transformer that was fitted on the labels of "
            "some of these bags, so their scores would not be held out and alpha would "
            f"not hold. Move it inside: {remedy}. Or fit it on other bags, and "
            "transform these on their own."
        )


def seeded_clone(estimator: Any, seed: int) -> Any:
    """Clone ``estimator``, and seed every part of it that has no seed of its own."""
    model = clone(estimator)
    unseeded = (
        name
        for name, value in model.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    )
    return model.set_params(**dict.fromkeys(unseeded, seed))


def run_folds(fit_fold: Callable, splits: list, n_jobs: int | None) -> list:
    """Return ``fit_fold(train, test)`` for each split.

    Bind the data to ``fit_fold`` with ``partial``. Each task then carries its own, and
    can be run again if a worker is lost.
    """
    # joblib would park a split that is passed as an argument on a single worker.
    tasks = (delayed(partial(fit_fold, *split))() for split in splits)
    return Parallel(n_jobs=n_jobs)(tasks)


def make_splits(
    cv: Any, bags: Bags, strata: NDArray, groups: Groups, rng: np.random.Generator
) -> list[Split]:
    """Return training and test bags that test each bag once, and keep groups whole."""
    if isinstance(cv, Integral) or cv is None:
        return _shuffled_folds(5 if cv is None else int(cv), groups.joined, strata, rng)
    # A splitter knows nothing of copies, so those of its test bags leave the training.
    return [
        (train[~np.isin(groups.joined[train], groups.joined[test])], test)
        for train, test in _given_splits(cv, bags, strata, groups.given)
    ]


def _given_splits(cv: Any, bags: Bags, strata: NDArray, groups: NDArray) -> list[Split]:
    # Splitters that ignore groups warn when they are given some.
    is_grouped = groups.max() + 1 < len(groups) or _splits_by_group(cv)
    pairs = check_cv(cv).split(bags, strata, groups if is_grouped else None)
    splits = [(np.asarray(train), np.asarray(test)) for train, test in pairs]

    tested = np.sort(np.concatenate([test for _, test in splits]))
    if not np.array_equal(tested, np.arange(len(bags))):
        raise ValueError("cv must test every bag exactly once, as KFold does.")
    for train, test in splits:
        if (is_shared := np.isin(groups[test], groups[train])).any():
            raise ValueError(
                f"cv puts {describe_bag(bags.ids, test[is_shared.argmax()])} in a test "
                "fold while its group is in training. Pass an integer, or a splitter "
                "such as StratifiedGroupKFold."
            )
    return splits


def _splits_by_group(cv: Any) -> bool:
    return bool(get_routing_for_object(cv).consumes("split", ["groups"]))


def _shuffled_folds(
    n_folds: int, groups: NDArray, strata: NDArray, rng: np.random.Generator
) -> list[Split]:
    check_number("cv", n_folds, "[2, inf)", whole=True)
    if (n_groups := groups.max() + 1) < n_folds:
        raise ValueError(
            f"cv={n_folds} needs at least {n_folds} distinct bags or groups, but there "
            f"are only {n_groups}. Lower cv, or pass a FrozenEstimator."
        )
    fold = assign_folds(groups, strata, n_folds, rng)
    return [
        (np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(n_folds)
    ]
