"""skmil's own file format for bags, which :ref:`file_format` describes."""

import json
import math
import os
import shutil
import struct
import uuid
import zlib
from collections.abc import Iterable
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from skmil._data.bags import Bags
from skmil._data.inputs import as_bags
from skmil._data.labels import (
    as_indicators,
    as_numbers,
    bag_candidates,
    candidate_frame,
)
from skmil._data.mapped import SAVED_IDENTITY, SAVED_MAGIC
from skmil._data.side_information import Joined
from skmil._data.tables import column_names, object_array, with_columns
from skmil._data.views import (
    bag_columns,
    has_own_ids,
    instance_columns,
    restore_description,
    slide_names,
)
from skmil.io._labels import check_target
from skmil.io._partial_files import create_partial_file

_VERSION = 2
# The magic, the version, the index's checksum, and its offset and length.
_PREAMBLE = struct.Struct("<8sIIQQ")
_ALIGNMENT = 64
_NAMES = "feature_names", "covariate_names"
# To check these would make opening as slow as reading the file.
_UNCHECKED = "values", "data", "coordinates"
_LABEL_ARRAYS = "candidates", "classes", "targets", "target_names"


def save_bags(
    path: str | PathLike, bags: Any, y: Any = None, *, target: str = "classes"
) -> None:
    """Write bags, with all their side information, to one file.

    The instances are written a piece at a time. The file appears only when it is
    complete, so an interrupted save leaves an earlier copy whole. The next save to
    ``path`` removes the temporary file of a killed process. A file that is replaced
    keeps its permissions.

    Parameters
    ----------
    path : str or path
        The file. ``.bags`` is the customary suffix.
    bags : Bags or sequence of 2-D arrays
        The bags.
    y : labels, sequence of sets, 0/1 matrix, frame or numbers, default=None
        Their labels, for :func:`load_labels`.
    target : {"classes", "multilabel", "numeric"}, default="classes"
        What the labels are, as in :func:`from_frame`.

    See Also
    --------
    load_bags : Open the bags again.
    load_labels : Read their labels.
    """
    if not isinstance(path, str | PathLike):
        raise TypeError("The path comes first: save_bags(path, bags).")
    check_target(target)
    path, bags = Path(path).resolve(), as_bags(bags)
    arrays = {"offsets": bags.offsets, **bag_columns(bags), **instance_columns(bags)}
    arrays |= {n: getattr(bags, n) for n in _NAMES if getattr(bags, n) is not None}
    if y is not None:
        arrays |= _label_arrays(y, bags, target)
    if (names := slide_names(bags)) is not None:
        used, arrays["slides"] = np.unique(arrays["slides"], return_inverse=True)
        arrays["slide_names"] = names[used]
    if bags.is_sparse:
        table = bags.instances()
        arrays |= {"data": table.data, "indices": table.indices, "indptr": table.indptr}

    identity = uuid.uuid4()
    with create_partial_file(path, identity) as partial:
        try:
            with open(partial, "wb") as file:
                if path.exists():
                    shutil.copymode(path, partial)
                _write(file, bags, arrays, target, identity.bytes)
                file.flush()
                os.fsync(file.fileno())
        except BaseException:
            partial.unlink(missing_ok=True)
            raise
        _replace_file(path, partial, identity)


def _replace_file(path: Path, partial: Path, identity: uuid.UUID) -> None:
    try:
        partial.replace(path)
    except OSError as error:
        kept = partial
        with suppress(OSError):
            kept = partial.rename(path.with_stem(f"{path.stem}.{identity.hex[:8]}"))
        raise type(error)(
            f"{path} could not be replaced ({error}). Windows refuses while bags from "
            f"it are open. The new copy is complete, and is kept as {kept}."
        ) from error


def _label_arrays(y: Any, bags: Bags, target: str) -> dict[str, NDArray]:
    if target == "numeric":
        arrays = {"targets": as_numbers(y, bags)}
        if (names := column_names(y)) is not None:
            arrays["target_names"] = object_array(names)
        return arrays
    if target == "multilabel":
        mask, classes = as_indicators(y, bags, column_names(y))
    else:
        mask, classes = bag_candidates(y, bags)
    return {"candidates": mask, "classes": classes}


def _write(
    file: BinaryIO, bags: Bags, arrays: dict[str, NDArray], target: str, identity: bytes
) -> None:
    def append(name: str, pieces: Iterable[NDArray], dtype: Any, shape: Any) -> dict:
        offset = file.seek(-file.tell() % _ALIGNMENT, os.SEEK_CUR)
        entry = {"offset": offset, "dtype": dtype.str, "shape": shape}
        for piece in pieces:
            content = np.ascontiguousarray(piece).reshape(-1).view(np.uint8).data
            file.write(content)
            if name not in _UNCHECKED:
                entry["checksum"] = zlib.crc32(content, entry.get("checksum", 0))
        return entry

    file.seek(SAVED_IDENTITY.start)
    file.write(identity)
    entries = {
        name: {"items": _plain_items(name, array)}
        if array.dtype.hasobject
        else append(name, [array], array.dtype, array.shape)
        for name, array in arrays.items()
    }
    if not bags.is_sparse:
        tables = (table for _, table in bags.chunks())
        shape = bags.n_instances, bags.shape[1]
        entries["values"] = append("values", tables, bags.dtype, shape)
    description = {
        "n_features": bags.shape[1],
        "instance_shape": bags.instance_shape,
        "own_ids": has_own_ids(bags),
        "target": target,
    }
    index = json.dumps(description | {"arrays": entries}).encode()
    position = file.tell()
    file.write(index)
    file.seek(0)
    file.write(
        _PREAMBLE.pack(SAVED_MAGIC, _VERSION, zlib.crc32(index), position, len(index))
    )


