"""One attempt's evidence -> its outcome and cause. The launcher's exit code plays no part."""

import re
from collections.abc import Sequence

from harness.diagnosis import Causes, diagnose_lines
from harness.judge.failures import Failure, failure_of, first_failure
from harness.model.cell import Cell, Ending
from harness.model.evidence import Evidence, Process
from harness.model.result import Attempt, Fate, RankState

MACHINES_CAUSES = ("disk-full", "arch-mismatch")  # never Paddle's failure
OUR_LIBRARIES = re.compile(r"third-party dynamic library|Cannot load cudnn")  # we install those
WAITING_FOR_PEERS = re.compile(r"paddle/distributed/|dygraph/parallel")


def judge(cell: Cell, ending: Ending, evidence: Evidence, causes: Causes) -> Attempt:
    failures = [found for rank in evidence.ranks if (found := failure_of(rank, evidence, causes))]
    attempt = (
        _not_run(cell, ending, evidence)
        or _out_of_memory(ending, evidence, failures)
        or _bad_launch(cell, evidence, causes)
        or _failed(cell, ending, evidence, first_failure(failures))
        or _unfinished(cell, evidence)
        or _wrong(cell, evidence)
        or Attempt(outcome="pass")
    )
    return attempt.model_copy(
        update={
            "remedy": attempt.remedy or (causes.get(attempt.cause).remedy if attempt.cause else None),
            "seconds": round(max((end.seconds for end in evidence.ends), default=0.0), 3),
            "ranks": tuple(_state(rank, evidence, failures) for rank in evidence.ranks),
            "logs": tuple(evidence.logs),
        }
    )


def remarks(cell: Cell, evidence: Evidence, causes: Causes) -> list[str]:
    """What a reader should know about a cell that passed."""
    logs = (text for text in evidence.logs.values() if re.search(r"(?i)\b(?:nan|inf\b)", text))
    found = (diagnose_lines(text.splitlines(), causes) for text in logs)
    nan = next((each.message for each in found if each.cause == "nan-loss"), None)
    notes = [f"Every rank ended cleanly, but a log shows a loss that is not finite: {nan}"] if nan else []
    world = max((each.final_world or 0 for each in evidence.processes), default=0)
    if world > cell.shape.cards:
        notes.append(f"The script spawned {world} ranks. With --cards {world}, each is checked and counted.")
    return notes


def _not_run(cell: Cell, ending: Ending, evidence: Evidence) -> Attempt | None:
    if ending.skip or evidence.unavailable:
        return Attempt(outcome="skipped", message=ending.skip or evidence.unavailable)
    if ending.fault:
        return Attempt(outcome="broken", message=ending.fault)
    if not ending.out_of_memory and (len(evidence.ends) < cell.shape.nodes or evidence.ended_by("cancelled")):
        return Attempt(
            outcome="broken", message="The cell was stopped from outside before it ended. Run it again."
        )
    return None


def _out_of_memory(ending: Ending, evidence: Evidence, failures: Sequence[Failure]) -> Attempt | None:
    survived = evidence.ends and evidence.ranks and all(rank.code == 0 for rank in evidence.ranks)
    if not evidence.ended_by("memory") and (survived or not ending.out_of_memory):
        return None
    killed = [each.process for each in failures if each.outcome == "crash"] or evidence.ranks
    return Attempt(
        outcome="crash",
        cause="host-oom",
        rank=killed[0].rank or 0 if len(killed) == 1 else None,
        message="The cell used more host memory than its limit (--memory), and was killed.",
    )


def _bad_launch(cell: Cell, evidence: Evidence, causes: Causes) -> Attempt | None:
    """With the case's own launcher flags this is a finding. With ours alone it is our fault."""
    theirs = bool(cell.variant.launcher_args)
    if not evidence.ranks:
        text = "\n".join(evidence.logs.values())
        said = diagnose_lines(text.splitlines(), causes).message or text.strip().rpartition("\n")[2][:300]
        if theirs and not evidence.ended_by("timeout"):
            return Attempt(outcome="fail", cause="launcher-flag", message=said)
        return Attempt(outcome="broken", message=f"No rank started: {said or 'the launcher said nothing'}")
    started = evidence.ranks[0].world or 1
    if cell.variant.launcher and started != cell.shape.cards:
        message = f"The launcher started {started} of {cell.shape.cards} ranks."
        return Attempt(outcome="wrong" if theirs else "broken", cause="missing-ranks", message=message)
    return None


