"""The nightly's short summary, in Markdown."""

from collections.abc import Sequence

from harness.model.history import Comparison
from harness.model.result import Run
from harness.report import wording
from harness.report.issue import table
from harness.report.tally import TILES, tally
from harness.report.text import markdown, moment
from harness.report.words import Words

LINES = 20  # a section


def summary_markdown(run: Run, comparison: Comparison | None, alerts: Sequence[str]) -> str:
    w, counts = Words(), tally(run)
    releases = [info.release for info in run.releases]
    context = [moment(run.started) + ".", wording.hardware(run, w), w("run.releases", releases=releases)]
    blocks = [
        f"## paddle-matrix: {wording.headline(run, w)}",
        markdown(w.sentences(*context)),
        table([w(f"tile.{name}") for name in TILES], [[str(getattr(counts, name)) for name in TILES]]),
        *_section(w("summary.warnings"), wording.warnings(run, w), w),
        *(_section(w("summary.alerts"), alerts, w) or [w("summary.no_alerts")]),
    ]
    if comparison:
        lines = [f"{change.id}: {wording.change(change, w)}" for change in comparison.changes]
        lines += [f"{one.id}: {w('compare.drift', drift=one.drift)}" for one in comparison.drift]
        lines += [wording.package(one, w) for one in comparison.packages]
        if comparison.not_compared:
            lines.append(w("compare.not_compared", n=len(comparison.not_compared)))
        title = w("compare.title", run=comparison.before)
        blocks += _section(title, [*(lines or [w("compare.nothing")]), *comparison.notes], w)
    return "\n\n".join(blocks + _section(w("run.notes"), run.notes, w)) + "\n"


def _section(title: str, lines: Sequence[str], w: Words) -> list[str]:
    shown = [*lines[:LINES], w("list.more", n=len(lines) - LINES)] if len(lines) > LINES else lines
    return [f"### {markdown(title)}", "\n".join(f"- {markdown(line)}" for line in shown)] if lines else []
