"""Open the array in one ``.npy``, ``.npz``, ``.h5``, ``.pt`` or ``.csv`` file."""

import pickle
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skmil.io._csv_array import read_csv_array

#: The key of the features: CLAM's, Trident's and torchmil's, and then STAMP's two.
FEATURE_KEYS = "features", "feats", "patch_embeddings"

_DAMAGE = (
    OSError,
    EOFError,
    RuntimeError,
    ValueError,
    pickle.UnpicklingError,
    zipfile.BadZipFile,
)


class FileContent(NamedTuple):
    """The array in a file, and what else the file says about it."""

    array: Any
    coordinates: Any = None
    column_names: list[Any] | None = None


@contextmanager
def open_array(
    path: Path, keys: tuple[str, ...], csv_options: Mapping[str, Any]
) -> Iterator[FileContent]:
    """Open a file's array and its coordinates, if it has any, without reading them.

    ``keys`` are the names that the array may have in a file that holds several.
    """
    suffix = path.suffix.lower()
    if suffix == ".csv":
        values, names = read_csv_array(path, csv_options)
        yield FileContent(values, column_names=names)
        return
    if suffix == ".pt":
        _check_torch_version()
    content: Any
    with ExitStack() as stack:
        try:
            if suffix == ".npy":
                content = np.lib.format.open_memmap(path, mode="r")
            elif suffix == ".npz":
                content = np.load(stack.enter_context(open(path, "rb")))
            elif suffix == ".pt":
                content = _load_tensors(path)
            else:
                import h5py

                content = stack.enter_context(h5py.File(path, "r"))
        except _DAMAGE as error:
            raise ValueError(
                f"{path.name} cannot be read: it is damaged, or holds pickled objects "
                "where plain arrays are expected."
            ) from error
        if not isinstance(content, Mapping):
            content = {keys[0]: content}
        array = next((content[key] for key in keys if key in content), None)
        if array is None or not hasattr(array, "shape"):
            raise ValueError(
                f"{path.name} has no array {keys[0]!r}; it has {list(content)}."
            )
        yield FileContent(array, content.get("coords"))


def read_array(path: Path, key: str, csv_options: Mapping[str, Any]) -> NDArray:
    """Read the whole array of a small file."""
    with open_array(path, (key,), csv_options) as content:
        return np.array(content.array[...])


def _check_torch_version() -> None:
    import torch

    if torch.__version__ < "2.10.0":  # torch compares this as a version, not as text.
        raise ValueError(
            f"torch {torch.__version__} cannot read .pt files safely: before 2.10, a "
            "crafted file can run code even with weights_only (CVE-2026-24747). "
            "Upgrade torch, or convert files that you trust to .npy."
        )


def _load_tensors(path: Path) -> Any:
    import torch

    def as_array(value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        return (value.float() if value.dtype == torch.bfloat16 else value).numpy(
            force=True
        )

    # On leaving, safe_globals also forgets what the user had allowed before.
    allowed = torch.serialization.get_safe_globals()
    needed = [part for part in _parts_of_numeric_arrays() if part not in allowed]
    with torch.serialization.safe_globals(needed):
        # The format before torch 1.6 is no zip archive, and cannot be memory-mapped.
        content = torch.load(
            path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path)
        )
    if isinstance(content, Mapping):
        return {key: as_array(value) for key, value in content.items()}
    return as_array(content)


def _parts_of_numeric_arrays() -> list[Any]:
    """List what a pickled NumPy array of numbers needs, as in Trident's files."""
    rebuild = np.empty(0).__reduce__()[0]
    dtypes = dict.fromkeys(type(np.dtype(code)) for code in "?bBhHiIlLqQefd")
    in_numpy_1 = rebuild, "numpy.core.multiarray._reconstruct"
    return [rebuild, in_numpy_1, np.ndarray, np.dtype, bytes, *dtypes]
