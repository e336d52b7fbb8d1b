"""The first screen: what was unexpected, what broke or was fixed, and what was not tested."""

from dataclasses import dataclass
from itertools import groupby

from harness.analysis.findings import Finding, Grid, Row, Turn, findings, turns
from harness.judge.verdict import behaviour
from harness.model.base import Device
from harness.model.result import CellResult
from harness.report import wording
from harness.report.tally import Tally, tally
from harness.report.text import one_line
from harness.report.words import Words

Cells = list[CellResult]


@dataclass(frozen=True)
class Gap:
    """Something that the run does not show."""

    lead: str
    text: str


@dataclass(frozen=True)
class Overview:
    counts: Tally
    surprises: list[Cells]  # each of one row, verdict and way of failing
    turns: list[Turn]
    by_cause: dict[str, list[Finding]]
    failing_on_newest: Cells
    drifted: Cells
    gaps: list[Gap]


def overview(grid: Grid, w: Words) -> Overview:
    cells = list(grid.cells())
    surprises: dict[object, Cells] = {}
    for cell in cells:
        if cell.surprise:
            surprises.setdefault((Row.of(cell), cell.verdict, behaviour(cell)), []).append(cell)
    ran = {cell.release for cell in cells if cell.ran}
    newest = next((release for release in reversed(grid.releases) if release in ran), None)
    return Overview(
        counts=tally(grid.run),
        surprises=list(surprises.values()),
        turns=turns(grid.run),
        by_cause={cause: list(group) for cause, group in groupby(findings(grid.run), lambda one: one.cause)},
        failing_on_newest=[cell for cell in cells if cell.release == newest and cell.failed],
        drifted=[cell for cell in cells if cell.drift is not None],
        gaps=_gaps(grid, cells, w),
    )


def _gaps(grid: Grid, cells: Cells, w: Words) -> list[Gap]:
    gaps, counts = [], tally(grid.run)
    needs: dict[Device | None, Cells] = {}
    reasons: dict[tuple[str, str], Cells] = {}
    for cell in cells:
        if not cell.ran:
            reasons.setdefault((cell.outcome, one_line(cell.message)), []).append(cell)
        elif not cell.exercised:
            needs.setdefault(grid.variant(cell).bug_needs, []).append(cell)
    for device, group in needs.items():
        cases = list(dict.fromkeys(cell.case for cell in group))
        text = w("gaps.needs", cases=cases, device=wording.device(device, w))
        gaps.append(Gap(w("gaps.not_exercised", n=len(group)), text))
    for (outcome, reason), group in sorted(reasons.items(), key=lambda item: -len(item[1])):
        releases = list(dict.fromkeys(cell.release for cell in group))
        gaps.append(Gap(w(f"gaps.{outcome}", n=len(group), releases=releases), w.stored(reason)))
    if counts.missing:
        gaps.append(Gap(w("gaps.missing", n=counts.missing), ""))
    if counts.reused:
        gaps.append(Gap(w("gaps.reused", n=counts.reused), ""))
    return gaps