def _plain_items(name: str, array: NDArray) -> list[Any]:
    items = [v.item() if isinstance(v, np.generic) else v for v in array]
    for item in items:
        if not isinstance(item, str | int | float | None):
            raise ValueError(
                f"{name} must be text, numbers or datetime64 to be saved, not {item!r}."
            )
    return items


def load_bags(path: str | PathLike) -> Bags:
    """Open a file from :func:`save_bags` as a read-only memory map.

    Parameters
    ----------
    path : str or path
        The file.

    Returns
    -------
    Bags
        The bags with all their side information. Instances are read when they are used.

    See Also
    --------
    load_labels : Read the labels in the same file.
    save_bags : Write such a file.
    """
    index, arrays = _open(path)
    offsets = arrays["offsets"]
    if "values" in arrays:
        values = arrays["values"]
    else:
        parts = arrays["data"], arrays["indices"], arrays["indptr"]
        values = _sparse_values(path, parts, (offsets[-1], index["n_features"]))
    side = {
        n: np.array(arrays[n]) for n in ("ids", "covariates", "groups") if n in arrays
    }
    flat: dict[str, Any] = {
        n: Joined(arrays[n]) for n in ("instance_labels", "coordinates") if n in arrays
    }
    names = {n: arrays.get(n) for n in _NAMES}
    if "slides" in arrays:
        flat["slides"] = Joined(arrays["slides"], np.array(arrays["slide_names"]))
    bags = Bags.from_offsets(values, offsets, **names, **side, **flat)
    own_ids = index.get("own_ids")
    if own_ids is None:
        own_ids = not np.array_equal(bags.ids, np.arange(len(bags)))
    restore_description(bags, own_ids, tuple(index.get("instance_shape") or ()) or None)
    return bags


def _sparse_values(
    path: Any, parts: tuple[NDArray, ...], shape: tuple[int, int]
) -> Any:
    """Check the indices, which SciPy trusts, and version 1 has no checksum for."""
    data, indices, indptr = parts
    in_bounds = not len(indices) or 0 <= indices.min() <= indices.max() < shape[1]
    rises = indptr[0] == 0 and indptr[-1] <= len(data) and np.diff(indptr).min() >= 0
    if not (in_bounds and rises and len(indptr) == shape[0] + 1):
        raise ValueError(f"{path} is damaged: its sparse indices are out of bounds.")
    return sparse.csr_array(parts, shape=shape)


def load_labels(path: str | PathLike) -> Any:
    """Read the labels in a file from :func:`save_bags`.

    Parameters
    ----------
    path : str or path
        The file.

    Returns
    -------
    ndarray, DataFrame of bool, or None
        The plain labels or numbers, or a column for each class if there are candidate
        sets or multiple labels. None if no labels were saved.

    See Also
    --------
    load_bags : Open the bags in the same file.
    """
    index, mapped = _open(path, _LABEL_ARRAYS)
    arrays = {name: np.array(array) for name, array in mapped.items()}
    if "targets" in arrays:
        return with_columns(arrays["targets"], arrays.get("target_names"))
    if "candidates" not in arrays:
        return None
    mask, classes = arrays["candidates"], arrays["classes"]
    is_plain = index.get("target") != "multilabel" and mask.sum() == len(mask)
    return classes[mask.argmax(axis=1)] if is_plain else candidate_frame(mask, classes)


def _open(
    path: str | PathLike, only: tuple[str, ...] | None = None
) -> tuple[dict[str, Any], dict[str, NDArray]]:
    """Return the index, and checked views of all the arrays or ``only`` some."""
    if os.path.getsize(path) < _PREAMBLE.size:
        raise ValueError(f"{path} is truncated, or is not a file from save_bags.")
    whole = np.memmap(path, mode="r")
    magic, version, checksum, position, length = _PREAMBLE.unpack_from(whole.data)
    if magic != SAVED_MAGIC:
        raise ValueError(f"{path} is not a file from save_bags.")
    if version > _VERSION:
        raise ValueError(
            f"{path} is in format version {version}; upgrade skmil to read it."
        )
    if len(whole) < position + length:
        raise ValueError(
            f"{path} is truncated: {len(whole)} of {position + length} bytes."
        )
    plain = np.asarray(whole)  # A memmap is slow to slice.
    text = plain[position : position + length].tobytes()
    if zlib.crc32(text) != checksum:
        raise ValueError(f"{path} is damaged: its index fails the checksum.")

    def view(name: str, entry: dict[str, Any]) -> NDArray:
        if "items" in entry:
            return object_array(entry["items"])
        dtype, shape = np.dtype(entry["dtype"]), entry["shape"]
        end = entry["offset"] + math.prod(shape) * dtype.itemsize
        content = plain[entry["offset"] : end]
        if "checksum" in entry and zlib.crc32(content.data) != entry["checksum"]:
            raise ValueError(f"{path} is damaged: its {name} fail the checksum.")
        return content.view(dtype).reshape(shape)

    index = json.loads(text)
    entries = index["arrays"].items()
    return index, {k: view(k, entry) for k, entry in entries if not only or k in only}
