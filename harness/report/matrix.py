"""The matrix: a row for each variant and card count, a column for each release."""

from dataclasses import dataclass

import pandas as pd

from harness.analysis.findings import Grid, Row
from harness.model.history import Comparison
from harness.model.result import CellResult


@dataclass(frozen=True)
class Line:
    row: Row
    cells: tuple[CellResult | None, ...]  # one for each release
    changed: bool  # between releases, from what was expected, or since the run compared with


def matrix(grid: Grid, comparison: Comparison | None) -> dict[str, list[Line]]:
    """Each case's lines."""
    moved = set[str]()
    if comparison:
        moved = {one.id for one in comparison.changes} | {one.id for one in comparison.drift}
    cells, rows = list(grid.cells()), list(grid.rows)
    line = {row: index for index, row in enumerate(rows)}
    frame = pd.DataFrame(
        {
            "line": [line[Row.of(cell)] for cell in cells],
            "release": [cell.release for cell in cells],
            "cell": range(len(cells)),
            "result": [f"{cell.outcome} {cell.cause}" if cell.ran else None for cell in cells],
            "odd": [cell.surprise or cell.drift is not None or cell.id in moved for cell in cells],
        }
    )
    by_line = frame.groupby("line")
    changed = (by_line["result"].nunique() > 1) | by_line["odd"].any()
    table = frame.pivot(index="line", columns="release", values="cell").reindex(columns=list(grid.releases))
    cases: dict[str, list[Line]] = {}
    for row, places, differs in zip(rows, table.fillna(-1).astype(int).to_numpy(), changed, strict=True):
        found = tuple(cells[place] if place >= 0 else None for place in places)
        cases.setdefault(row.case, []).append(Line(row, found, differs))
    return cases
