"""What we say to Slurm, and how we read its answers. Accounting (`sacct`) is never needed."""

import getpass
import math
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from harness.errors import InputError, MachineError
from harness.model.cell import Job
from harness.model.request import Request
from harness.tools import run_tool

MARGIN = 300  # seconds for the launcher and for copying, beyond twice the cell's own limit
REMEDY = "Check the --slurm-* options, and that `sinfo` works here."


def site_flags(request: Request) -> list[str]:
    named = {"partition": request.slurm.partition, "account": request.slurm.account}
    flags = [f"--{name}={value}" for name, value in named.items() if value]
    return (
        flags
        + ([f"--mem={math.ceil(request.memory * 1024)}M"] if request.memory else [])
        + list(request.slurm.options)
    )


def resource_flags(job: Job, request: Request) -> tuple[str, ...]:
    """Jobs with equal flags share an array."""
    flags = [f"--nodes={job.shape.nodes}", "--ntasks-per-node=1", f"--cpus-per-task={job.shape.per_node}"]
    flags.append(f"--time={math.ceil((2 * job.timeout + MARGIN) / 60)}")
    if gres := request.slurm.gres or (job.device if job.device != "cpu" else ""):
        flags.append(f"--gres={gres}" if re.search(r":\d+$", gres) else f"--gres={gres}:{job.shape.per_node}")
    return (*flags, *site_flags(request))


def check_cluster(request: Request) -> None:
    if not shutil.which("sbatch"):
        raise InputError("--executor slurm: there is no sbatch on this machine", "Run this on a login node.")
    try:
        run_tool(
            ["sbatch", "--test-only", *site_flags(request), "--wrap=true"], "Slurm refuses the job", REMEDY
        )
    except MachineError as error:
        if "Unable to contact" in error.problem:
            raise
        raise InputError(error.problem, error.remedy) from None


def array_limit() -> int:
    config = run_tool(["scontrol", "show", "config"], "scontrol failed", REMEDY)
    limits = re.findall(r"(?:^MaxArraySize\s*= |max_array_tasks=)(\d+)", config, re.M)
    return max(1, min(map(int, limits), default=1001))


def submit(
    name: str, batch: Path, count: int, flags: tuple[str, ...], cache: Path, at_once: int | None
) -> None:
    """The array's comment names its batch file, which lists its tasks."""
    task = [sys.executable, "-m", "harness.executors.slurm_task", str(batch), str(cache)]
    spread = [] if "--nodes=1" in flags else ["srun", "--kill-on-bad-exit=1"]
    run_tool(
        [
            "sbatch",
            f"--job-name={name}",
            f"--comment={batch.stem}",
            f"--array=0-{count - 1}" + (f"%{at_once}" if at_once else ""),
            f"--chdir={batch.parent}",
            f"--output={batch.stem}-%a.out",
            "--no-requeue",  # we run a lost task again ourselves, without Slurm's delay of minutes
            *flags,
            f"--wrap=exec {shlex.join(spread + task)}",
        ],
        "Slurm refused the job",
        REMEDY,
    )


def queued(name: str) -> set[tuple[str, int]]:
    """The batch and index of each of our tasks that waits or runs."""
    command = [
        "squeue",
        "--noheader",
        "--array",
        f"--name={name}",
        f"--user={getpass.getuser()}",
        "--format=%k %K",
    ]
    listing = run_tool(command, "squeue failed", REMEDY, timeout=120)
    return {(batch, int(index)) for batch, index in re.findall(r"^(\S+) (\d+)$", listing, re.M)}


def cancel(name: str) -> None:
    """Not through `run_tool`, which gives up once the user has interrupted."""
    with suppress(OSError, subprocess.TimeoutExpired):
        command = ["scancel", f"--name={name}", f"--user={getpass.getuser()}"]
        subprocess.run(command, check=False, timeout=60, start_new_session=True)
