"""Memory-mapped arrays: scratch ones, and references to those that have a path."""

import math
import mmap
import os
import tempfile
import zlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from skmil._data import budgets
from skmil._data.state import stored_as

#: How a file from ``save_bags`` starts, and where it holds the identity of that save.
SAVED_MAGIC, SAVED_IDENTITY = b"SKMILBAG", slice(32, 48)

_FINGERPRINT_ROWS = 64


@stored_as(
    "file_reference",
    keys="path offset dtype shape strides fingerprint identity",
)
class FileReference(NamedTuple):
    """Where an array lies in a file, and a check that the file is still that one."""

    path: str
    offset: int
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    fingerprint: int
    identity: str = ""

    def open(self) -> NDArray:
        """Map the array again, read-only."""
        if not os.path.exists(self.path):
            raise FileNotFoundError(
                f"These bags are backed by {self.path}, which this process cannot "
                "see. Every worker needs that file at that path."
            )
        changed = ValueError(
            f"{self.path} has changed since these bags were opened. Open it again."
        )
        try:
            whole = np.memmap(self.path, mode="r")
            array = np.ndarray(self.shape, self.dtype, whole, self.offset, self.strides)
        except (TypeError, ValueError) as error:
            raise changed from error
        if (_fingerprint(array), _identity(whole)) != (self.fingerprint, self.identity):
            raise changed
        return array


def scratch_array(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray:
    """Return an array in a nameless temporary file, which goes when the array does."""
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, dtype, "w+", shape=shape)


def allocate(shape: tuple[int, ...], dtype: np.dtype) -> NDArray:
    """Return an empty array: in memory if it is small, else in a temporary file."""
    is_large = math.prod(shape) * dtype.itemsize > budgets.copy_bytes()
    return scratch_array(shape, dtype) if is_large else np.empty(shape, dtype)


def memory_map(array: Any) -> np.memmap | None:
    """Return the memory map of which ``array`` is a view, if there is one."""
    while isinstance(array, np.ndarray) and not isinstance(array.base, mmap.mmap):
        array = array.base
    return array if isinstance(array, np.memmap) else None


def file_reference(array: Any) -> FileReference | None:
    """Refer to the file behind ``array``, if another process could open it."""
    root = memory_map(array)
    # Copy-on-write maps hold changes that the file does not.
    if root is None or root.mode == "c" or root.filename is None:
        return None
    if not os.path.exists(root.filename):
        return None
    return FileReference(
        os.fspath(root.filename),
        root.offset + array.ctypes.data - root.ctypes.data,
        array.dtype.str,
        array.shape,
        array.strides,
        _fingerprint(array),
        _identity(root),
    )


def detached(table: Any) -> Any:
    """Return a copy of an array or sparse matrix that is mapped from a file.

    joblib sends a mapped array to its workers as a path, which they open unchecked.
    """
    is_dense = isinstance(table, np.ndarray)
    parts = [table] if is_dense else [table.data, table.indices, table.indptr]
    if all(memory_map(part) is None for part in parts):
        return table
    return np.array(table) if is_dense else table.copy()


def _identity(root: NDArray) -> str:
    """Return the identity of a save, or nothing for a file that has none.

    It is read from the map: the path may lead to a later save by now.
    """
    start = root.ravel("K")[: SAVED_IDENTITY.stop].tobytes()
    is_saved = start.startswith(SAVED_MAGIC)
    return start[SAVED_IDENTITY].rstrip(b"\0").hex() if is_saved else ""


def _fingerprint(array: NDArray) -> int:
    return zlib.crc32(array[:: max(1, len(array) // _FINGERPRINT_ROWS)].tobytes())
