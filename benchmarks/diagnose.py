"""Time and peak memory of `diagnose` on large logs: python benchmarks/diagnose.py [MEGABYTES...]

Each log is streamed to a fresh process, with one out-of-memory error half-way through.
"""

import json
import os
import random
import subprocess
import sys
from collections.abc import Callable

MEGABYTE = 10**6
ERROR = (
    b'\nTraceback (most recent call last):\n  File "train.py", line 40, in step\n    loss.backward()\n'
    b"ResourceExhaustedError: Out of memory error on GPU 0. Cannot allocate 2.000000GB memory on GPU 0.\n"
)


def step_line(rng: random.Random) -> str:
    return (
        f"[2024/03/08 10:{rng.randrange(60):02}:31] INFO: epoch: [14/200], step: {rng.randrange(10**6)}, "
        f"loss: {rng.random():.6f}, data_cost: {rng.random():.5f} s, ips: {rng.random() * 99:.1f} images/s\n"
    )


SHAPES: dict[str, Callable[[random.Random], str]] = {
    "step lines": step_line,
    "no two lines alike": lambda rng: f"read {rng.randbytes(16).hex()}.jpg, {step_line(rng)}",
    "no line ends": lambda rng: step_line(rng).replace("\n", " "),
}


def measure(line: Callable[[random.Random], str], megabytes: int) -> tuple[float, float]:
    """Processor seconds and peak resident megabytes."""
    rng = random.Random(0)
    block = "".join(line(rng) for _ in range(MEGABYTE // 100)).encode()[:MEGABYTE]
    command = [sys.executable, "-c", "from harness.cli.diagnose import command; command()", "-", "--json"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        assert child.stdin and child.stdout
        for number in range(megabytes):
            child.stdin.write(block + ERROR if number == megabytes // 2 else block)
        child.stdin.close()
        found = json.load(child.stdout)
        usage = os.wait4(child.pid, 0)[2]
    if (found["cause"], found["frame"]) != ("gpu-oom", "train.py:40 in step"):
        raise SystemExit(f"Wrong diagnosis: {found}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / MEGABYTE


def main() -> None:
    print("| Log | MB | Processor seconds | Peak MB |\n|---|---|---|---|")
    for name, line in SHAPES.items():
        for megabytes in map(int, sys.argv[1:] or ("100", "1000")):
            seconds, peak = measure(line, megabytes)
            print(f"| {name} | {megabytes} | {seconds:.1f} | {peak:.0f} |", flush=True)


if __name__ == "__main__":
    main()
