"""Leases on cards and cores that hold across all runs on this machine, and end with their holder."""

import fcntl
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from harness.errors import MachineError
from harness.hardware import nvidia
from harness.model.hardware import Card


class Leases:
    """Locks on empty files, in a folder that every user of the machine shares."""

    def __init__(self) -> None:
        self._folder = Path(os.environ.get("PADDLE_MATRIX_LOCKS") or "/tmp/paddle-matrix-locks")
        with suppress(OSError):
            self._folder.mkdir(parents=True)
            self._folder.chmod(0o1777)

    def take(self, name: str, *, shared: bool = False) -> int | None:
        """A descriptor to close when done, or None if another holds the lease."""
        path = self._folder / name
        try:
            # Many kernels refuse O_CREAT on another user's file in a shared folder.
            file = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | (0 if path.exists() else os.O_CREAT), 0o644)
        except OSError as error:
            remedy = "Set PADDLE_MATRIX_LOCKS to a folder that all users of this machine can write."
            raise MachineError(f"Cannot lock {path}: {error.strerror}", remedy) from None
        with suppress(OSError):
            os.fchmod(file, 0o644)
        try:
            fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(file)
            return None
        return file


class Peak:
    bytes: int | None = None


@contextmanager
def watch_memory(cards: Sequence[Card]) -> Iterator[Peak]:
    """Samples the fullest of the leased GPUs, above what it held at the start."""
    peak, done = Peak(), threading.Event()
    before = {
        card: used
        for card in cards
        if card.device == "gpu" and (used := nvidia.memory_in_use(card)) is not None
    }

    def sample() -> None:
        while not done.wait(0.1):
            grown = [(nvidia.memory_in_use(card) or 0) - used for card, used in before.items()]
            peak.bytes = max(peak.bytes or 0, *grown)

    if before:
        threading.Thread(target=sample, daemon=True).start()
    try:
        yield peak
    finally:
        done.set()
