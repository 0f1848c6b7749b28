"""Rank a bag only among held-out bags of a similar size."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from skmil._data.state import stored_as
from skmil.conformal.ranks import Ranking, conformal_p_values, group_weights

#: Sizes within this ratio of each other count as similar.
SIMILAR_SIZE_RATIO = 2


def edges_from_largest(sizes: NDArray, groups: NDArray, min_groups: int) -> NDArray:
    """Divide the sizes into bands, and return the largest size of all but the last.

    A band holds similar sizes, and reaches further down if it needs more groups. The
    bags that are left over at the end join the lowest band.
    """
    order = sizes.argsort()[::-1]
    sizes, groups, tops = sizes[order], groups[order], []
    while len(first_seen := np.unique(groups, return_index=True)[1]) >= min_groups:
        tops.append(sizes[0])
        last_needed = np.sort(first_seen)[min_groups - 1]
        is_left = (sizes < sizes[last_needed]) & (sizes * SIMILAR_SIZE_RATIO < sizes[0])
        sizes, groups = sizes[is_left], groups[is_left]
    return np.array(tops[:0:-1], dtype=np.float64)


def edges_from_smallest(sizes: NDArray, groups: NDArray, min_groups: int) -> NDArray:
    """Do as :func:`edges_from_largest` does, but work up from the smallest bags."""
    smallest_of_next = 1 / edges_from_largest(1 / sizes, groups, min_groups)[::-1]
    return smallest_of_next.round() - 1


@stored_as("banded_ranking", keys="edges rankings overall")
class BandedRanking(NamedTuple):
    """A ranking for each band of sizes, and one of all. Band i ends at ``edges[i]``."""

    edges: NDArray
    rankings: list[Ranking]
    overall: Ranking

    @classmethod
    def of(
        cls, values: NDArray, sizes: NDArray, groups: NDArray, edges: NDArray
    ) -> Self:
        """Rank the values of some held-out bags within each band."""
        bands = edges.searchsorted(sizes)
        members = (bands == band for band in range(len(edges) + 1))
        rankings = [Ranking.of(values[m], group_weights(groups[m])) for m in members]
        return cls(edges, rankings, Ranking.of(values, group_weights(groups)))

    def p_values(self, values: NDArray, sizes: NDArray) -> NDArray:
        """Return each new bag's conformal p-value among all held-out bags.

        One band is too small to give small p-values. But it guards against a size that
        reaches high values more often: no p-value is below the share that do so.
        """
        reaching = self.overall.weight_reaching(values)
        p_values = conformal_p_values(reaching, self.overall.n_groups)
        bands = self.edges.searchsorted(sizes)
        for band, ranking in enumerate(self.rankings):
            inside = bands == band
            share = ranking.weight_reaching(values[inside]) / (ranking.n_groups + 1)
            p_values[inside] = np.maximum(p_values[inside], share)
        return p_values
