"""The temporary file of a save, and the removal of those that killed saves left."""

import glob
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import UUID


@contextmanager
def create_partial_file(path: Path, identity: UUID) -> Iterator[Path]:
    """Create the temporary file for ``path``, and remove those of dead processes."""
    pattern = f".{glob.escape(path.name)}.{'[0-9a-f]' * len(identity.hex)}.partial"
    for other in path.parent.glob(pattern):
        with suppress(OSError), _lock_file(other):
            other.unlink()
    partial = path.with_name(f".{path.name}.{identity.hex}.partial")
    partial.touch()
    with _lock_file(partial):
        yield partial


@contextmanager
def _lock_file(path: Path) -> Iterator[None]:
    """Hold an exclusive lock, or raise BlockingIOError if a running save holds it."""
    if sys.platform == "win32":  # Windows does not delete a file that is open.
        yield
        return
    import fcntl

    descriptor = os.open(path, os.O_WRONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise
        except OSError:  # Some network file systems have no locks.
            pass
        yield
    finally:
        os.close(descriptor)
