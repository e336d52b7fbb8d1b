"""Times a command."""

import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

US = (sys.executable, "-m", "harness")
ON_CPU = ("--runtime", "local", "--device", "cpu")


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float  # of the command and all that it waited for
    megabytes: float  # the peak of its largest process


def clock(
    command: Sequence[str | Path], cwd: Path, env: Mapping[str, str] | None = None, *, check: bool = True
) -> Cost:
    log = cwd / "command.log"
    with log.open("wb") as output:
        start = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
    if check and process.returncode:
        sys.exit(f"{command} failed:\n{log.read_text(errors='replace')[-3000:]}")
    return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
