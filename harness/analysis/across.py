"""What a cell's neighbours say about it: its ratio to the baseline, its scaling, its numeric drift."""

from collections import defaultdict
from collections.abc import Sequence

from harness.model.result import CellResult, Run

NEAR_ZERO = 1e-8


def drift(before: Sequence[float], after: Sequence[float]) -> float:
    """The largest relative difference between two runs' first losses."""
    pairs = zip(before, after, strict=False)
    return max((abs(new - old) / max(abs(old), abs(new), NEAR_ZERO) for old, new in pairs), default=0.0)


def related(run: Run) -> Run:
    """The run, with each cell's `baseline_ratio`, `scaling` and `drift` filled in."""
    rows: dict[tuple[str, str, str], dict[str, CellResult]] = defaultdict(dict)
    for cell in run.cells:
        rows[cell.case, cell.variant, cell.shape][cell.release] = cell
    timed = {cell.release for cell in run.cells if cell.throughput and cell.throughput.comparable}
    baseline = run.request.baseline or _widest(run, timed)
    tolerances = {case.name: case.tolerance for case in run.cases}
    cells = []
    for cell in run.cells:
        row = rows[cell.case, cell.variant, cell.shape]
        update: dict[str, object] = {"drift": None, "drift_from": None}
        if cell.throughput:
            single = _ratio(cell, rows[cell.case, cell.variant, "N1C1"].get(cell.release))
            figures = {
                "baseline_ratio": _ratio(cell, row.get(baseline or "")),
                "scaling": single and single / cell.cards,
            }
            update["throughput"] = cell.throughput.model_copy(update=figures)
        if cell.losses and (reference := _typical(list(row.values()), tolerances[cell.case])):
            gap = drift(reference.losses, cell.losses)
            update |= {"drift": gap, "drift_from": reference.release} if gap > tolerances[cell.case] else {}
        cells.append(cell.model_copy(update=update))
    return run.model_copy(update={"cells": tuple(cells), "baseline": baseline})


def _widest(run: Run, timed: set[str]) -> str | None:
    """The oldest of the releases that were timed in the most rows."""
    counts = {info.release: 0 for info in run.releases if info.release in timed}
    for cell in run.cells:
        if cell.throughput and cell.throughput.comparable:
            counts[cell.release] += 1
    return max(counts, key=counts.__getitem__, default=None)


def _ratio(cell: CellResult, other: CellResult | None) -> float | None:
    ours, theirs = cell.throughput, other and other.throughput
    if not (other and ours and theirs and ours.comparable and theirs.comparable):
        return None
    return (
        ours.median / theirs.median if (cell.hardware, ours.unit) == (other.hardware, theirs.unit) else None
    )


def _typical(row: list[CellResult], tolerance: float) -> CellResult | None:
    """The release that most others agree with, so that the odd one out is the one reported."""
    trained = [cell for cell in row if cell.losses]
    return max(
        trained,
        key=lambda cell: sum(drift(cell.losses, each.losses) <= tolerance for each in trained),
        default=None,
    )
