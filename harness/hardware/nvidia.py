"""NVIDIA cards, through NVML."""

import os
from contextlib import suppress
from types import ModuleType

from harness.errors import InputError, MachineError
from harness.model.hardware import Card

IDLE_MEMORY = 1024**3  # bytes that a desktop or the driver may hold on a card that nobody computes on


def _nvml() -> ModuleType:
    import pynvml

    pynvml.nvmlInit()  # counted and cheap after the first time
    module: ModuleType = pynvml
    return module


def discover() -> list[Card]:
    """The cards that CUDA_VISIBLE_DEVICES allows. Raises MachineError with the reason if NVML fails."""
    import pynvml

    try:
        nvml = _nvml()
        driver = nvml.nvmlSystemGetDriverVersion()
        count = nvml.nvmlDeviceGetCount()
    except pynvml.NVMLError as error:
        raise MachineError(f"no NVIDIA driver answers ({error})") from None
    cards: list[Card] = []
    for index in range(count):
        with suppress(pynvml.NVMLError):  # one that is lost, or that a cgroup withholds
            handle = nvml.nvmlDeviceGetHandleByIndex(index)
            major, minor = nvml.nvmlDeviceGetCudaComputeCapability(handle)
            cards.append(
                Card(
                    device="gpu",
                    index=len(cards),  # as CUDA counts them with CUDA_DEVICE_ORDER=PCI_BUS_ID
                    uuid=nvml.nvmlDeviceGetUUID(handle),
                    model=nvml.nvmlDeviceGetName(handle),
                    memory=nvml.nvmlDeviceGetMemoryInfo(handle).total,
                    capability=major * 10 + minor,
                    driver=driver,
                )
            )
    return visible(cards, os.environ.get("CUDA_VISIBLE_DEVICES"))


def visible(cards: list[Card], setting: str | None) -> list[Card]:
    """As CUDA reads it: indexes, or UUIDs cut short, up to the first entry that names no card."""
    if setting is None:
        return cards
    chosen: list[Card] = []
    for word in (each.strip() for each in setting.split(",")):
        if word.startswith("MIG-"):
            raise InputError(f"CUDA_VISIBLE_DEVICES names the MIG slice {word}", "Name whole cards.")
        by_uuid = word.startswith("GPU-")
        named = [
            card for card in cards if (card.uuid.startswith(word) if by_uuid else str(card.index) == word)
        ]
        if len(named) != 1 or named[0] in chosen:
            break
        chosen += named
    return chosen


def memory_in_use(card: Card) -> int | None:
    import pynvml

    try:
        handle = _nvml().nvmlDeviceGetHandleByUUID(card.uuid)
        try:  # the second version leaves out what the driver reserves
            return int(pynvml.nvmlDeviceGetMemoryInfo(handle, version=pynvml.nvmlMemory_v2).used)
        except pynvml.NVMLError:
            return int(pynvml.nvmlDeviceGetMemoryInfo(handle).used)
    except pynvml.NVMLError:
        return None


def in_use(card: Card) -> bool:
    """By anyone. Inside a container NVML hides others' processes, but not their memory."""
    import pynvml

    with suppress(pynvml.NVMLError):
        if pynvml.nvmlDeviceGetComputeRunningProcesses(_nvml().nvmlDeviceGetHandleByUUID(card.uuid)):
            return True
    used = memory_in_use(card)
    return used is None or used > IDLE_MEMORY