def _failed(cell: Cell, ending: Ending, evidence: Evidence, first: Failure | None) -> Attempt | None:
    if first is None or (first.diagnosis.consequence and _hung(evidence)):
        return None
    found = first.diagnosis
    machines = found.cause in MACHINES_CAUSES or bool(OUR_LIBRARIES.search(found.message or ""))
    machines = machines or (found.cause == "port-in-use" and ending.shared_network)
    if found.consequence and (left := [rank for rank in evidence.ranks if _ended_cleanly(rank)]):
        gone, waiting = left[0].rank or 0, first.process.rank or 0
        message = f"Rank {gone} ended with no error while rank {waiting} still waited for it."
        return Attempt(
            outcome=first.outcome, cause="left-early", rank=gone, message=message, frame=found.frame
        )
    spawned = not cell.variant.launcher and found.rank is not None
    return Attempt(
        outcome="broken" if machines else first.outcome,
        cause=found.cause,
        rank=found.rank if spawned else first.process.rank or 0,
        message=found.message,
        remedy=found.remedy,
        frame=found.frame,
        op=found.op,
    )


def _hung(evidence: Evidence) -> list[Process]:
    return [rank for rank in evidence.ranks if rank.outlived] if evidence.ended_by("timeout") else []


def _unfinished(cell: Cell, evidence: Evidence) -> Attempt | None:
    if hung := _hung(evidence):
        # The one to look at is the one that the others are waiting for.
        stuck = min(hung, key=lambda rank: bool(WAITING_FOR_PEERS.search(rank.stack)))
        message = f"No exit within {cell.timeout:g} s."
        return Attempt(
            outcome="hang", cause="timeout", rank=stuck.rank or 0, message=message, frame=_frame(stuck)
        )
    if lost := [rank for rank in evidence.ranks if not _ended_cleanly(rank)]:
        message = f"Rank {lost[0].rank or 0} was ended though no rank had failed. Run the cell again."
        return Attempt(outcome="broken", message=message)
    if cell.variant.launcher and len(evidence.ranks) < cell.shape.cards:
        message = f"Only {len(evidence.ranks)} of {cell.shape.cards} ranks left a record. Check the disk."
        return Attempt(outcome="broken", cause="missing-ranks", message=message)
    return None


def _ended_cleanly(rank: Process) -> bool:
    if rank.code is None:  # the launcher was ended between reaping it and saying so
        return rank.exited is not None and not rank.outlived
    return rank.code == 0 and (rank.stopped is None or (rank.exited or rank.stopped) < rank.stopped)


def _frame(process: Process) -> str | None:
    """The innermost frame of the main thread, which is dumped last, outside any library."""
    main_thread = process.stack.rpartition("most recent call first")[2]
    for file, line, function in re.findall(r'File "(.+)", line (\d+) in (.+)', main_thread):
        if not re.search(r"/lib/python3|^<", file):
            return f"{file.rpartition('/work/')[2]}:{line} in {function}"
    return None


def _wrong(cell: Cell, evidence: Evidence) -> Attempt | None:
    cards = cell.shape.cards
    users = [each for each in evidence.processes if each.role != "launcher" and each.device]
    spawned = [each for each in users if each.role == "child" and each.final_world is not None]
    if cell.variant.launcher:
        for each in users:
            if each.final_world is not None and each.final_world < cards:
                message = f"A process believed that the world size was {each.final_world}, not {cards}."
                return Attempt(outcome="wrong", cause="ranks-alone", rank=each.rank, message=message)
    elif (
        cards > 1 and len(found := {each.final_rank for each in spawned if each.final_world == cards}) < cards
    ):
        message = f"The script spawned {len(found)} of {cards} ranks."
        return Attempt(outcome="wrong", cause="missing-ranks", message=message)
    # Where a script spawns, its children do the work. A DataLoader's workers may stay on the CPU.
    for each in evidence.ranks if cell.variant.launcher or not spawned else spawned:
        if each.device and each.device.partition(":")[0] != cell.device:
            message = f"It ran on {each.device}, and the cell was planned for the {cell.device.upper()}."
            return Attempt(outcome="wrong", cause="wrong-device", rank=each.final_rank or 0, message=message)
    for check in evidence.checks:
        if not check.ok:
            message = f"{check.name}: {check.detail}" if check.detail else check.name
            return Attempt(outcome="wrong", cause=check.cause, rank=check.rank, message=message)
    return None


def _state(rank: Process, evidence: Evidence, failures: Sequence[Failure]) -> RankState:
    children = [each.stack for each in evidence.processes if each.role == "child" and each.log == rank.log]
    return RankState(
        rank=rank.rank or 0,
        state=_fate(rank, _hung(evidence), failures),
        exit_code=rank.code,
        device=rank.device,
        world_size=rank.final_world or rank.world,
        stack="\nIn a child process:\n".join(filter(None, [rank.stack, *children[:8]])),
        log=rank.log if rank.log in evidence.logs else None,
    )


def _fate(rank: Process, hung: Sequence[Process], failures: Sequence[Failure]) -> Fate:
    for failure in failures:
        its_own = not failure.diagnosis.consequence or (not hung and failure is first_failure(failures))
        if failure.process is rank and its_own:
            return "crashed" if failure.outcome == "crash" else "failed"
    if rank in hung:
        return "hung"
    return "ok" if _ended_cleanly(rank) else "stopped"
