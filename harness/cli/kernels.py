"""`paddle-matrix kernels`."""

import json
import sys
import tempfile
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from harness.cli import options
from harness.errors import BROKEN, InputError, did_you_mean

if TYPE_CHECKING:
    from harness.model.kernels import Registries
    from harness.pipeline.kernels import Usage

USUAL_DEVICES = ("cpu", "gpu", "npu")


@click.command("kernels", cls=options.WithScriptArguments)
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=options.PATH)
@options.where
@options.cells
@click.option("--op", "ops", multiple=True, metavar="NAME", help="Only this op.")
@click.option("--on", metavar="DEVICE", help="The device to report on, which this machine need not have.")
@click.option(
    "--changes", is_flag=True, help="List each kernel that was added or dropped between the releases."
)
@options.as_json
def command(ops: tuple[str, ...], on: str | None, changes: bool, as_json: bool, **given: Any) -> None:
    """Show which ops have a kernel on which device, from each release's own registry.

    With a case or a script, it runs that, and lists the ops that it uses and those that a device lacks.
    A plug-in's device appears with --with ITS-PACKAGE.
    """
    from harness.analysis import kernels
    from harness.cli.progress import show_progress
    from harness.hardware.machine import choose_device
    from harness.paths import PROBE
    from harness.pipeline.kernels import survey
    from harness.pipeline.prepare import prepare

    if given["device"] in ("gpu", "npu") and choose_device(None)[0] != given["device"]:
        on, given["device"] = on or given["device"], "cpu"  # a registry can be read with no card
    traced = bool(given["paths"])
    request = options.make_request(
        given | {"paths": given["paths"] or (PROBE / "scripts" / "inspect_paddle.py",)}
    )
    with show_progress() as progress, tempfile.TemporaryDirectory(prefix="paddle-matrix-") as scratch:
        plan = prepare(request, progress)
        found = survey(plan, Path(scratch), progress, trace=traced)
        notes = [*plan.setting.resolver.notes, *plan.setting.resolver.faults, *found.errors.values()]
        for note in notes + [
            f"More ops may follow: {why}" for each in found.usage.values() for why in each.incomplete
        ]:
            progress.note(note)
    registries = found.in_order(plan)
    wanted = _known_ops(ops, registries) if registries.releases else set()
    devices = [on] if on else list(dict.fromkeys([*USUAL_DEVICES, *kernels.devices(registries)]))
    if as_json:
        click.echo(json.dumps(_rows(registries, wanted, on, devices, found.usage)))
    elif traced:
        _print_usage(registries, found.usage, devices)
    elif wanted:
        _print_ops(registries, sorted(wanted), devices)
    else:
        _print_totals(registries, devices)
    if not as_json and not traced:
        _print_changes(registries, wanted, on, each=changes or bool(wanted))
    if found.errors or plan.setting.resolver.faults:
        sys.exit(BROKEN)


def _known_ops(names: tuple[str, ...], registries: "Registries") -> set[str]:
    """A name that no build has may be a typo, or an op of a device that none was built for."""
    known = {op: op for each in registries.releases.values() for op in each.ops}
    known = {alias: op for each in registries.releases.values() for alias, op in each.aliases.items()} | known
    for name in names:
        if name not in known and not any(name in each.defined for each in registries.releases.values()):
            raise InputError(f"None of these releases has an op '{name}'", did_you_mean(name, known))
    return {known.get(name, name) for name in names}


def _rows(
    registries: "Registries", wanted: set[str], on: str | None, devices: list[str], usage: "dict[str, Usage]"
) -> list[dict[str, Any]]:
    """Kernels that exist. For a script, also those that it uses and a device lacks, with no data types."""
    from harness.analysis import kernels

    if not usage:
        rows = kernels.rows(registries)
        return [asdict(row) for row in rows if (not wanted or row.op in wanted) and on in (None, row.device)]
    return [
        {"release": release, "op": op, "device": device, "dtypes": registry.ops.get(op, {}).get(device, ())}
        | {"status": kernels.status(registry, op, device)}
        for release, registry in registries.releases.items()
        for op in sorted(usage[release].ops if release in usage else ())
        for device in devices
        if (not wanted or op in wanted) and (on or device in registry.devices)
    ]


def _print_ops(registries: "Registries", ops: list[str], devices: list[str]) -> None:
    from harness.analysis.kernels import status
    from harness.report.terminal import print_table

    print_table(
        ["op", "release", *devices],
        (
            [
                op,
                release,
                *(" ".join(each.ops.get(op, {}).get(d, ())) or status(each, op, d) for d in devices),
            ]
            for op in ops
            for release, each in registries.releases.items()
        ),
    )


def _print_totals(registries: "Registries", devices: list[str]) -> None:
    from harness.report.terminal import print_table, say

    rows = []
    for release, registry in registries.releases.items():
        counts = Counter(device for kernels in registry.ops.values() for device in kernels)
        rows.append(
            [
                release,
                *(f"{counts[d]} ops" if d in registry.devices else "not in this build" for d in devices),
            ]
        )
    print_table(["release", *devices], rows)
    say("--op NAME shows one op's data types, --changes each change, and --json everything.")


def _print_changes(registries: "Registries", wanted: set[str], on: str | None, *, each: bool) -> None:
    from harness.analysis.kernels import changes
    from harness.report.terminal import say

    found = [
        one for one in changes(registries) if (not wanted or one.op in wanted) and on in (None, one.device)
    ]
    if each:
        for one in found:
            types = " ".join([*(f"+{name}" for name in one.added), *(f"-{name}" for name in one.dropped)])
            say(f"{one.before} -> {one.after}: {one.op} on {one.device}: {one.kind} {types}")
        return
    counts = Counter((one.before, one.after, one.device, one.kind) for one in found)
    for step in dict.fromkeys(key[:3] for key in counts):
        added, dropped, retyped = (counts[*step, kind] for kind in ("added", "dropped", "dtypes"))
        say(f"{step[0]} -> {step[1]} on {step[2]}: {added} added, {dropped} dropped, {retyped} retyped")


def _print_usage(registries: "Registries", usage: "dict[str, Usage]", devices: list[str]) -> None:
    from harness.analysis.kernels import status
    from harness.report.terminal import say

    for release, registry in registries.releases.items():
        ops = sorted(usage[release].ops if release in usage else ())
        say(
            f"{release} uses {len(ops)} ops"
            + ("" if ops else " in dynamic mode, which is all that is traced"),
            "bold",
        )
        click.echo(click.wrap_text(", ".join(ops), 100, "  ", "  "))
        for device in devices if ops else ():
            lacking = [op for op in ops if status(registry, op, device) != "supported"]
            verdict = f"lacks {', '.join(lacking)}" if lacking else "has them all"
            click.echo(f"  {device}: {verdict if device in registry.devices else 'not in this build'}")
