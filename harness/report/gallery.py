"""Choosing what to plot. Plots are slow and large, so each kind has a limit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from harness.analysis.findings import Grid
from harness.model.history import Trend
from harness.model.result import Throughput
from harness.model.versions import order
from harness.report import wording
from harness.report.text import figure
from harness.report.words import Words

THROUGHPUT_PLOTS, SCALING_PLOTS, TREND_PLOTS = 24, 9, 24
CURVES = 5  # releases in a scaling plot


@dataclass(frozen=True)
class Plot:
    case: str
    title: str
    caption: str
    svg: str
    alt: str
    cell: str = ""  # the id of the cell that it is about


@dataclass(frozen=True)
class Gallery:
    plots: list[Plot] = field(default_factory=list)
    left_out: int = 0


def throughput_gallery(grid: Grid, w: Words) -> Gallery:
    """For each row, its releases side by side."""
    rows = {
        row: timed
        for row, cells in grid.rows.items()
        if (timed := {name: speed for name, cell in cells.items() if (speed := _drawable(cell.throughput))})
    }
    if not rows:
        return Gallery()
    from harness.report import plots

    found = []
    for row, timed in list(rows.items())[:THROUGHPUT_PLOTS]:
        unit = next(iter(timed.values())).unit
        timed = {release: speed for release, speed in timed.items() if speed.unit == unit}
        alt = "; ".join(f"{release}: {figure(speed.median)} {unit}" for release, speed in timed.items())
        svg = plots.throughput(timed, grid.run.baseline)
        found.append(Plot(row.case, f"{row.variant} · {row.shape}", unit, svg, alt))
    return Gallery(found, len(rows) - len(found))


def scaling_gallery(grid: Grid, w: Words) -> Gallery:
    """For each variant that was timed on more than one number of cards, a curve for each release."""
    variants: dict[tuple[str, str, str], dict[str, dict[int, Throughput]]] = {}
    for cell in grid.cells():
        if speed := _drawable(cell.throughput):
            curves = variants.setdefault((cell.case, cell.variant, speed.unit), {})
            curves.setdefault(cell.release, {}).setdefault(cell.cards, speed)
    wanted = [(key, curves) for key, curves in variants.items() if any(len(c) > 1 for c in curves.values())]
    if not wanted:
        return Gallery()
    from harness.report import plots

    found = []
    for (case, variant, unit), curves in wanted[:SCALING_PLOTS]:
        releases = [release for release in grid.releases if len(curves.get(release, ())) > 1][-CURVES:]
        alt = "; ".join(
            f"{release}: " + ", ".join(f"{figure(one.median)} ({n})" for n, one in curves[release].items())
            for release in releases
        )
        axis = w("speed.ranks" if grid.run.device == "cpu" else "speed.cards")
        found.append(Plot(case, variant, unit, plots.scaling({r: curves[r] for r in releases}, axis), alt))
    return Gallery(found, len(wanted) - len(found))


def trend_gallery(trends: Sequence[Trend], w: Words) -> Gallery:
    """Cells with a lasting step come first, then the newest release's."""
    wanted = [trend for trend in trends if sum(point.median is not None for point in trend.points) > 1]
    if not wanted:
        return Gallery()
    from harness.report import plots

    wanted.sort(key=lambda trend: (bool(trend.steps), order(trend.points[-1].release)), reverse=True)
    found = []
    for trend in wanted[:TREND_PLOTS]:
        case, *rest = trend.id.rsplit("/", 3)
        alt = ", ".join(figure(point.median) for point in trend.points[-10:] if point.median is not None)
        caption = w.sentences(*wording.history(trend, w))
        found.append(Plot(case, " · ".join(rest), caption, plots.trend(trend), alt, trend.id))
    return Gallery(found, len(wanted) - len(found))


def _drawable(speed: Throughput | None) -> Throughput | None:
    fit = speed and speed.median > 0 and all(map(math.isfinite, (speed.low, speed.median, speed.high)))
    return speed if fit else None
