"""`paddle-matrix compare`."""

import sys
from pathlib import Path

import click

from harness.cli import options
from harness.errors import OK, SURPRISE

WORSE = ("new-failure", "changed", "flaky", "slower")


@click.command("compare")
@click.argument("before", metavar="RUN", type=options.PATH)
@click.argument("after", metavar="RUN", type=options.PATH)
@click.option(
    "--fail-on-change", is_flag=True, help="Exit with 1 if anything got worse or changed its cause."
)
@options.as_json
def command(before: Path, after: Path, fail_on_change: bool, as_json: bool) -> None:
    """List what changed from the first run to the second. It only reads them."""
    from harness.analysis.compare import compare
    from harness.report.terminal import say
    from harness.store.runs import load_run

    runs = load_run(before), load_run(after)
    found = compare(*runs)
    if as_json:
        click.echo(found.model_dump_json(indent=2))
    else:
        for change in found.changes:
            ratio = f" ({change.ratio:.2f} times)" if change.ratio else ""
            say(f"{change.kind}: {change.id}: {change.detail}{ratio}")
        for drift in found.drift:
            say(f"drift: {drift.id}: its first losses differ by {drift.drift:.2g}")
        if not found.changes and not found.drift:
            shared = any(cell.id not in found.not_compared for cell in runs[1].cells)
            say("No change in the cells that both runs have." if shared else "No cell could be compared.")
        for each in found.packages:
            say(f"in {each.release}: {each.package} {each.before or 'absent'} -> {each.after or 'absent'}")
        if found.not_compared:
            say(f"{len(found.not_compared)} cells ran in only one of the two; --json lists them.")
        for note in found.notes:
            say(note)
    sys.exit(SURPRISE if fail_on_change and any(each.kind in WORSE for each in found.changes) else OK)
