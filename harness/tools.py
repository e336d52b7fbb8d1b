"""Running helper programs (uv, pip, patchelf, Slurm's) so that an interrupt ends them too."""

import ctypes
import os
import re
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from harness.errors import MachineError

stopping = threading.Event()  # set when the user interrupts; all long waits look at it
FREE_THE_CACHE = "Free some disk space (see `paddle-matrix prune`), or move PADDLE_MATRIX_CACHE."
PR_SET_PDEATHSIG = 1
# Otherwise the installer of a killed build would go on writing to the cache.
_die_with_us = partial(ctypes.CDLL(None).prctl, PR_SET_PDEATHSIG, int(signal.SIGKILL))


class Stopped(Exception):
    """Unwinds a worker thread after an interrupt."""


class ToolError(MachineError):
    def __init__(self, problem: str, output: str, remedy: str = "", *, crashed: bool = False) -> None:
        after_traceback = re.split(r'(?m)^  File ".*\n(?:    .*\n)*', output)[-1]
        lines = [line.strip() for line in after_traceback.splitlines() if line.strip()]
        if "No space left on device" in output:
            remedy = FREE_THE_CACHE
        super().__init__(f"{problem}: {' '.join(lines[-6:])[-900:]}", remedy)
        self.crashed = crashed


def pause(seconds: float) -> None:
    if stopping.wait(seconds):
        raise Stopped


def run_tool(
    command: Sequence[str | Path],
    problem: str,
    remedy: str = "",
    *,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    timeout: float = 7200,
) -> str:
    """Returns standard output. `problem` and `remedy` are what the user reads if it fails."""
    try:
        process = subprocess.Popen(
            [os.fspath(word) for word in command],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            env=env,
            cwd=cwd,
            preexec_fn=_die_with_us,
        )
    except OSError as error:
        raise ToolError(problem, f"{command[0]}: {error.strerror}", remedy) from None
    deadline = time.monotonic() + timeout
    with process:
        try:
            while True:
                try:
                    output, errors = process.communicate(timeout=0.2)
                    break
                except subprocess.TimeoutExpired:
                    pause(0)
                    if time.monotonic() > deadline:
                        raise ToolError(problem, f"no answer in {timeout:g} s", remedy) from None
        finally:
            process.kill()
    if process.returncode:
        pause(0)
        said = errors or output or f"exit code {process.returncode}"
        raise ToolError(problem, said, remedy, crashed=process.returncode < 0)
    return output
