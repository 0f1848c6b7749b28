"""Capture training steps as CUDA graphs."""

import threading
import warnings
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, Self

import torch
from torch import Tensor

#: A capture takes over the device's global generator, so their users take turns.
GENERATOR_LOCK = threading.RLock()

Step = Callable[..., Tensor]


@cache
def get_capture_stream(device: torch.device) -> Any:
    """Return the stream to capture on, or None for a CPU.

    Fits share it, since cuBLAS may retain a workspace for each stream.
    """
    return torch.cuda.Stream(device) if device.type == "cuda" else None


class GraphPool:
    """The CUDA graphs of one fit. They share memory, so they must run one at a time.

    Leaving the context returns that memory to the device.
    """

    def __init__(self, device: torch.device) -> None:
        self._replays: dict[Step, Step] = {}
        self._graphs: list[torch.cuda.CUDAGraph] = []
        # A tensor's device has an index, even if ``device`` has none.
        self._stream = get_capture_stream(torch.empty(0, device=device).device)
        self._has_failed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._stream is None:
            return
        with GENERATOR_LOCK:  # No thread may free device memory during a capture.
            self._replays.clear()
            self._graphs.clear()
            # After a failed capture, torch's allocator may refuse to empty its cache.
            if not self._has_failed:
                torch.cuda.empty_cache()

    def run_step(self, step: Step, *arguments: Any) -> Tensor:
        """Return ``step(*arguments)``. On CUDA, all calls but the first are replays.

        The arguments must be tensors, or nested tuples of them, of constant shapes.
        """
        if step in self._replays:
            return self._replays[step](*arguments)
        if self._stream is None or self._has_failed:
            return step(*arguments)
        output = step(*arguments)  # This also initialises cuBLAS and cuDNN.
        try:
            self._replays[step] = self._capture_step(step, _clone_tensors(arguments))
        except RuntimeError as error:
            self._has_failed = True
            warnings.warn(
                "The training step could not be captured as a CUDA graph, so it runs "
                f"eagerly, which is slower: {error.__context__ or error}",
                RuntimeWarning,
                stacklevel=2,
            )
        return output

    def _capture_step(self, step: Step, static_arguments: tuple[Any, ...]) -> Step:
        graph = torch.cuda.CUDAGraph()
        pool = self._graphs[0].pool() if self._graphs else None
        # torch.cuda.graph would also synchronise the device and empty the cache.
        with GENERATOR_LOCK, torch.cuda.stream(self._stream):
            # This allocates generator state, which captures in any mode then write to.
            with torch.inference_mode(False):
                graph.capture_begin(pool, capture_error_mode="thread_local")
            try:
                static_output = step(*static_arguments)
            finally:
                graph.capture_end()
        self._graphs.append(graph)
        buffers = list(_iterate_tensors(static_arguments))

        def replay(*arguments: Any) -> Tensor:
            for buffer, tensor in zip(
                buffers, _iterate_tensors(arguments), strict=True
            ):
                buffer.copy_(tensor)
            graph.replay()
            return static_output.clone()

        return replay


def _iterate_tensors(tree: Any) -> Iterator[Tensor]:
    if isinstance(tree, Tensor):
        yield tree
    else:
        for branch in tree:
            yield from _iterate_tensors(branch)


def _clone_tensors(tree: Any) -> Any:
    if isinstance(tree, Tensor):
        return tree.clone()
    return getattr(tree, "_make", tuple)(map(_clone_tensors, tree))
