"""Reads and checks all input, and plans the cells. Nothing is built or run here."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from packaging.version import Version

from harness.catalog.cases import load_cases
from harness.catalog.index import Index
from harness.catalog.releases import Resolver
from harness.catalog.table import load_table
from harness.diagnosis import Causes, load_causes
from harness.errors import InputError, MachineError, did_you_mean
from harness.executors.slurm_commands import check_cluster
from harness.hardware import machine
from harness.model.base import Device
from harness.model.case import Case
from harness.model.cell import Cell
from harness.model.hardware import Card, Machine
from harness.model.release import Release
from harness.model.request import Request
from harness.pipeline.progress import Progress
from harness.plan.cells import parse_shapes, plan_cells
from harness.runtimes import Runtime
from harness.runtimes.cache import Cache
from harness.runtimes.choose import choose_runtime

GB = 1024**3
UNPACKED = 4.5  # disk taken for each byte downloaded
SHARED_LAYERS = 1 * GB


@dataclass(frozen=True)
class Setting:
    """Where a request will run."""

    request: Request
    cache: Cache
    runtime: Runtime
    device: Device
    host: Machine
    resolver: Resolver

    @property
    def memory(self) -> int:
        """A cell's limit, in bytes."""
        return int(self.request.memory * GB) if self.request.memory else machine.cell_memory()

    def missing(self, releases: Sequence[Release]) -> list[Release]:
        built = {recipe.key for recipe in self.runtime.built()}
        return [release for release in releases if release.recipe.key not in built and not release.unfit]


@dataclass(frozen=True)
class Plan:
    setting: Setting
    causes: Causes
    cases: Sequence[Case]
    releases: Sequence[Release]
    cells: Sequence[Cell]
    baseline: str = ""

    @property
    def needed(self) -> list[Release]:
        names = {cell.release.name for cell in self.cells if not cell.skip}
        return [release for release in self.releases if release.name in names]


def find_setting(
    request: Request, progress: Progress, *, pinned: Mapping[str, str] | None = None, pull: bool = True
) -> Setting:
    table = load_table(request.table)
    device, cards = _device(request)
    cache = Cache()
    # An image stays on the machine that built it, and the cache is on the cluster's shared file system.
    if request.executor == "slurm" and request.runtime == "docker":
        raise InputError("--executor slurm cannot use images", "Use --runtime local with a shared cache.")
    wanted = "local" if request.executor == "slurm" else request.runtime
    runtime, why = choose_runtime(
        wanted, cache, request.base_image, table.series[-1].base_image, progress.note, pull=pull
    )
    cached = [
        str(
            Version(recipe.version).base_version if Version(recipe.version).is_postrelease else recipe.version
        )
        for recipe in runtime.built()
        if not recipe.wheel_sha256 and (device == "cpu" or recipe.index)
    ]
    resolver = Resolver(
        table, Index(cache.root / "index"), device, cards, cached, pinned or {}, [why] if why else []
    )
    if request.executor == "slurm":
        resolver.notes.append("Cells ran on a Slurm cluster, and each names its node's hardware.")
    return Setting(request, cache, runtime, device, machine.describe(cards), resolver)


def _device(request: Request) -> tuple[Device, list[Card]]:
    if request.executor == "here":
        return machine.choose_device(None if request.device == "auto" else request.device)
    if request.device in ("auto", "cpu"):  # this machine's cards say nothing about the cluster's
        return "cpu", []
    if request.device == "gpu" and not request.slurm.capability:
        raise InputError(
            "The cluster's GPUs decide which build to install", "Give --slurm-capability, such as 80."
        )
    model = f"the cluster's {request.device.upper()}s"
    card = Card(device=request.device, index=0, uuid="", model=model, capability=request.slurm.capability)
    return request.device, [card]


def prepare(
    request: Request, progress: Progress, *, pinned: Mapping[str, str] | None = None, pull: bool = True
) -> Plan:
    causes = load_causes(request.causes)
    cases = load_cases(request, causes.ids)
    parse_shapes(request.cards)
    if request.executor == "slurm":
        check_cluster(request)
    setting = find_setting(request, progress, pinned=pinned, pull=pull)
    releases = setting.resolver.resolve(request.releases)
    cards = None if request.executor == "slurm" else len(setting.host.cards)
    cells = plan_cells(request, cases, releases, setting.device, cards)
    used_cases, used_releases = {cell.case.name for cell in cells}, {cell.release.name for cell in cells}
    return Plan(
        setting,
        causes,
        [case for case in cases if case.name in used_cases],
        [release for release in releases if release.name in used_releases],
        cells,
        _baseline(request.baseline, releases),
    )


def _baseline(text: str, releases: Sequence[Release]) -> str:
    names = {name: release.name for release in releases for name in (release.name, release.requested)}
    if text and text not in names:
        raise InputError(f"--baseline {text} is not one of this run's releases", did_you_mean(text, names))
    return names.get(text, "")


def check_disk(setting: Setting, releases: Sequence[Release]) -> None:
    missing = setting.missing(releases)
    needed = sum(release.download_mb * 1e6 * UNPACKED for release in missing) + SHARED_LAYERS
    free = shutil.disk_usage(setting.cache.root).free
    if missing and free < needed:
        names = ", ".join(release.name for release in missing)
        raise MachineError(
            f"Building {names} needs about {needed / GB:.1f} GB of disk, "
            f"and {setting.cache.location} has {free / GB:.1f} GB free",
            "Free some (see `paddle-matrix prune`), move PADDLE_MATRIX_CACHE, or name fewer releases.",
        )
