"""What this machine can run, and how to get the rest."""

import platform
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from harness.errors import MachineError, MatrixError
from harness.hardware import machine
from harness.model.base import Device
from harness.model.request import Request
from harness.paths import PROBE
from harness.pipeline.prepare import GB, Setting, prepare
from harness.pipeline.progress import Progress
from harness.pipeline.run import run_plan
from harness.version import version

NAMESPACES = "from harness.probe.isolation import unshare; unshare(network=True)"


@dataclass(frozen=True)
class Finding:
    topic: str
    works: bool
    text: str


def look_around(setting: Setting) -> Iterator[Finding]:
    host = setting.host
    yield Finding("paddle-matrix", True, f"{version()} on Python {platform.python_version()}")
    yield Finding("machine", True, f"{host.system}; {host.hardware('cpu')}; {host.memory / GB:.0f} GB")
    free = shutil.disk_usage(setting.cache.root).free / GB
    advice = (
        "" if free > 10 else "; the default matrix needs about 10. Set PADDLE_MATRIX_CACHE to a larger disk."
    )
    yield Finding("cache", not advice, f"{setting.cache.location}, {free:.0f} GB free{advice}")
    yield from (_cards("gpu"), _cards("npu"), _isolation(), _docker(setting))
    slurm = bool(shutil.which("sbatch"))
    yield Finding(
        "slurm", slurm, "sbatch is here" if slurm else "no sbatch; --executor slurm runs from a login node"
    )
    yield from _releases(setting)


def _cards(device: Device) -> Finding:
    try:
        cards = machine.find_cards(device)
    except MatrixError as error:
        loss = (
            "The bugs that need GPUs show on a machine with two."
            if device == "gpu"
            else "It needs Ascend's driver."
        )
        return Finding(device, False, f"none: {error}. {loss}")
    described = [
        f"{card.index}: {card.model}"
        + (f", sm_{card.capability}, {card.memory / GB:.0f} GB" if card.capability else "")
        + (" (someone is using it)" if machine.in_use(card) else "")
        for card in cards
    ]
    return Finding(device, True, f"driver {cards[0].driver}; {'; '.join(described)}")


def _isolation() -> Finding:
    if subprocess.run([sys.executable, "-c", NAMESPACES], capture_output=True, check=False).returncode == 0:
        return Finding("isolation", True, "each cell gets its own network and process tree")
    text = "this kernel refuses user namespaces, so local cells share the network. Allow them, or use Docker."
    return Finding("isolation", False, text)


def _docker(setting: Setting) -> Finding:
    from harness.runtimes.docker import INSTALL_TOOLKIT, connect, engine_faults

    try:
        with engine_faults():
            info = connect().info()
    except MachineError as error:
        return Finding("docker", False, f"{error} The local runtime gives the same outcomes.")
    if (
        setting.device == "gpu"
        and "nvidia" not in info["Runtimes"]
        and not shutil.which("nvidia-container-runtime-hook")
    ):
        return Finding(
            "docker", False, f"engine {info['ServerVersion']} has no NVIDIA runtime. {INSTALL_TOOLKIT}"
        )
    return Finding("docker", True, f"engine {info['ServerVersion']}")


def _releases(setting: Setting) -> Iterator[Finding]:
    try:
        releases = setting.resolver.resolve(setting.request.releases)
    except MachineError:  # it is among the faults
        releases = []
    yield from (Finding("releases", False, fault) for fault in setting.resolver.faults)
    yield from (Finding("note", True, note) for note in setting.resolver.notes)
    missing = setting.missing(releases)
    for release in releases:
        state = f"about {release.download_mb} MB to download" if release in missing else "built"
        one_rank = setting.device == "cpu" and not release.launcher.cpu_collectives
        ranks = (
            "one rank only: it has no CPU collectives, and several need GPUs" if one_rank else "several ranks"
        )
        text = (
            release.unfit or f"{state}; runs on the {setting.device.upper()} ({release.build} build), {ranks}"
        )
        yield Finding(release.name, not release.unfit, text)


def first_contact(request: Request, out: Path, progress: Progress) -> Iterator[Finding]:
    """A known answer on one card, then an all-reduce on two, as real cells."""
    trials = (("known answer", "inspect_paddle.py", "1"), ("all-reduce", "all_reduce.py", "2"))
    for topic, script, cards in trials:
        update = {
            "paths": (PROBE / "scripts" / script,),
            "cards": cards,
            "retries": 0,
            "repeats": 0,
            "timeout": 300,
        }
        plan = prepare(
            request.model_copy(update=update | {"releases": request.releases or "latest"}), progress
        )
        run = run_plan(plan, out, progress, resume=True)
        if run.finished is None:
            raise KeyboardInterrupt
        for cell in run.cells[: len(plan.cells)]:
            facts = run.release_info(cell.release).facts
            build = (
                f" (commit {facts.commit[:10]}, Python {facts.python}, cuDNN {facts.cudnn or 'none'})"
                if facts
                else ""
            )
            where = f"{cell.shape} {cell.device.upper()}, {cell.runtime} runtime"
            text = f"{cell.outcome} on {where}, Paddle {cell.release}{build}"
            said = " ".join(filter(None, [cell.message, cell.remedy]))
            yield Finding(topic, cell.outcome in ("pass", "skipped"), f"{text}: {said}" if said else text)
