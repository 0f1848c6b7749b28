"""Which bags must stay together, and folds that keep them so."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from skmil._data.bags import Bags
from skmil._data.labels import is_missing
from skmil._data.ragged import number_by_appearance
from skmil._data.side_information import one_per_bag
from skmil._data.tables import Table, describe_bag
from skmil._data.views import in_bag_order

# Bags are hashed whole only if this many features, one cache line, are equal.
_PREFILTER_COLUMNS = 16


def number_groups(given: Any, bags: Bags) -> NDArray:
    """Return the number of each bag's group; without groups, each bag is its own."""
    given = in_bag_order(given, bags, "groups")
    groups = bags.groups if given is None else one_per_bag("groups", given, len(bags))
    if groups is None:
        return np.arange(len(bags))
    if (missing := is_missing(groups)).any():
        bag = describe_bag(bags.ids, missing.argmax())
        raise ValueError(f"groups has no value for {bag}.")
    return number_by_appearance(groups)[1]


def join_copies(groups: NDArray, bags: Bags) -> NDArray:
    """Merge the numbered groups that hold copies of one bag.

    Copies have the same instances, in any order, and the same covariates.
    """
    hashes = _hash_bags(bags, _PREFILTER_COLUMNS)
    content = number_by_appearance(hashes)[1]
    if (is_collision := np.bincount(content)[content] > 1).any():
        hashes[is_collision] = _hash_bags(bags[is_collision], bags.shape[1])
    if bags.covariates is not None:
        hashes ^= _scramble(_hash_rows(bags.covariates))
    return merge_groupings(groups, hashes)


def merge_groupings(groups: NDArray, keys: NDArray) -> NDArray:
    """Merge the numbered groups that hold bags with equal ``keys``."""
    first, key_numbers = number_by_appearance(keys)
    links = np.ones(len(groups), dtype=bool), (groups, groups[first[key_numbers]])
    graph = sparse.coo_matrix(links, shape=(groups.max() + 1,) * 2)
    return connected_components(graph, directed=False)[1][groups].astype(np.int64)


def _hash_bags(bags: Bags, n_columns: int) -> NDArray:
    """Hash the middle ``n_columns`` features of each bag, in any order of its rows."""
    start = max(bags.shape[1] - n_columns, 0) // 2
    columns = slice(start, start + n_columns)
    row_hashes = [_hash_rows(table[:, columns]) for _, table in bags.chunks()]
    return np.add.reduceat(np.concatenate(row_hashes), bags.offsets[:-1])


def _hash_rows(table: Table) -> NDArray:
    """Hash each row's bits. Integer arithmetic gives equal rows equal hashes."""
    values = table.data if sparse.issparse(table) else table
    if values.itemsize > 8:
        values = values.astype(np.float64)
    bits = values.view(f"u{values.itemsize}").astype(np.uint64)
    if values.itemsize == 8:  # Round numbers differ only in their highest bits.
        bits ^= bits >> 32
    if sparse.issparse(table):
        bits = sparse.csr_array((bits, table.indices, table.indptr), table.shape)
    factors = _scramble(np.arange(table.shape[1], dtype=np.uint64)) | 1
    return _scramble(bits @ factors)


def _scramble(numbers: NDArray) -> NDArray:
    """Mix the bits, so that a sum of hashes keeps no pattern of its terms."""
    for _ in range(3):
        numbers = (numbers + 1) * np.uint64(0x9E3779B97F4A7C15)
        numbers ^= numbers >> 32
    return numbers


def assign_folds(
    groups: NDArray, strata: NDArray, n_folds: int, rng: np.random.Generator
) -> NDArray:
    """Return a random fold for each bag, keeping groups whole and strata spread.

    Parameters
    ----------
    groups : ndarray of shape (n_bags,)
        Group numbers from 0 up, without gaps.
    strata : ndarray of shape (n_bags,)
        A number for each bag, such as its class. Groups are sorted by their mean, and
        dealt to the folds in turn.
    n_folds : int
        The number of folds.
    rng : Generator
        The source of the shuffling.

    Returns
    -------
    ndarray of shape (n_bags,)
        Fold numbers from 0 up.
    """
    # StratifiedGroupKFold does this job too, but see "folds" in benchmarks/corners.py.
    mean_stratum = np.bincount(groups, strata) / np.bincount(groups)
    order = np.lexsort((rng.random(len(mean_stratum)), mean_stratum))
    return (order.argsort() % n_folds)[groups]
