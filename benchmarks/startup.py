"""`paddle-matrix --help` against `nox --help`, taking turns."""

import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.clock import clock

ROUNDS = 21


def measure(scratch: Path) -> Iterator[str]:
    commands = [[str(Path(sys.executable).with_name(name)), "--help"] for name in ("paddle-matrix", "nox")]
    rounds = [[clock(command, scratch).wall for command in commands] for _ in range(ROUNDS)]
    ours, theirs = (median(each) for each in zip(*rounds, strict=True))
    yield f"{ours / theirs:.2f} of the time: {ours * 1000:.0f} ms against {theirs * 1000:.0f} ms"
