"""`paddle-matrix run`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from harness.cli import options
from harness.errors import InputError

if TYPE_CHECKING:
    from harness.model.request import Request
    from harness.model.result import Run
    from harness.pipeline.prepare import Plan

REPORTS = Path("reports")


@click.command("run", cls=options.WithScriptArguments)
@click.argument("paths", metavar="[PATH]... [-- ARGUMENTS]", nargs=-1, type=options.PATH)
@options.where
@options.cells
@options.passes
@options.cluster
@click.option(
    "--out", type=options.PATH, metavar="DIR", help="The run folder.  [default: a new one in reports/]"
)
@click.option("--resume", is_flag=True, help="Finish the run in --out, keeping its finished cells.")
@click.option("--reuse", is_flag=True, help="Copy the cells that are unchanged since the last run.")
@click.option("--surprises", is_flag=True, help="Run only the last run's surprises again.")
@click.option(
    "--last",
    type=options.PATH,
    metavar="RUN",
    help="The last run, for those two.  [default: the last from this folder]",
)
@click.option("--record", is_flag=True, help="Write the outcomes into each case.toml as its expectations.")
@click.option("--dry-run", is_flag=True, help="Show the plan and the downloads, and stop.")
@click.option("--fail-on-skip", is_flag=True, help="Exit with 1 if a cell was skipped.")
def command(
    out: Path | None,
    resume: bool,
    reuse: bool,
    surprises: bool,
    last: Path | None,
    record: bool,
    dry_run: bool,
    fail_on_skip: bool,
    **given: Any,
) -> None:
    """Run cases on several releases, and render the matrix.

    A PATH is a case, a folder of cases, a plain script, or a built-in case's name. With none, the
    built-in cases run.
    """
    from harness.cli.progress import show_progress
    from harness.cli.report import show
    from harness.judge.verdict import exit_code
    from harness.pipeline.ledger import earlier_run, new_run_id
    from harness.pipeline.prepare import prepare
    from harness.pipeline.run import run_plan
    from harness.store.last import last_run, remember
    from harness.store.runs import check_writable, load_run

    if resume and not out:
        raise InputError("--resume needs the folder of the run to finish", "Add --out DIR.")
    out = (out or REPORTS / new_run_id()).expanduser()
    check_writable(out, resume=resume)
    if surprises or reuse:
        last = last or last_run()
    if surprises and not last:
        raise InputError("No run was started from this folder", "Name one with --last RUN.")
    source = load_run(last) if last and (surprises or reuse) else None
    earlier = source if surprises else earlier_run(out) if resume else None
    request = _request(given, earlier)
    if surprises and earlier:
        request = request.model_copy(
            update={"only": tuple(cell.id for cell in earlier.cells if cell.surprise)}
        )
        if not request.only:
            click.echo(f"{last} has no surprises to run again.")
            return
    pinned = {info.requested: info.release for info in earlier.releases} if earlier else {}
    with show_progress() as progress:
        plan = prepare(request, progress, pinned=pinned, pull=not dry_run)
        if record and (plain := next((case for case in plan.cases if case.plain), None)):
            raise InputError(
                f"--record needs a case, and {plain.source} is a plain script", "See `paddle-matrix new`."
            )
        for note in (*plan.setting.resolver.notes, *plan.setting.resolver.faults):
            progress.note(note)
        if not dry_run:
            remember(out)
            run = run_plan(plan, out, progress, resume=resume, reuse=last if reuse else None)
    if dry_run:
        _print_plan(plan)
        return
    show(run, out, plan.causes)
    code = exit_code(run, fail_on_skip=fail_on_skip)
    if record:
        from harness.catalog.expectations import record_outcomes

        for case in plan.cases:
            click.echo(f"Recorded {record_outcomes(case, run)} expectations in {case.source / 'case.toml'}")
    sys.exit(code)


def _request(given: dict[str, Any], earlier: "Run | None") -> "Request":
    """An earlier run's request holds, except where an option says otherwise."""
    from harness.store.last import request_of
    from harness.store.redact import REDACTED

    if earlier is None:
        return options.make_request(given)
    base = request_of(earlier).model_copy(update={"device": earlier.device, "runtime": earlier.runtime})
    request = options.make_request(given, base)
    if (request.size, request.device) not in ((earlier.size, earlier.device), (earlier.size, "auto")):
        problem = f"That run was on the {earlier.device.upper()} at the {earlier.size} size"
        raise InputError(problem, "Keep those, or start a new run.")
    lost = [f"--env {name}" for name, value in request.env.items() if REDACTED in value]
    lost += ["the script's arguments"] if any(REDACTED in word for word in request.args) else []
    lost += ["--with"] if any(REDACTED in each for each in request.requirements) else []
    if lost:
        raise InputError(f"The run stores nothing private, so it lacks {lost[0]}", "Give that again.")
    return request


def _print_plan(plan: "Plan") -> None:
    from harness.report.terminal import print_table, say

    setting = plan.setting
    print_table(
        ["cell", "plan"], ([cell.id, f"skip: {cell.skip}" if cell.skip else "run"] for cell in plan.cells)
    )
    skipped = sum(bool(cell.skip) for cell in plan.cells)
    say(
        f"{len(plan.cells)} cells, {skipped} of them skipped, on the {setting.device.upper()} "
        f"({setting.host.hardware(setting.device)}) in the {setting.runtime.name} runtime."
    )
    missing = setting.missing(plan.needed)
    for release in missing:
        recipe = release.recipe
        packages = ", ".join([f"{recipe.package}=={recipe.version}", *recipe.libraries])
        say(f"To download for {release.name}, about {release.download_mb} MB: {packages}")
    if not missing:
        say("Every release is built; nothing is to download.")
