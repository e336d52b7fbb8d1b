"""The matrix, and other tables, in a terminal."""

import sys
from collections import Counter
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from harness.model.result import CellResult, Run
from harness.report.text import figure, one_line
from harness.report.wording import finding_sentences

COLUMNS_AT_ONCE = 6
MOST_LINES = 20
STYLES = {"pass": "green", "skipped": "dim", "broken": "magenta"}


def console() -> Console:
    width = None if sys.stdout.isatty() else 1000  # a file or a pipe wraps nothing
    return Console(width=width, markup=False, highlight=False, emoji=False)


def say(text: str, style: str = "") -> None:
    console().print(one_line(text, 4000), style=style, soft_wrap=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for title in header:
        table.add_column(one_line(title), overflow="fold")
    for row in rows:
        table.add_row(*(each if isinstance(each, Text) else one_line(each) for each in row))
    console().print(table)


def print_run(run: Run) -> None:
    rows: dict[tuple[str, str], dict[str, CellResult]] = {}
    for cell in run.cells:
        rows.setdefault((f"{cell.case}/{cell.variant}", cell.shape), {})[cell.release] = cell
    releases = [info.release for info in run.releases]
    for start in range(0, len(releases), COLUMNS_AT_ONCE):
        shown = releases[start : start + COLUMNS_AT_ONCE]
        print()
        print_table(
            ["", "", *shown], ([*key, *(_cell(row.get(each)) for each in shown)] for key, row in rows.items())
        )
    print()
    say(_totals(run), "bold")
    not_run = Counter((cell.outcome, cell.message) for cell in run.cells if not cell.ran)
    lines = [
        *(f"{cell.verdict}: {cell.id}: {_what(cell)}" for cell in run.cells if cell.surprise),
        *(f"{count} {outcome}: {message}" for (outcome, message), count in not_run.items()),
        *(
            f"drift: {c.id}: first losses differ from {c.drift_from}'s by {c.drift:.2g}"
            for c in run.cells
            if c.drift
        ),
    ]
    for group in (finding_sentences(run), lines, [*run.notes, *run.faults]):
        for line in group[:MOST_LINES]:
            say(f"- {line}")
        if len(group) > MOST_LINES:
            say(f"- and {len(group) - MOST_LINES} more in the report")


def _what(cell: CellResult) -> str:
    rank = f"rank {cell.rank}: " if cell.rank is not None and cell.cards > 1 else ""
    return rank + one_line(cell.message or cell.outcome) + (f" (at {cell.frame})" if cell.frame else "")


def _cell(cell: CellResult | None) -> Text:
    if cell is None:
        return Text("")
    text = Text(cell.outcome, STYLES.get(cell.outcome, "bold red" if cell.surprise else "yellow"))
    if cell.failed and cell.cause not in ("unknown", "timeout"):
        text.append(f" {cell.cause}")
    if cell.throughput:
        text.append(
            f" {'' if cell.throughput.comparable else '~'}{figure(cell.throughput.median)}/s", "default"
        )
    if cell.ran and not cell.exercised:
        text.append(" *", "default")
    if cell.surprise:
        text.append(f" [{cell.verdict}]", "bold reverse")
    return text


def _totals(run: Run) -> str:
    outcomes = Counter(cell.outcome for cell in run.cells)
    parts = [
        "1 cell" if len(run.cells) == 1 else f"{len(run.cells)} cells",
        f"on the {run.device.upper()} ({run.runtime} runtime):",
        f"{sum(cell.verdict == 'expected' for cell in run.cells)} as expected,",
        f"{sum(cell.surprise for cell in run.cells)} surprising,",
        f"{outcomes['skipped']} skipped, {outcomes['broken']} broken.",
    ]
    if hidden := sum(cell.ran and not cell.exercised for cell in run.cells):
        parts.append(f"{hidden} (*) did not exercise the reported bug, which needs another device.")
    if any(cell.throughput and not cell.throughput.comparable for cell in run.cells):
        parts.append("Figures with ~ are not comparable.")
    if reused := sum(bool(cell.reused) for cell in run.cells):
        parts.append(f"{reused} reused from an earlier run.")
    if run.finished is None:
        parts.append(f"Interrupted with {run.planned} cells planned; --resume finishes it.")
    return " ".join(parts)
