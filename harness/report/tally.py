"""Counting a run's cells."""

from collections import Counter
from dataclasses import dataclass

from harness.model.base import FAILURES
from harness.model.result import CellResult, Run

# The counts that the page and the summary show, in order.
TILES = ("surprises", "passed", "known_failures", "skipped", "broken", "not_exercised", "drifted")


@dataclass(frozen=True)
class Tally:
    """The first five add up to the run's cells."""

    surprises: int
    passed: int
    known_failures: int
    skipped: int
    broken: int
    not_exercised: int  # ran, but on a device that cannot show the reported bug
    drifted: int
    reused: int
    missing: int  # planned, but never judged

    @property
    def ran(self) -> int:
        return self.surprises + self.passed + self.known_failures


def standing(cell: CellResult) -> str:
    """`surprise`, `known`, or else the outcome: `pass`, `skipped` or `broken`."""
    return "surprise" if cell.surprise else "known" if cell.failed else cell.outcome


def tally(run: Run) -> Tally:
    counts = Counter(map(standing, run.cells))
    return Tally(
        surprises=counts["surprise"],
        passed=counts["pass"],
        known_failures=counts["known"],
        skipped=counts["skipped"],
        broken=counts["broken"],
        not_exercised=sum(cell.ran and not cell.exercised for cell in run.cells),
        drifted=sum(cell.drift is not None for cell in run.cells),
        reused=sum(cell.reused is not None for cell in run.cells),
        missing=max(0, run.planned - len(run.cells)),
    )


def failed_attempts(cell: CellResult) -> int:
    return sum(attempt.outcome in FAILURES for attempt in cell.attempts)
