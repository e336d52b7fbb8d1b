"""Bisects one script: rounds of ordinary runs into one folder, then a rerun of every boundary."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from harness.analysis.bisection import Known, next_releases, transitions
from harness.errors import InputError, MachineError
from harness.judge.verdict import Behaviour, behaviour
from harness.model.result import CellResult, Run
from harness.pipeline.prepare import Plan
from harness.pipeline.progress import Progress
from harness.pipeline.run import run_plan

CONFIRMATIONS = "confirmations"  # a run of its own, inside the folder


@dataclass(frozen=True)
class Bisection:
    run: Run
    candidates: Sequence[str]
    known: Known
    unsteady: Collection[str]  # gave another result when run again


def one_row(plan: Plan) -> Plan:
    """A case is bisected by its `reported` variant, unless -k leaves one row."""
    cells = [cell for cell in plan.cells if cell.variant_name == "reported"] or list(plan.cells)
    rows = list(dict.fromkeys(f"{cell.case.name}/{cell.variant_name}/{cell.shape}" for cell in cells))
    if len(rows) > 1:
        problem = (
            f"bisect follows one variant on one card count, and this is {len(rows)}: {', '.join(rows[:6])}"
        )
        raise InputError(problem, "Choose one with -k and --cards.")
    return replace(plan, cells=cells)


def bisect(plan: Plan, named: Collection[str], out: Path, progress: Progress) -> Bisection:
    candidates = [cell.release.name for cell in plan.cells]
    known: dict[str, Behaviour | None] = {}
    confirmed: set[str] = set()
    unsteady: set[str] = set()

    def run_on(releases: Collection[str], folder: Path) -> Run:
        cells = [cell for cell in plan.cells if cell.release.name in releases]
        run = run_plan(
            replace(plan, cells=cells, releases=[c.release for c in cells]), folder, progress, resume=True
        )
        if run.finished is None:
            raise MachineError("Interrupted", f"The cells that finished are in {out}.")
        return run

    while True:
        if todo := next_releases(candidates, named, known):
            progress.note(f"Testing {', '.join(todo)}.")
            run = run_on(todo, out)
            known |= {cell.release: _seen(cell) for cell in run.cells if cell.release in todo}
            continue
        ends = {end for each in transitions(candidates, known) for end in (each.old, each.new)} - confirmed
        if not ends:
            return Bisection(run, candidates, known, unsteady)
        progress.note(f"Confirming {', '.join(release for release in candidates if release in ends)}.")
        for cell in run_on(ends, out / CONFIRMATIONS).cells:
            if cell.release in ends and _seen(cell) != known[cell.release]:
                unsteady.add(cell.release)
                known[cell.release] = None
        confirmed |= ends


def _seen(cell: CellResult) -> Behaviour | None:
    return behaviour(cell) if cell.ran and cell.verdict != "flaky" else None
