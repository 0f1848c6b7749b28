"""Choose where to compute, in what precision, and move arrays there."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from skmil._data import budgets
from skmil._data.tables import Table
from skmil.mipl import _constants as constants

CPU = torch.device("cpu")


def resolve_device(
    device: Any, is_light: bool, *, allow_fallback: bool = False
) -> torch.device:
    """Return the named device. ``"auto"`` is CUDA, if there is one, for heavy work.

    With ``allow_fallback``, the CPU replaces a GPU that is absent.
    """
    if isinstance(device, str) and device == "auto":
        uses_gpu = not is_light and torch.cuda.is_available()
        device = "cuda" if uses_gpu else "cpu"
    try:
        named = torch.device(device)
    except (RuntimeError, TypeError):
        named = None
    if named is None or named.type not in ("cpu", "cuda"):
        raise ValueError(
            f'device must be "auto", "cpu", "cuda" or "cuda:N"; got {device!r}.'
        )
    if named.type == "cuda" and (named.index or 0) >= torch.cuda.device_count():
        if allow_fallback:
            return CPU
        raise ValueError(
            f"device={device!r} is not available: torch {torch.__version__} sees "
            f'{torch.cuda.device_count()} CUDA devices. Use device="auto".'
        )
    return named


def get_working_dtype(dtype: np.dtype) -> torch.dtype:
    """Return the narrowest of float32 and float64 that holds ``dtype`` exactly."""
    is_narrow = dtype == np.float32 or dtype.itemsize <= 2
    return torch.float32 if is_narrow else torch.float64


def resolve_precision(precision: str, device: torch.device) -> str:
    """Return the name of the dtype of the matrix products in training."""
    if precision != "auto":
        return precision
    return "bfloat16" if _has_fast_bfloat16(device) else "float32"


def _has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    # Only oneDNN uses the processor's bfloat16 units; torch's own loops are far slower.
    # Where it is confined to AVX2, it reports no support.
    return bool(
        torch.backends.mkldnn.is_available()
        and torch.backends.mkldnn.enabled
        and torch.ops.mkldnn._is_mkldnn_bf16_supported()
        and torch.cpu._is_avx512_bf16_supported()
    )


def use_matmul_dtype(
    dtype: torch.dtype, device: torch.device
) -> AbstractContextManager:
    """Return a context in which float32 matrix products are taken in ``dtype``.

    It overrides any autocast that the caller has turned on.
    """
    if not torch.amp.is_autocast_available(device.type):
        return nullcontext()
    # A cached cast of a weight would outlive the step that changes the weight.
    return torch.autocast(
        device.type, torch.bfloat16, dtype == torch.bfloat16, cache_enabled=False
    )


def get_chunk_size(device: torch.device, width: int) -> int:
    """Return how many rows of ``width`` values to compute on at a time.

    It affects rounding, so it must not depend on ``working_memory``. On a CPU, a chunk
    fits in the cache.
    """
    n_values = constants.STEP_VALUES * (2 if device.type == "cuda" else 1 / 8)
    return max(int(n_values // width), 16)


def get_memory_budget(device: torch.device) -> int:
    """Return how many bytes of instances a fit may keep resident on ``device``."""
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0] // 2
    return budgets.resident_bytes()


@cache
def retain_freed_memory() -> None:
    """Keep glibc from returning a step's temporaries to the system after each step.

    It adapts that threshold to the largest block of under 32 MB that was ever freed.
    Otherwise, page faults can take half of a step's time on a CPU.
    """
    np.empty(31 << 20, dtype=np.uint8)


def allocate_table(
    shape: tuple[int, int], dtype: torch.dtype, device: torch.device
) -> Tensor:
    """Return an uninitialised tensor that may be large."""
    if device.type != "cpu":
        return torch.empty(shape, dtype=dtype, device=device)
    # Unlike torch, NumPy requests huge pages, which need far fewer page faults.
    buffer = np.empty((shape[0], shape[1] * dtype.itemsize), dtype=np.uint8)
    return torch.from_numpy(buffer).view(dtype)


def to_tensor(
    array: Table, device: torch.device, dtype: torch.dtype | None = None
) -> Tensor:
    """Return an array or sparse matrix as a dense tensor on ``device``.

    The result may share memory with ``array``, so it must not be written to. The host
    does not wait for a copy to a GPU.
    """
    if not isinstance(array, np.ndarray):
        array = array.toarray()
    if not array.dtype.isnative or array.dtype == np.longdouble:
        array = array.astype(np.float64)
    if not array.flags.c_contiguous:
        array = np.ascontiguousarray(array)
    # torch has no read-only tensors, so the chunks of a read-only file are copied.
    tensor = torch.from_numpy(array if array.flags.writeable else array.copy())
    if device.type == "cuda":
        tensor = tensor.pin_memory()
    return tensor.to(device, dtype, non_blocking=device.type == "cuda")
