"""Which op has a kernel on which device in which release, read from the releases' own registries."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from harness.model.kernels import Registries, Registry
from harness.model.versions import order

Status = Literal["supported", "no kernel", "not in this build"]


@dataclass(frozen=True)
class KernelRow:
    release: str
    op: str
    device: str
    dtypes: tuple[str, ...]


@dataclass(frozen=True)
class KernelChange:
    """`added` and `dropped` are data types. The kind is `dtypes` where both releases have the kernel."""

    before: str
    after: str
    op: str
    device: str
    kind: Literal["added", "dropped", "dtypes"]
    added: tuple[str, ...]
    dropped: tuple[str, ...]


def releases(registries: Registries) -> list[str]:
    """Oldest first."""
    return sorted(registries.releases, key=order)


def devices(registries: Registries) -> list[str]:
    """Those that any of the builds has, the CPU first."""
    names = {device for registry in registries.releases.values() for device in registry.devices}
    return sorted(names, key=lambda device: (device != "cpu", device))


def status(registry: Registry, op: str, device: str) -> Status:
    """A wheel says nothing about a device that it was not built for."""
    if device not in registry.devices:
        return "not in this build"
    return "supported" if device in registry.ops.get(op, {}) else "no kernel"


def rows(registries: Registries, op: str | None = None) -> list[KernelRow]:
    """Every kernel, or those of one op, by release, op and device."""
    found = []
    for release in releases(registries):
        registry = registries.releases[release]
        for name in sorted(registry.ops) if op is None else [op]:
            for device, dtypes in sorted(registry.ops.get(name, {}).items()):
                if device in registry.devices:
                    found.append(KernelRow(release, name, device, dtypes))
    return found


def changes(registries: Registries, op: str | None = None) -> list[KernelChange]:
    """What differs between neighbouring releases, on the devices that both were built for."""
    found = []
    for before, after in pairwise(releases(registries)):
        old, new = registries.releases[before], registries.releases[after]
        shared = sorted(set(old.devices) & set(new.devices))
        for name in sorted(old.ops.keys() | new.ops.keys()) if op is None else [op]:
            for device in shared:
                had, has = old.ops.get(name, {}).get(device), new.ops.get(name, {}).get(device)
                added = tuple(dtype for dtype in has or () if dtype not in (had or ()))
                dropped = tuple(dtype for dtype in had or () if dtype not in (has or ()))
                if (had is None) != (has is None):
                    found.append(
                        KernelChange(
                            before, after, name, device, "added" if had is None else "dropped", added, dropped
                        )
                    )
                elif added or dropped:
                    found.append(KernelChange(before, after, name, device, "dtypes", added, dropped))
    return found
