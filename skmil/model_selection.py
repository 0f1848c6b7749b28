"""Split bags for cross-validation."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import BaseCrossValidator

from skmil._base.parameters import check_number, local_generator
from skmil._data.groups import assign_folds, join_copies, merge_groupings, number_groups
from skmil._data.inputs import as_bags, holds_bags
from skmil._data.labels import as_indicators, as_numbers, label_array
from skmil._data.views import check_bag_order

__all__ = ["StratifiedBagKFold"]


class StratifiedBagKFold(BaseCrossValidator):
    """Shuffled folds that spread the labels evenly and keep groups whole.

    The labels may be plain, candidate sets, several true labels, or numbers. The groups
    are those of the :class:`~skmil.Bags`. Exact copies of a bag also stay together,
    unless there are too few distinct bags to fill the folds.

    Parameters
    ----------
    n_splits : int, default=5
        The number of folds.
    random_state : int, RandomState or None, default=0
        The seed of the shuffle. An integer gives the same folds on each call.

    See Also
    --------
    sklearn.model_selection.StratifiedGroupKFold : For plain labels and given groups.

    Examples
    --------
    >>> import numpy as np
    >>> from skmil import Bags
    >>> from skmil.model_selection import StratifiedBagKFold
    >>> bags = Bags(np.arange(4).reshape(4, 1, 1), groups=["p", "q", "p", "q"])
    >>> y = [{"a"}, {"a", "b"}, {"b"}, {"b"}]
    >>> sorted(test.tolist() for _, test in StratifiedBagKFold(2).split(bags, y))
    [[0, 2], [1, 3]]
    """

    __metadata_request__split: ClassVar = {"groups": True}

    def __init__(self, n_splits: int = 5, *, random_state: Any = 0) -> None:
        check_number("n_splits", n_splits, "[2, inf)", whole=True)
        self.n_splits = n_splits
        self.random_state = random_state

    def split(
        self, X: Any, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[NDArray, NDArray]]:
        """Yield the positions of the training and test bags of each fold.

        Parameters
        ----------
        X : Bags or sequence of 2-D arrays
            The bags.
        y : labels, sequence of sets, 0/1 matrix, frame or numbers, default=None
            What to spread over the folds.
        groups : array-like of shape (n_bags,), default=None
            A further grouping of the bags. These groups and ``X.groups`` both stay
            whole.

        Yields
        ------
        train : ndarray of int
            The training bags.
        test : ndarray of int
            The test bags.
        """
        bags = as_bags(X)
        check_bag_order(y, bags)
        numbers = number_groups(groups, bags)
        if groups is not None and bags.groups is not None:
            numbers = merge_groupings(numbers, number_groups(None, bags))
        if numbers.max() + 1 < self.n_splits:
            raise ValueError(
                f"n_splits={self.n_splits} needs as many groups of bags, but there are "
                f"{numbers.max() + 1}. Bags that share a value in groups or in "
                "X.groups count as one group."
            )
        if holds_bags(X):
            joined = join_copies(numbers, bags)
            numbers = joined if joined.max() + 1 >= self.n_splits else numbers
        strata = np.zeros(len(bags)) if y is None else _strata(y, bags)
        rng = local_generator(self.random_state)
        if y is not None and _is_continuous(y, numbers.max() + 1):
            strata = _bin_strata(strata, numbers, self.n_splits, rng)
        folds = assign_folds(numbers, strata, self.n_splits, rng)
        for fold in range(self.n_splits):
            yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of folds.

        Parameters
        ----------
        X, y, groups : object
            Ignored.

        Returns
        -------
        int
            The parameter ``n_splits``.
        """
        return self.n_splits


def _is_continuous(y: Any, group_count: int) -> bool:
    """Tell whether ``y`` holds fractions, or numbers that are mostly distinct."""
    if (values := label_array(y)).dtype.kind not in "iuf":
        return False
    return bool(
        (values != values.round()).any() or len(np.unique(values)) > group_count / 2
    )


def _bin_strata(
    strata: NDArray, groups: NDArray, n_splits: int, rng: np.random.Generator
) -> NDArray:
    """Give each ``n_splits`` groups of adjacent rank one stratum, to be shuffled."""
    ranks = assign_folds(groups, strata, groups.max() + 1, rng)  # A fold for each.
    return ranks // n_splits


def _strata(y: Any, bags: Any) -> NDArray:
    """Return the rank of each bag's target among the distinct ones."""
    if label_array(y).dtype.kind in "biuf":
        rows = as_numbers(y, bags).reshape(len(bags), -1)
    else:
        rows = as_indicators(y, bags).mask
    # Sorting by the rarest class first spreads that class most evenly.
    by_rarity = np.count_nonzero(rows, axis=0).argsort(kind="stable")
    return np.unique(rows[:, by_rarity], axis=0, return_inverse=True)[1].ravel()
