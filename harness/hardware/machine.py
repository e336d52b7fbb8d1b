"""Describes this machine, and picks the device for a run."""

import os
import platform
import re
from contextlib import suppress
from pathlib import Path

from harness.errors import InputError, MachineError
from harness.hardware import ascend, nvidia
from harness.model.base import Device
from harness.model.hardware import Card, Machine

MEMORY_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def cores() -> list[int]:
    return sorted(os.sched_getaffinity(0))


def memory() -> int:
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in MEMORY_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits)


def describe(cards: list[Card]) -> Machine:
    model = re.search(r"^model name\s*:\s*(.+)", Path("/proc/cpuinfo").read_text(), re.M)
    system = "Linux"
    with suppress(OSError):
        system = platform.freedesktop_os_release()["PRETTY_NAME"]
    return Machine(
        system=f"{system}, kernel {platform.release()}, {platform.machine()}",
        cpu=model[1].strip() if model else platform.machine(),
        cores=len(cores()),
        memory=memory(),
        cards=tuple(cards),
    )


def find_cards(device: Device) -> list[Card]:
    """Raises MachineError, with the reason, if there is none."""
    if device == "cpu":
        return []
    cards = nvidia.discover() if device == "gpu" else ascend.discover()
    if cards:
        return cards
    variable = "CUDA_VISIBLE_DEVICES" if device == "gpu" else "ASCEND_RT_VISIBLE_DEVICES"
    if variable in os.environ:
        raise MachineError(f"{variable}='{os.environ[variable]}' leaves none")
    raise MachineError("the driver lists no card" if device == "gpu" else "there is no /dev/davinci0")


def choose_device(wanted: Device | None) -> tuple[Device, list[Card]]:
    """With no wish, the first of GPU, NPU and CPU. A device that was asked for never becomes the CPU."""
    order: tuple[Device, ...] = (wanted,) if wanted else ("gpu", "npu")
    for device in order:
        try:
            return device, find_cards(device)
        except MachineError as error:
            if wanted:
                problem = f"--device {wanted}: this machine has no usable {wanted.upper()}: {error}"
                raise InputError(problem, "Install or fix the driver, or use --device cpu.") from None
    return "cpu", []


def in_use(card: Card) -> bool:
    return nvidia.in_use(card) if card.device == "gpu" else ascend.in_use(card)


def physical_cores() -> list[tuple[int, ...]]:
    """The usable processors, with the hardware threads of one core kept together."""
    groups: dict[str, list[int]] = {}
    for number in cores():
        siblings = str(number)
        with suppress(OSError):
            siblings = Path(f"/sys/devices/system/cpu/cpu{number}/topology/thread_siblings_list").read_text()
        groups.setdefault(siblings, []).append(number)
    return [tuple(group) for group in groups.values()]


def cell_memory() -> int:
    """The default limit for one cell, which leaves room for the others."""
    return int(memory() * 0.75)
