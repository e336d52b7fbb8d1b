"""How each rank ended, and which failure came first."""

import re
import signal
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from harness.diagnosis import Causes, Diagnosis, diagnose_lines
from harness.model.evidence import Evidence, Process

SENT_BY_OTHERS = (-signal.SIGTERM, -signal.SIGKILL, -signal.SIGINT)
CAUSE_OF_SIGNAL: dict[int, str] = {signal.SIGSEGV: "segfault", signal.SIGKILL: "host-oom"}
PADDLES_CHATTER = re.compile(r"[IW]\d{4} |\s*warnings\.warn|={9}|env \{|\[[\d :,-]+\] \[ *(?:INFO|WARNING)\]")


@dataclass(frozen=True)
class Failure:
    process: Process
    outcome: Literal["fail", "crash"]
    time: float
    diagnosis: Diagnosis


def failure_of(process: Process, evidence: Evidence, causes: Causes) -> Failure | None:
    """None if it ended cleanly, or only because it was told to."""
    if process.code == 0:
        return None

    def from_log() -> Diagnosis:
        return diagnose_lines(evidence.logs.get(process.log, "").splitlines(), causes)

    def in_time(time: float) -> bool:
        return process.stopped is None or time < process.stopped

    if process.raised is not None and in_time(process.raised):
        found = diagnose_lines(process.traceback.splitlines(), causes)
        logged = from_log() if found.consequence or found.echo else found
        if logged.cause and not (found.consequence and logged.consequence):
            found = logged  # a thread, a worker or a spawned peer died first
        if not found.message:
            found = replace(found, cause="unknown", message=process.traceback.strip().rpartition("\n")[2])
        # `spawn` turns its child's signal into an exception.
        by_signal = found.cause == "segfault" or "terminated with signal" in process.traceback
        return Failure(process, "crash" if by_signal else "fail", process.raised, found)
    if process.code is None or process.reaped is None:
        return None
    if process.code > 0:
        time = process.exited or process.reaped
        if not in_time(time):
            return None
        return Failure(process, "fail", time, _exit_diagnosis(process, evidence, from_log()))
    if process.stopped is not None and process.code in SENT_BY_OTHERS:
        return None
    found = _signal_diagnosis(-process.code, from_log())
    if process.stopped is not None:  # it may have crashed in its handler for our signal
        return Failure(process, "crash", process.reaped, replace(found, consequence=True))
    return Failure(process, "crash", process.last_wrote, found)  # a launcher reaps seconds late


def _exit_diagnosis(process: Process, evidence: Evidence, found: Diagnosis) -> Diagnosis:
    if found.cause and found.message:
        return found
    last_line = evidence.logs.get(process.log, "").strip().rpartition("\n")[2][:300]
    its_own = last_line and not PADDLES_CHATTER.match(last_line)
    message = f"exit code {process.code}" + (f" after: {last_line}" if its_own else "")
    return replace(found, cause="unknown", message=message, remedy=None, consequence=False)


def _signal_diagnosis(number: int, found: Diagnosis) -> Diagnosis:
    name = signal.Signals(number).name if number in set(signal.Signals) else f"signal {number}"
    cause = CAUSE_OF_SIGNAL.get(number)
    if cause and found.cause != cause:
        message = f"killed by {name}" + (", most likely for lack of memory" if cause == "host-oom" else "")
        return replace(found, cause=cause, message=message, remedy=None, consequence=False)
    if found.cause and found.message:
        return found
    return replace(found, cause="unknown", message=f"killed by {name}", remedy=None, consequence=False)


def first_failure(failures: Sequence[Failure]) -> Failure | None:
    """Not a peer's dying words, however early they were written."""
    return min(failures, key=lambda each: (each.diagnosis.consequence, each.time), default=None)
