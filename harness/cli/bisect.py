"""`paddle-matrix bisect`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from harness.cli import options
from harness.errors import BROKEN

if TYPE_CHECKING:
    from harness.analysis.bisection import Transition
    from harness.model.result import Run
    from harness.pipeline.bisection import Bisection


@click.command("bisect", cls=options.WithScriptArguments)
@click.argument("path", type=options.PATH)
@options.where
@options.cells
@options.cluster
@options.lang
@click.option(
    "--out", type=options.PATH, metavar="DIR", help="The run folder.  [default: a new one in reports/]"
)
@options.as_json
def command(path: Path, out: Path | None, as_json: bool, **given: Any) -> None:
    """Find the releases where a script or a case broke, was fixed or changed.

    A range is sampled and then narrowed; releases named one by one are all tested. The default is
    every release.
    """
    from harness.cli.progress import show_progress
    from harness.cli.report import render
    from harness.cli.run import REPORTS
    from harness.pipeline.bisection import bisect, one_row
    from harness.pipeline.ledger import new_run_id
    from harness.pipeline.prepare import prepare
    from harness.store.runs import check_writable

    out = out or REPORTS / new_run_id()
    check_writable(out, resume=False)
    releases = given["releases"] or "..latest"
    request = options.make_request(
        given | {"paths": (path,), "releases": releases, "retries": 0, "repeats": 0}
    )
    with show_progress() as progress:
        plan = one_row(prepare(request, progress))
        for note in (*plan.setting.resolver.notes, *plan.setting.resolver.faults):
            progress.note(note)
        named = {release.name for release in plan.releases if not release.from_range}
        found = bisect(plan, named, out, progress)
    page = render(found.run, out, plan.causes)
    document = _document(found) | {"report": str(page.absolute())}
    if as_json:
        click.echo(json.dumps(document, indent=2))
    else:
        _print(document)
    if not any(found.known.values()):
        sys.exit(BROKEN)


def _document(found: "Bisection") -> dict[str, Any]:
    from harness.analysis.bisection import conclusion, transitions

    cells = {cell.release: cell for cell in found.run.cells}
    stepped_over = {
        release: "its rerun gave another result" if release in found.unsteady else cells[release].message
        for release, seen in found.known.items()
        if seen is None
    }
    return {
        "transitions": [
            {
                "from": each.old,
                "to": each.new,
                "before": each.before[0],
                "after": each.after[0],
                "change": each.verb,
                "cause": cells[each.new].cause or cells[each.old].cause,
                "message": cells[each.new].message or cells[each.old].message,
                "also_changed": _also_changed(found.run, each),
            }
            for each in transitions(found.candidates, found.known)
        ],
        "tested": {release: seen[0] for release in found.candidates if (seen := found.known.get(release))},
        "untested": [release for release in found.candidates if not found.known.get(release)],
        "stepped_over": stepped_over,
        "summary": conclusion(found.candidates, found.known),
    }


def _also_changed(run: "Run", transition: "Transition") -> list[str]:
    old, new = (run.release_info(release).facts for release in (transition.old, transition.new))
    if not (old and new):
        return []
    pairs = {
        "Python": (old.python, new.python),
        "NumPy": (old.packages.get("numpy"), new.packages.get("numpy")),
    }
    return [f"{name} {before} -> {after}" for name, (before, after) in pairs.items() if before != after]


def _print(document: dict[str, Any]) -> None:
    from harness.report.terminal import print_table, say

    print_table(["release", "outcome"], document["tested"].items())
    print()
    for each in document["transitions"]:
        say("{from} -> {to}: {change} ({before} -> {after}): {message}".format_map(each))
        if each["also_changed"]:
            say(f"That boundary also changes {' and '.join(each['also_changed'])}, which may be the reason.")
    for release, reason in document["stepped_over"].items():
        say(f"Stepped over {release}: {reason}")
    if left := [release for release in document["untested"] if release not in document["stepped_over"]]:
        say(f"Not tested, because the releases around them agree: {', '.join(left)}.")
    say(f"Report: {document['report']}")
    say(document["summary"], "bold")
