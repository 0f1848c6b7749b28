"""Keep NumPy's BLAS threads from competing with torch's."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from threadpoolctl import ThreadpoolController

_THREAD_POOLS = ThreadpoolController()
# The limit is global, so two threads could restore it in the wrong order.
_LOCK = threading.Lock()


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Run BLAS on one thread. Idle BLAS threads would spin on torch's cores."""
    with _LOCK, _THREAD_POOLS.limit(limits=1, user_api="blas"):
        yield
