"""A run's index.html."""

import base64
from collections.abc import Sequence
from pathlib import Path

from harness.analysis.findings import Grid
from harness.diagnosis import Causes
from harness.model.history import Comparison, Trend
from harness.model.kernels import Registries
from harness.model.result import Run
from harness.report.details import Glossary, details
from harness.report.gallery import scaling_gallery, throughput_gallery, trend_gallery
from harness.report.kernel_table import kernel_table
from harness.report.matrix import matrix
from harness.report.overview import overview
from harness.report.templating import render
from harness.report.words import Words

EMBEDDED_CSV = 150_000  # characters; up to here the page carries its own export


def render_page(
    run: Run,
    folder: Path,
    w: Words,
    causes: Causes,
    csv: str,
    registries: Registries | None,
    comparison: Comparison | None,
    trends: Sequence[Trend],
) -> str:
    grid = Grid(run)
    return render(
        "run.html",
        w,
        run=run,
        grid=grid,
        glossary=Glossary(causes, chinese=w.lang == "zh"),
        overview=overview(grid, w),
        comparison=comparison,
        matrix=matrix(grid, comparison),
        details=details(grid, folder, w),
        ids={cell.id for cell in run.cells},
        timed=[cell for cell in grid.cells() if cell.throughput],
        throughput=throughput_gallery(grid, w),
        scaling=scaling_gallery(grid, w),
        trends={trend.id: trend for trend in trends},
        trend_plots=trend_gallery(trends, w),
        kernels=kernel_table(run, registries),
        csv_link=_data_link(csv) if len(csv) <= EMBEDDED_CSV else "results.csv",
    )


def _data_link(csv: str) -> str:
    return "data:text/csv;charset=utf-8;base64," + base64.b64encode(csv.encode()).decode()
