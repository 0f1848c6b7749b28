"""Rank a new value among held-out ones, whatever their distribution."""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binom, nbinom

from skmil._data.state import stored_as


def allowed_rank(n_bags: int, rate: float, confidence: float | None) -> float:
    """Return how far down ``n_bags`` sorted values a cut may go to keep ``rate``.

    A new bag exceeds the k-th largest value with probability k / (n + 1): the conformal
    rank. With ``confidence``, the rate must hold with that probability and not only on
    average: the Neyman-Pearson rank. Below 1, there are too few bags for any cut.
    """
    if confidence is None:
        return round(rate * (n_bags + 1), 9)
    return float(binom.isf(confidence, n_bags, rate))


def bags_needed(rate: float, confidence: float | None, rank: int = 1) -> int:
    """Return the fewest bags for which :func:`allowed_rank` reaches ``rank``."""
    if confidence is None:
        return math.ceil(round(rank / rate - 1, 9))
    return rank + int(nbinom.ppf(confidence, rank, rate))


def count_groups(groups: NDArray) -> int:
    """Return how many groups occur."""
    return int(np.count_nonzero(np.bincount(groups)))


def group_weights(groups: NDArray) -> NDArray:
    """Weigh the bags so that each group counts once: its bags are not independent."""
    return 1 / np.bincount(groups)[groups]


@stored_as("ranking", keys="values weight_above")
class Ranking(NamedTuple):
    """Weighted held-out values, from the largest down.

    Attributes
    ----------
    values : ndarray of shape (n_values,)
        The values, in falling order.
    weight_above : ndarray of shape (n_values + 1,)
        The total weight before each value, followed by that of all.
    """

    values: NDArray
    weight_above: NDArray

    @classmethod
    def of(cls, values: NDArray, weights: NDArray) -> Self:
        """Sort ``values``, which have these weights."""
        order = values.argsort()[::-1]
        return cls(values[order], np.r_[0, weights[order].cumsum()])

    @property
    def n_groups(self) -> int:
        """The total weight."""
        return round(self.weight_above[-1])

    def value_at(self, rank: float) -> float:
        """Return the ``rank``-th largest value, interpolating between whole ranks."""
        return float(np.interp(rank, 1 + self.weight_above[:-1], self.values))

    def weight_reaching(self, new: NDArray) -> NDArray:
        """Return the weight of the values that equal or exceed each new one."""
        return self.weight_above[np.searchsorted(-self.values, -new, "right")]


def conformal_p_values(weight_reaching: NDArray, n_groups: int) -> NDArray:
    """Return the rank of new values, as a share of all groups and the new one."""
    # Sums of group weights miss whole numbers by a rounding error.
    return (1 + weight_reaching.round(6)) / (n_groups + 1)
