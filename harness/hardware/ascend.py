"""Ascend NPUs, through their device nodes. Written from the documentation; not yet run on hardware."""

import os
import re
from contextlib import suppress
from pathlib import Path

from harness.model.hardware import Card

ROOT = Path("/")
CONTROL_NODES = ("dev/davinci_manager", "dev/devmm_svm", "dev/hisi_hdc")
DRIVER_FILES = (
    "usr/local/Ascend/driver",
    "usr/local/dcmi",
    "usr/local/bin/npu-smi",
    "etc/ascend_install.info",
)
VARIABLES = (
    "ASCEND",
    "ATB_",
    "HCCL_",
    "TOOLCHAIN_HOME",
    "LD_LIBRARY_PATH",
    "PYTHONPATH",
)  # CANN's set_env.sh


def discover() -> list[Card]:
    if not (ROOT / CONTROL_NODES[0]).exists():
        return []
    names = (re.fullmatch(r"davinci(\d+)", path.name) for path in (ROOT / "dev").iterdir())
    numbers = sorted(int(name[1]) for name in names if name)
    cards = [
        Card(device="npu", index=index, uuid=f"davinci{number}", model="Ascend NPU", driver=_driver())
        for index, number in enumerate(numbers)
    ]
    setting = os.environ.get("ASCEND_RT_VISIBLE_DEVICES")
    allowed = None if setting is None else [word.strip() for word in setting.split(",")]
    return [card for card in cards if allowed is None or str(card.index) in allowed]


def _driver() -> str:
    with suppress(OSError):
        if found := re.search(r"^Version=(\S+)", (ROOT / DRIVER_FILES[0] / "version.info").read_text(), re.M):
            return found[1]
    return ""


def in_use(card: Card) -> bool:
    """Whether a process that we may look at has the card open."""
    node = str(ROOT / "dev" / card.uuid)
    for process in Path("/proc").glob("[0-9]*/fd"):
        with suppress(OSError):
            if any(os.path.realpath(link) == node for link in process.iterdir()):
                return True
    return False


def device_nodes(cards: list[Card]) -> list[Path]:
    return [ROOT / "dev" / card.uuid for card in cards] + _existing(CONTROL_NODES)


def driver_files() -> list[Path]:
    return _existing(DRIVER_FILES)


def _existing(names: tuple[str, ...]) -> list[Path]:
    return [ROOT / name for name in names if (ROOT / name).exists()]
