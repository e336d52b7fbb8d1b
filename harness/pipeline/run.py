"""Runs a plan into a folder."""

import asyncio
import shutil
from collections.abc import Coroutine, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from harness import tools
from harness.errors import MachineError
from harness.executors import Executor
from harness.executors.here import HereExecutor
from harness.interrupts import on_interrupt, uninterrupted
from harness.model.cell import Cell
from harness.model.result import Run
from harness.pipeline.builds import Builds
from harness.pipeline.cells import CellRunner
from harness.pipeline.ledger import Durations, Ledger
from harness.pipeline.prepare import Plan, check_disk
from harness.pipeline.progress import Progress
from harness.pipeline.results import cell_result
from harness.pipeline.timing import time_cells, wants_timing
from harness.store.last import keep_request
from harness.store.redact import Redactor, named_values
from harness.store.runs import RunFolder


def run_plan(
    plan: Plan, out: Path, progress: Progress, *, resume: bool = False, reuse: Path | None = None
) -> Run:
    """After an interrupt, the run that it returns holds what finished, and `finished` is None."""
    check_disk(plan.setting, plan.needed)
    durations = Durations(plan.setting.cache.root / "durations.json")
    try:
        with ExitStack() as until_saved:
            with open_runner(plan, out, progress, resume=resume) as runner:
                runner.durations = durations.seconds
                ledger = Ledger(plan, runner.folder)
                if reuse:
                    ledger.reuse(reuse)
                ledger.save(finished=False)
                keep_request(ledger.id, ledger.request, runner.folder.redact)
                until_saved.enter_context(uninterrupted())
                finished = until_interrupted(_both_passes(runner, ledger))
                ledger.add_builds(runner.builds.done)
            run = ledger.save(finished=finished)
    except OSError as error:
        remedy = "Free some disk, then repeat the command with --resume."
        raise MachineError(f"Cannot write the run to {out}: {error}", remedy) from None
    durations.remember(run)
    return run


async def _both_passes(runner: CellRunner, ledger: Ledger) -> None:
    async def decide(cell: Cell) -> None:
        trials = await runner.outcome(cell)
        if ledger.add_builds(runner.builds.done):  # so that no stored cell lacks its release's facts
            with suppress(OSError):
                ledger.save(finished=False)
        runner.progress.finished(ledger.add(cell_result(cell, trials, runner.plan.setting)))

    cells = runner.plan.cells
    to_do = [cell for cell in cells if cell.id not in ledger.cells]
    runner.progress.phase("cells", len(to_do))
    await asyncio.gather(*map(decide, to_do))
    to_time = [(cell, ledger.cells[cell.id]) for cell in cells if wants_timing(cell, ledger.cells[cell.id])]
    if to_time and runner.request.repeats:
        await time_cells(runner, to_time, ledger.add)


@contextmanager
def open_runner(plan: Plan, out: Path, progress: Progress, *, resume: bool = False) -> Iterator[CellRunner]:
    """On leaving, nothing that it started still runs."""
    secrets = {
        name: value
        for case in plan.cases
        for each in case.manifest.variants.values()
        for name, value in (each.env | named_values(each.args)).items()
    }
    with RunFolder(out, Redactor.for_this_machine(secrets), resume=resume) as folder:
        try:
            with (
                closing(_executor(plan, folder, progress)) as executor,
                closing(Builds(plan.setting, progress)) as builds,
            ):
                try:
                    yield CellRunner(plan, folder, executor, builds, progress)
                finally:
                    tools.stopping.set()
        finally:
            tools.stopping.clear()
        _tidy(folder)


def _executor(plan: Plan, folder: RunFolder, progress: Progress) -> Executor:
    setting, request = plan.setting, plan.setting.request
    if request.executor == "slurm":
        from harness.executors.slurm import SlurmExecutor

        return SlurmExecutor(request, folder.work / "slurm", setting.cache.location, progress.note)
    return HereExecutor(
        setting.runtime, setting.host, jobs=request.jobs, card_wait=request.card_wait, say=progress.note
    )


def _tidy(folder: RunFolder) -> None:
    """What was never judged was never redacted."""
    shutil.rmtree(folder.work, ignore_errors=True)
    for spec in (*folder.path.glob("cells/*/*/spec.json"), *folder.path.glob("cells/*/*/node*/spec.json")):
        shutil.rmtree(spec.parent, ignore_errors=True)


def until_interrupted(work: Coroutine[Any, Any, object]) -> bool:
    """Whether `work` got to its end before Ctrl-C or SIGTERM."""

    async def main() -> bool:
        task = asyncio.create_task(work)

        def interrupt() -> None:
            task.cancel()
            tools.stopping.set()

        loop = asyncio.get_running_loop()
        # Cancelled cells leave errors that nobody is waiting for.
        loop.set_exception_handler(
            lambda loop, context: None if tools.stopping.is_set() else loop.default_exception_handler(context)
        )
        with (
            on_interrupt(lambda: loop.call_soon_threadsafe(interrupt)),
            suppress(asyncio.CancelledError, tools.Stopped),
        ):
            # A signal may be delivered to another thread, which does not wake this one.
            while not task.done():
                await asyncio.wait([task], timeout=0.2)
            await task
            return True
        return False

    return asyncio.run(main())
