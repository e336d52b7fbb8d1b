"""The first process of a cell, in every runtime and executor.

It reads `spec.json` in the cell's folder, runs the command in a scratch copy of the project, and
writes `end.json`. A cell with no `end.json` was lost, and says nothing about Paddle.
"""

from __future__ import annotations

import os
import resource
import time

from . import isolation
from .light import dumps, loads, signal
from .watch import WAKERS, Watch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

REFUSED = 99  # exit code: the kernel gave no namespaces, and nothing was run
SCRATCH = "@SCRATCH@"


def main(folder: str) -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, WAKERS)
    with open(f"{folder}/spec.json") as file:
        spec = loads(file.read())
    if spec["namespaces"]:
        enter_namespaces(spec)
    isolation.adopt_orphans()
    # Short, because multiprocessing puts sockets below it, and their paths end at 107 bytes.
    base = spec["scratch"]
    os.mkdir(base, 0o700)
    try:
        for name in ("home", "tmp"):
            os.mkdir(f"{base}/{name}")
        copies = copy_tree(spec["project"], f"{base}/work")
        watch = Watch(folder, spec["timeout"], spec["memory"], spec["leave_after"], spec["sift"])
        started = time.time()
        end = watch.follow(start(spec, folder, base))
        read = [path[len(f"{base}/work/") :] for path in copies if was_read(path)]
        end.update(started=started, seconds=time.time() - started, read=read)
    finally:
        remove_tree(base)
    with open(f"{folder}/end.partial", "w") as file:
        file.write(dumps(end))
    os.rename(f"{folder}/end.partial", f"{folder}/end.json")
    os._exit(0)


def enter_namespaces(spec: dict[str, Any]) -> None:
    """Returns in a child that is the init of a new process tree; the parent waits for it and exits."""
    try:
        isolation.unshare(network=spec["own_network"])
        child = os.fork()
        if not child:
            isolation.become_init(own_shared_memory="/dev/shm" not in repr(spec))
            return
    except OSError:
        os._exit(REFUSED)
    while signal.sigwait(WAKERS) != signal.SIGCHLD:
        os.kill(child, signal.SIGTERM)
    status = os.waitpid(child, 0)[1]
    os._exit(os.WEXITSTATUS(status) if os.WIFEXITED(status) else 1)


def start(spec: dict[str, Any], folder: str, scratch: str) -> int:
    env = dict(os.environ, HOME=f"{scratch}/home", TMPDIR=f"{scratch}/tmp")
    env.update(spec["env"])
    for name, paths in spec["search_paths"].items():
        ours = [path.replace(SCRATCH, scratch) for path in paths]
        env[name] = ":".join(filter(None, [*ours, env.get(name)]))
    log = os.open(f"{folder}/{spec['log']}", os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644)
    child = os.fork()
    if child:
        return child
    try:
        os.setsid()
        os.chdir(f"{scratch}/work")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(log, 1)
        os.dup2(log, 2)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if spec["cores"]:
            os.sched_setaffinity(0, spec["cores"])
        try:
            with open("/proc/self/oom_score_adj", "w") as file:
                file.write("500")  # if memory runs out, the kernel takes a cell and not the harness
        except OSError:
            pass
        for number in (signal.SIGINT, signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        os.execve(spec["command"][0], spec["command"], env)
    except BaseException as error:
        os.write(2, f"paddle-matrix could not start the cell: {error}\n".encode())
    os._exit(127)


# shutil would do both, but importing it costs more than the rest of an empty cell.
def copy_tree(source: str, target: str) -> list[str]:
    os.mkdir(target)
    copies = []
    for entry in os.scandir(source):
        if entry.is_dir():
            copies += copy_tree(entry.path, f"{target}/{entry.name}")
            continue
        with open(entry.path, "rb") as old, open(f"{target}/{entry.name}", "wb") as new:
            for block in iter(lambda: old.read(1 << 20), b""):
                new.write(block)
            os.fchmod(new.fileno(), entry.stat().st_mode & 0o755 | 0o600)
        copies.append(new.name)
        os.utime(new.name, (0, time.time()))
    return copies


def was_read(path: str) -> bool:
    """Reading moves a file's access time on from the 0 that the copy gave it."""
    try:
        return os.stat(path.encode()).st_atime > 0
    except (OSError, UnicodeError):  # it is gone, or JSON cannot hold its name
        return False


def remove_tree(folder: str) -> None:
    try:
        os.chmod(folder, 0o700)
        for entry in os.scandir(folder):
            if entry.is_dir(follow_symlinks=False):
                remove_tree(entry.path)
            else:
                os.unlink(entry.path)
        os.rmdir(folder)
    except (OSError, RecursionError):  # litter in the temporary folder is no reason to lose the result
        pass
