"""How much is held in memory at a time.

Each budget is a share of scikit-learn's ``working_memory``, 1,024 MB by default.
"""

from sklearn import get_config

_BYTES_IN_A_VALUE = 4
# Code that walks narrow rows holds several indices and results for each of them.
_NARROWEST_ROW = 32


def _bytes(share: float) -> int:
    return int(get_config()["working_memory"] * 2**20 * share)


def _values(share: float) -> int:
    return max(1, _bytes(share) // _BYTES_IN_A_VALUE)


def cache_values() -> int:
    """Return how many numbers to compute on at a time, to stay in the CPU's cache."""
    return _values(1 / 256)


def chunk_values() -> int:
    """Return how many values to read at a time, when walking over all instances."""
    return _values(1 / 64)


def chunk_rows(width: int) -> int:
    """Return how many rows of ``width`` values to read at a time."""
    return max(1, chunk_values() // max(width, _NARROWEST_ROW))


def table_values() -> int:
    """Return the most values to hand to a wrapped estimator in one call."""
    return _values(1 / 8)


def resident_bytes() -> int:
    """Return how much of the training instances a fit may keep in memory."""
    return _bytes(1 / 4)


def copy_bytes() -> int:
    """Return the size above which a copy of files goes to a temporary file."""
    return _bytes(1 / 2)
