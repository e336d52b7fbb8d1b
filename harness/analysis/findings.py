"""What a run's cells show, as data that `harness.report.wording` turns into sentences.

Nothing here reaches past the cells: a release that did not run is never said to pass or to fail,
and a flaky cell is evidence of neither.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal, NamedTuple

from harness.judge.verdict import behaviour
from harness.model.base import Device, Outcome
from harness.model.result import CellResult, Run, VariantInfo

REPORTED, REMEDY, SINGLE_CARD = "reported", "remedy", "single_card"
State = Literal["passed", "drifted", "failed", "flaky", "not_run"]  # "drifted" passed, with other losses


class Row(NamedTuple):
    """A row of the matrix."""

    case: str
    variant: str
    nodes: int
    cards: int

    @classmethod
    def of(cls, cell: CellResult) -> "Row":
        return cls(cell.case, cell.variant, cell.nodes, cell.cards)

    @property
    def shape(self) -> str:
        return f"N{self.nodes}C{self.cards}"


class Grid:
    """A run's cells by row and release, rows in the cases' own order and releases oldest first."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.releases = {info.release: info for info in run.releases}
        self.cases = {info.name: info for info in run.cases}
        column = {release: index for index, release in enumerate(self.releases)}
        names = [(case.name, variant) for case in run.cases for variant in case.variants]
        line = {name: index for index, name in enumerate(names)}
        self.rows: dict[Row, dict[str, CellResult]] = {}
        for cell in sorted(
            run.cells, key=lambda c: (line[c.case, c.variant], c.cards, c.nodes, column[c.release])
        ):
            self.rows.setdefault(Row.of(cell), {})[cell.release] = cell

    def cells(self) -> Iterator[CellResult]:
        return (cell for row in self.rows.values() for cell in row.values())

    def variant(self, cell: CellResult) -> VariantInfo:
        return self.cases[cell.case].variants[cell.variant]

    def single_card(self, row: Row) -> Row | None:
        """The same variant on one card, or else the case's `single_card`, which mirrors `reported`."""
        names = (row.variant, SINGLE_CARD) if row.variant == REPORTED else (row.variant,)
        return next((single for name in names if (single := Row(row.case, name, 1, 1)) in self.rows), None)

    def remedies(self, row: Row) -> list[Row]:
        """The case's remedies on as many cards. For `reported`, even those that were not planned.

        Other one-card variants are checks of their own, about which a remedy says nothing.
        """
        variants = self.cases[row.case].variants
        names = [name for name, info in variants.items() if info.remedy or name == REMEDY]
        if row.variant in names or (row.cards == 1 and row.variant not in (REPORTED, SINGLE_CARD)):
            return []
        others = [row._replace(variant=name) for name in names]
        return [other for other in others if other in self.rows or row.variant == REPORTED]


@dataclass(frozen=True)
class Control:
    """How another row fared on the releases where a finding's row failed."""

    variant: str
    about: str
    releases: dict[State, list[str]]


@dataclass(frozen=True)
class Finding:
    """One way in which one row fails."""

    row: Row
    cause: str
    outcome: Outcome
    flaky: bool
    cells: tuple[CellResult, ...]  # those that fail in this way, oldest release first
    unbroken: bool  # every release of the run from the first of these to the last is among them
    passed: tuple[str, ...]  # the releases on which the row passes
    bug_needs: Device | None
    single_card: Control | None
    remedies: tuple[Control, ...]

    @property
    def releases(self) -> tuple[str, ...]:
        return tuple(cell.release for cell in self.cells)

    @property
    def surprise(self) -> bool:
        return any(cell.surprise for cell in self.cells)


@dataclass(frozen=True)
class Turn:
    """Rows of one case that pass on one release and fail on the nearest other that ran."""

    kind: Literal["broke", "fixed"]
    case: str
    cause: str
    before: str
    after: str
    cells: tuple[CellResult, ...] = ()  # the failing ones, one for each row


def steady(cell: CellResult) -> bool:
    return cell.ran and cell.verdict != "flaky"


def findings(run: Run) -> list[Finding]:
    """Every failure of the run. Those of one cause stand together, and causes with a surprise first."""
    grid = Grid(run)
    by_cause: dict[str, list[Finding]] = {}
    for row in grid.rows:
        for finding in _findings_of(grid, row):
            by_cause.setdefault(finding.cause, []).append(finding)
    groups = sorted(by_cause.values(), key=lambda group: not any(finding.surprise for finding in group))
    return [finding for group in groups for finding in sorted(group, key=lambda one: not one.surprise)]


def turns(run: Run) -> list[Turn]:
    """Where things broke or were fixed, the newest release first and breaks before fixes."""
    grid = Grid(run)
    found: dict[Turn, list[CellResult]] = {}
    for row, cells in grid.rows.items():
        for old, new in pairwise(cell for cell in cells.values() if cell.ran):
            if steady(old) and steady(new) and old.failed != new.failed:
                failing = new if new.failed else old
                cause = failing.cause or "unknown"
                turn = Turn("broke" if new.failed else "fixed", row.case, cause, old.release, new.release)
                found.setdefault(turn, []).append(failing)
    column = {release: index for index, release in enumerate(grid.releases)}
    ordered = sorted(found, key=lambda turn: (-column[turn.after], turn.kind))
    return [replace(turn, cells=tuple(found[turn])) for turn in ordered]


def _findings_of(grid: Grid, row: Row) -> Iterator[Finding]:
    ways: dict[tuple[str, Outcome, bool, str], list[CellResult]] = {}
    for cell in grid.rows[row].values():
        flaky = cell.verdict == "flaky"
        failure = (
            next((one for one in (cell, *cell.attempts) if one.outcome != "pass"), cell) if flaky else cell
        )
        if cell.failed or flaky:
            way = (failure.cause or "unknown", failure.outcome, flaky, behaviour(failure)[2])
            ways.setdefault(way, []).append(cell)
    passed = tuple(name for name, cell in grid.rows[row].items() if steady(cell) and not cell.failed)
    columns = list(grid.releases)
    for (cause, outcome, flaky, _), cells in ways.items():
        releases = [cell.release for cell in cells]
        single = grid.single_card(row) if row.cards > 1 else None
        yield Finding(
            row=row,
            cause=cause,
            outcome=outcome,
            flaky=flaky,
            cells=tuple(cells),
            unbroken=columns.index(releases[-1]) - columns.index(releases[0]) + 1 == len(releases),
            passed=passed,
            bug_needs=grid.variant(cells[0]).bug_needs,
            single_card=_control(grid, single, releases) if single else None,
            remedies=tuple(_control(grid, remedy, releases) for remedy in grid.remedies(row)),
        )


def _control(grid: Grid, row: Row, releases: Sequence[str]) -> Control:
    states: dict[State, list[str]] = {}
    for release in releases:
        states.setdefault(_state(grid.rows.get(row, {}).get(release)), []).append(release)
    return Control(row.variant, grid.cases[row.case].variants[row.variant].about, states)


def _state(cell: CellResult | None) -> State:
    if cell is None or not cell.ran:
        return "not_run"
    if cell.verdict == "flaky":
        return "flaky"
    return "failed" if cell.failed else "passed" if cell.drift is None else "drifted"
