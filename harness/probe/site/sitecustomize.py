"""Watches every Python process of a cell, and appends what it sees to `records/PID.jsonl`.

It never imports Paddle, sets a device or catches the script's errors.
"""

from __future__ import annotations

import atexit
import faulthandler
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:  # importing these would cost every process several milliseconds
    from types import TracebackType
    from typing import Any, Callable

RECORDS = os.environ.get("PADDLE_MATRIX_RECORDS", "")
STACK_SIGNAL = 57  # a real-time signal, which no script is likely to use
MAX_TRACEBACK = 64_000
PID = os.getpid()


def to_json(value: object) -> str:
    """Enough JSON for flat records. A project's own `json.py` may shadow the real one."""
    if isinstance(value, str):
        units = memoryview(value.encode("utf-16", "replace")[2:]).cast("H")
        return (
            '"' + "".join(chr(u) if 31 < u < 127 and u not in b'"\\' else f"\\u{u:04x}" for u in units) + '"'
        )
    return "null" if value is None else repr(value)


def record(event: str, **fields: object) -> None:
    fields.update(event=event, time=time.time())
    line = "{" + ",".join(f'"{name}":{to_json(value)}' for name, value in fields.items()) + "}\n"
    try:
        file = os.open(f"{RECORDS}/{PID}.jsonl", os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644)
        try:
            os.write(file, line.encode())
        finally:
            os.close(file)
    except OSError:  # a full disk must not change what the script does; the supervisor reports it
        pass


def number(variable: str) -> int | None:
    text = os.environ.get(variable, "")
    return int(text) if text.isdigit() else None


def take_role() -> str:
    """The variable holds the parent's role, and is passed on with ours."""
    parent = os.environ.get("PADDLE_MATRIX_PARENT")
    if parent == "supervisor-of-launcher":
        role = "launcher"
    elif parent == "supervisor-of-script" or (parent == "launcher" and "PADDLE_TRAINER_ID" in os.environ):
        role = "rank"
    else:
        role = "child"
    os.environ["PADDLE_MATRIX_PARENT"] = role
    return role


def watch_errors() -> None:
    previous = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        try:
            if os.getpid() == PID:
                raised = time.time()
                import traceback

                text = "".join(traceback.format_exception(kind, error, trace))
                if len(text) > MAX_TRACEBACK:
                    text = text[: MAX_TRACEBACK // 2] + "\n...\n" + text[-MAX_TRACEBACK // 2 :]
                record("exception", traceback=text, raised=raised)
        except Exception:  # the judge then reads the log instead
            pass
        previous(kind, error, trace)

    sys.excepthook = hook


def watch_ranks() -> None:
    """In the launcher, which alone learns how each rank ended, and does not pass that on."""
    real_waitpid = os.waitpid

    def waitpid(pid: int, options: int, /) -> tuple[int, int]:
        ended, status = real_waitpid(pid, options)
        if ended and not os.WIFSTOPPED(status):
            code = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
            record("reaped", pid=ended, code=code)
        return ended, status

    def watched(send: Callable[[int, int], None]) -> Any:
        def kill(pid: int, signal: int, /) -> None:
            if signal:
                record("signalled", pid=abs(pid), signal=int(signal))
            send(pid, signal)

        return kill

    os.waitpid, os.kill, os.killpg = waitpid, watched(os.kill), watched(os.killpg)


def device_in_use() -> str | None:
    paddle = sys.modules.get("paddle")
    if paddle is None:
        return None
    try:
        import warnings

        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return str(paddle.get_device())
    except Exception:
        return None


def watch_exit() -> None:
    """Paddle's own exit hooks put the device back to its default, so it is read before any of them."""
    register = atexit.register
    devices: list[str | None] = []

    def first() -> None:
        if os.getpid() == PID and not devices:  # a forked worker inherits these hooks
            devices.append(device_in_use())

    def last() -> None:
        if devices:
            rank, world = number("PADDLE_TRAINER_ID"), number("PADDLE_TRAINERS_NUM")
            record("exit", rank=rank, world=world, device=devices[0])

    def register_behind_ours(hook: Any, /, *arguments: Any, **named: Any) -> Any:
        register(hook, *arguments, **named)
        register(first)
        return hook

    register(last)
    register(first)
    setattr(atexit, "register", register_behind_ours)  # noqa: B010


def start() -> None:
    role = take_role()
    record(
        "start",
        role=role,
        parent=os.getppid(),
        rank=number("PADDLE_TRAINER_ID"),
        world=number("PADDLE_TRAINERS_NUM"),
        log=os.path.basename(os.path.realpath("/proc/self/fd/1")),
    )
    if role == "launcher":
        watch_ranks()
        return
    watch_errors()
    watch_exit()
    try:
        stack = os.open(f"{RECORDS}/{PID}.stack", os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644)
        faulthandler.register(STACK_SIGNAL, stack, all_threads=True)
    except OSError:
        pass


if RECORDS:
    start()
