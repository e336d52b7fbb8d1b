"""What many runs show: each cell's trend, and the surprises that are new tonight."""

from collections.abc import Sequence
from itertools import takewhile

from harness.analysis.compare import compare, matching_releases
from harness.analysis.statistics import lasting_steps
from harness.judge.verdict import behaviour
from harness.model.base import FAILURES
from harness.model.history import Point, Step, Trend
from harness.model.result import CellResult, Run

Past = list[tuple[Run, CellResult]]


def pasts(runs: Sequence[Run]) -> dict[str, Past]:
    """For each cell of the last run, its counterparts in every run on that device and size, itself last."""
    newest = runs[-1]
    found: dict[str, Past] = {cell.id: [] for cell in newest.cells}
    for run in runs:
        if (run.device, run.size) == (newest.device, newest.size):
            releases = matching_releases(run, newest)
            cells = {(cell.case, cell.variant, cell.release, cell.shape): cell for cell in run.cells}
            for cell in newest.cells:
                if old := cells.get((cell.case, cell.variant, releases.get(cell.release, ""), cell.shape)):
                    found[cell.id].append((run, old))
    return found


def trends(runs: Sequence[Run]) -> list[Trend]:
    """`runs` are oldest first."""
    return [_trend(cell_id, past) for cell_id, past in pasts(runs).items()] if runs else []


def _trend(cell_id: str, past: Past) -> Trend:
    now = next((cell for _, cell in reversed(past) if cell.throughput and cell.throughput.comparable), None)
    points = [_point(run, cell, now) for run, cell in past]
    timed = [point for point in points if point.median]
    steps = lasting_steps([point.median or 0.0 for point in timed])
    judged = [point for point in points if point.outcome in ("pass", *FAILURES)]
    failing = list(takewhile(lambda point: point.outcome != "pass", reversed(judged)))
    return Trend(
        id=cell_id,
        points=tuple(points),
        steps=tuple(Step(run=timed[at].run, started=timed[at].started, ratio=ratio) for at, ratio in steps),
        failing_since=failing[-1] if failing else None,
    )


def _point(run: Run, cell: CellResult, now: CellResult | None) -> Point:
    point = Point(
        run=run.id, started=run.started, release=cell.release, outcome=cell.outcome, cause=cell.cause
    )
    speed = cell.throughput
    if not (speed and speed.comparable and now and now.throughput) or cell.reused:
        return point
    same = (cell.hardware, speed.unit) == (now.hardware, now.throughput.unit)
    return point.model_copy(update=speed.model_dump(include={"median", "low", "high"})) if same else point


def alerts(runs: Sequence[Run]) -> list[str]:
    """What the last run shows that its cells' last judged runs did not."""
    newest, found = runs[-1], []
    histories = pasts(runs)
    for cell in newest.cells:
        earlier = [old for _, old in histories[cell.id][:-1] if old.ran]
        if cell.surprise and not _already_raised(cell, earlier):
            found.append(f"{cell.verdict}: {cell.id}" + (f": {cell.message}" if cell.message else ""))
    before = previous(runs)
    slower = (
        {change.id: change for change in compare(before, newest).changes if change.kind == "slower"}
        if before
        else {}
    )
    return found + [f"slower: {each.id}: {each.detail} ({each.ratio:.2f} times)" for each in slower.values()]


def previous(runs: Sequence[Run]) -> Run | None:
    """The last run before the newest that it can be compared with."""
    newest = runs[-1]
    alike = (run for run in reversed(runs[:-1]) if (run.device, run.size) == (newest.device, newest.size))
    return next((run for run in alike if any(cell.ran for cell in run.cells)), None)


def _already_raised(cell: CellResult, earlier: Sequence[CellResult]) -> bool:
    if cell.verdict == "flaky":  # by its nature it hides on some nights
        return any(old.verdict == "flaky" for old in earlier[-7:])
    return bool(earlier) and earlier[-1].surprise and behaviour(earlier[-1]) == behaviour(cell)
