"""The processes below the supervisor, as /proc shows them."""

from __future__ import annotations

import os


def _read(path: str) -> str:
    try:
        with open(path, errors="replace") as file:
            return file.read()
    except OSError:  # it has just ended
        return ""


def descendants() -> list[int]:
    """The living ones."""
    children: dict[int, list[int]] = {}
    zombies = set()
    for name in os.listdir("/proc"):
        fields = _read(f"/proc/{name}/stat").rpartition(")")[2].split() if name.isdigit() else []
        if fields:
            children.setdefault(int(fields[1]), []).append(int(name))
            if fields[0] == "Z" and fields[17] == "1":  # with threads left, only its main thread has ended
                zombies.add(int(name))
    found = list(children.get(os.getpid(), []))
    for pid in found:
        found.extend(children.get(pid, []))
    return [pid for pid in found if pid not in zombies]


def send(pids: list[int], signal: int) -> None:
    for pid in pids:
        try:  # noqa: SIM105 (contextlib is slow to import)
            os.kill(pid, signal)
        except OSError:
            pass


def _kilobytes(path: str, *names: str) -> int:
    return sum(int(line.split()[1]) for line in _read(path).splitlines() if line.startswith(names))


def memory(pids: list[int], exact: bool = False) -> int:
    """Bytes, without mapped libraries. Only `exact`, which is slower, counts pages shared by forks once."""
    total = 0
    for pid in pids:
        shared_out = _kilobytes(f"/proc/{pid}/smaps_rollup", "Pss_Anon:", "Pss_Shmem:") if exact else 0
        total += shared_out or _kilobytes(f"/proc/{pid}/status", "RssAnon:", "RssShmem:")
    return total * 1024


def seconds_waiting_for_a_core(pid: int) -> float:
    fields = _read(f"/proc/{pid}/schedstat").split()
    return int(fields[1]) / 1e9 if len(fields) > 1 else 0.0
