"""Place the cuts on a bag's evidence that keep alpha and beta."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skmil._data.state import stored_as
from skmil.conformal.ranks import Ranking, allowed_rank, bags_needed, group_weights
from skmil.conformal.size_bands import (
    BandedRanking,
    edges_from_largest,
    edges_from_smallest,
)
from skmil.crule._evidence import TIE_MARGIN, evidence_of
from skmil.crule._scored_bags import ScoredBags

# A band gets enough bags for its cut to reach this rank. At rank 1, a single outlying
# or mislabelled bag would set it.
_LEAST_RANK_IN_A_BAND = 2


class Goal(NamedTuple):
    """The error rates to keep."""

    alpha: float
    beta: float
    confidence: float | None


@stored_as("cuts", keys="edges values")
class Cuts(NamedTuple):
    """A cut for each band of bag sizes. Band i ends at ``edges[i]``, inclusive."""

    edges: NDArray
    values: NDArray

    def at(self, sizes: NDArray) -> NDArray:
        """Return the cut for each size."""
        return self.values[self.edges.searchsorted(sizes)]


def rank_negatives(evidence: NDArray, bags: ScoredBags, goal: Goal) -> BandedRanking:
    """Rank the negative bags in bands, from the large ones, which raise most alarms."""
    sizes, groups = bags.sizes[~bags.is_positive], bags.groups[~bags.is_positive]
    needed = bags_needed(goal.alpha, goal.confidence, _LEAST_RANK_IN_A_BAND)
    edges = edges_from_largest(sizes, groups, needed)
    # Bags without a flag all rank last, whatever their size.
    return BandedRanking.of(evidence[~bags.is_positive].clip(0), sizes, groups, edges)


def upper_cuts(
    negatives: BandedRanking, evidence: NDArray, bags: ScoredBags, goal: Goal
) -> Cuts:
    """Return the evidence above which a bag is positive."""
    loosest = np.array([_alpha_cut(band, goal) for band in negatives.rankings])
    balanced = _balanced_cut(evidence, bags.is_positive, goal)
    return Cuts(negatives.edges, np.maximum(loosest, balanced) + TIE_MARGIN)


def _alpha_cut(negatives: Ranking, goal: Goal) -> float:
    rank = allowed_rank(negatives.n_groups, goal.alpha, goal.confidence)
    if rank >= 1:
        return negatives.value_at(rank)
    # With too few bags for any rank, only the null model can say where alpha lies.
    return max(negatives.values[0], evidence_of(np.log(goal.alpha)))


def _balanced_cut(evidence: NDArray, is_positive: NDArray, goal: Goal) -> float:
    """Return the cut that minimises max(FPR / alpha, FNR / beta); of ties, the middle.

    Where no cut keeps both rates, there is no slack to share, and the answer is 0.
    """
    cuts = np.unique(evidence)
    negatives, positives = evidence[~is_positive], evidence[is_positive]
    false_alarms = len(negatives) - np.sort(negatives).searchsorted(cuts, "right")
    misses = np.sort(positives).searchsorted(cuts, "right")
    imbalance = np.maximum(
        (false_alarms + 1) / (len(negatives) + 1) / goal.alpha,
        (misses + 1) / (len(positives) + 1) / goal.beta,
    )
    if imbalance.min() > 1:
        return 0.0
    ties = np.flatnonzero(imbalance == imbalance.min())
    return float(cuts[ties[0]] + cuts[min(ties[-1] + 1, len(cuts) - 1)]) / 2


def lower_cuts_by_size(evidence: NDArray, bags: ScoredBags, goal: Goal) -> Cuts:
    """Return the evidence that at most beta of positive bags fall below, in bands.

    The bands start from the small bags, which are missed most. Outside the sizes of the
    positive bags, there is no cut.
    """
    sizes, groups = bags.sizes[bags.is_positive], bags.groups[bags.is_positive]
    needed = bags_needed(goal.beta, goal.confidence, _LEAST_RANK_IN_A_BAND)
    edges = edges_from_smallest(sizes, groups, needed)
    positives = BandedRanking.of(-evidence[bags.is_positive], sizes, groups, edges)
    values = [_beta_cut(band, goal) for band in positives.rankings]
    return Cuts(
        np.r_[sizes.min() - 1, edges, sizes.max()], np.r_[-np.inf, values, -np.inf]
    )


def one_lower_cut(evidence: NDArray, bags: ScoredBags, goal: Goal) -> Cuts:
    """Return the evidence that at most beta of all positive bags fall below."""
    weights = group_weights(bags.groups[bags.is_positive])
    positives = Ranking.of(-evidence[bags.is_positive], weights)
    return Cuts(np.empty(0), np.array([_beta_cut(positives, goal)]))


def _beta_cut(negated_positives: Ranking, goal: Goal) -> float:
    rank = int(allowed_rank(negated_positives.n_groups, goal.beta, goal.confidence))
    return -negated_positives.value_at(rank) - TIE_MARGIN if rank >= 1 else -np.inf
