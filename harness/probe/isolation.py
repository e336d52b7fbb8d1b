"""Gives a cell its own loopback, host name and process tree, where the kernel lets an ordinary user."""

from __future__ import annotations

import ctypes
import fcntl
import os
import struct

MOUNTS, HOST_NAME, USERS, PIDS, NETWORK = 0x20000, 0x4000000, 0x10000000, 0x20000000, 0x40000000
MS_NOSUID_NODEV, MS_RECURSIVE_SLAVE = 0x6, 0x84000
SIOCSIFFLAGS, UP_LOOPBACK_RUNNING = 0x8914, 0x49
PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36
AF_INET, SOCK_DGRAM, SIGKILL = 2, 2, 9

libc = ctypes.CDLL(None, use_errno=True)


def _call(name: str, *args: object) -> int:
    result: int = getattr(libc, name)(*args)
    if result < 0:
        raise OSError(ctypes.get_errno(), name)
    return result


def _write(path: str, text: str) -> None:
    with open(path, "w") as file:
        file.write(text)


def unshare(network: bool) -> None:
    """The next child of this process is the first of a new process tree."""
    uid, gid = os.getuid(), os.getgid()
    spaces = MOUNTS | PIDS | (NETWORK | HOST_NAME if network else 0)
    if libc.unshare(spaces) != 0:  # not root
        _call("unshare", spaces | USERS)
        _write("/proc/self/setgroups", "deny")
        _write("/proc/self/uid_map", f"{uid} {uid} 1")
        _write("/proc/self/gid_map", f"{gid} {gid} 1")
    _call("mount", b"none", b"/", None, MS_RECURSIVE_SLAVE, None)
    if network:
        _call("sethostname", b"localhost", 9)
        socket = _call("socket", AF_INET, SOCK_DGRAM, 0)
        fcntl.ioctl(socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", UP_LOOPBACK_RUNNING))
        os.close(socket)


def become_init(own_shared_memory: bool) -> None:
    """In that first child. When it dies, the kernel ends the whole tree."""
    _call("prctl", PR_SET_PDEATHSIG, SIGKILL)
    _call("mount", b"proc", b"/proc", b"proc", MS_NOSUID_NODEV | 0x8, None)
    if own_shared_memory:  # so that what a killed DataLoader leaves there goes with the cell
        libc.mount(b"tmpfs", b"/dev/shm", b"tmpfs", MS_NOSUID_NODEV, None)


def adopt_orphans() -> None:
    """Daemons that a cell leaves behind stay below this process, even with no namespace."""
    libc.prctl(PR_SET_CHILD_SUBREAPER, 1)
