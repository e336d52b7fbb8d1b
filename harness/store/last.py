"""Where this user's last run went, for `--reuse`, `--surprises` and `report`."""

from contextlib import suppress
from pathlib import Path

from harness.runtimes.cache import cache_root
from harness.store.runs import RESULTS


def remember(out: Path) -> None:
    with suppress(OSError):
        (cache_root() / "last-run").write_bytes(bytes(out.absolute()))


def last_run() -> Path | None:
    with suppress(OSError, ValueError):
        last = Path((cache_root() / "last-run").read_text(encoding="utf-8"))
        if (last / RESULTS).exists():
            return last
    return None
