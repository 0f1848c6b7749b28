"""Index arithmetic for runs of uneven length laid end to end."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from skmil._data import budgets


def offsets_of(sizes: NDArray) -> NDArray:
    """Return where each run starts, followed by where the last one ends."""
    offsets = np.zeros(len(sizes) + 1, dtype=np.int64)
    sizes.cumsum(out=offsets[1:])
    return offsets


def ranges(starts: NDArray | int, sizes: NDArray) -> NDArray:
    """Concatenate ``arange(start, start + size)`` over the runs."""
    offsets = offsets_of(sizes)
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], sizes)


def owners(sizes: NDArray) -> NDArray:
    """Return, for each element, the number of the run that holds it."""
    return np.arange(len(sizes)).repeat(sizes)


def split(flat: NDArray, offsets: NDArray) -> list[NDArray]:
    """Cut ``flat`` into one view for each run."""
    edges = offsets.tolist()
    return [flat[run] for run in map(slice, edges, edges[1:])]


def number_by_appearance(keys: NDArray) -> tuple[NDArray, NDArray]:
    """Give the distinct keys numbers, in the order that they first appear.

    Returns the position at which each key first appears, and the number of each
    element's key.
    """
    if keys.dtype == object:  # These need not be comparable, so hash them.
        seen: dict[object, int] = {}
        first = np.fromiter(map(seen.setdefault, keys, range(len(keys))), np.int64)
    else:  # Equal keys mostly lie together, so sort only one from each run.
        heads = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]][: len(keys)])
        _, earliest, key = np.unique(
            keys[heads], return_index=True, return_inverse=True
        )
        first = heads[earliest][key].repeat(np.diff(heads, append=len(keys)))
    is_first = first == np.arange(len(keys))
    return np.flatnonzero(is_first), (is_first.cumsum() - 1)[first]


def blocks(offsets: NDArray, limit: int | None = None) -> Iterator[slice]:
    """Group whole runs into blocks of at most ``limit`` elements, or of one run."""
    limit, first = limit or budgets.cache_values(), 0
    while first < len(offsets) - 1:
        fitting = int(offsets.searchsorted(offsets[first] + limit, "right")) - 1
        yield slice(first, max(fitting, first + 1))
        first = max(fitting, first + 1)


def fair_shares(sizes: NDArray, budget: int) -> NDArray:
    """Cap the sizes at the highest common level whose total is within ``budget``.

    Every run keeps at least one element, even if that overdraws the budget.
    """
    if sizes.sum() <= budget:
        return sizes
    ascending = np.sort(sizes)
    left_over = budget - offsets_of(ascending)[:-1]
    level = (left_over // np.arange(len(sizes), 0, -1)).max()
    return np.minimum(sizes, max(level, 1))


def sample_ranges(
    starts: NDArray, sizes: NDArray, counts: NDArray, rng: np.random.Generator
) -> NDArray:
    """Draw ``counts`` distinct elements from each run, in time linear in the draws.

    A run is cut into ``count`` stretches of near-equal length, and one element is
    drawn from each. The cuts are rotated at random, so that all elements of a run
    are equally likely.
    """
    if (counts == sizes).all():
        return ranges(starts, sizes)
    rank = ranges(0, counts)
    size, count = sizes.repeat(counts), counts.repeat(counts)
    low, high = rank * size // count, (rank + 1) * size // count
    drawn = low + (rng.random(len(rank)) * (high - low)).astype(np.int64)
    return starts.repeat(counts) + (drawn + rng.integers(sizes).repeat(counts)) % size


def even_sample(sizes: NDArray, budget: int, rng: np.random.Generator) -> NDArray:
    """Draw at most ``budget`` sorted positions, as evenly over the runs as can be."""
    drawn = sample_ranges(
        offsets_of(sizes)[:-1], sizes, fair_shares(sizes, budget), rng
    )
    return np.sort(rng.permutation(drawn)[:budget])
