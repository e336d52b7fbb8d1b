"""`paddle-matrix diagnose`: the root cause of a log."""

import dataclasses
import io
import json
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from harness.diagnosis import Causes, Diagnosis, diagnose_lines, diagnose_path, load_causes, read_lines
from harness.errors import InputError
from harness.store.redact import Redactor

_TEXT = re.compile(r"\n|\S: |Error\b|\S \S+ \S+ \S|Segmentation fault|[(（].*\s.*[)）]")
_LOG_NAME = re.compile(r"[^\n:]*(?:\.(?:log|txt|out|err|gz)|workerlog\.\d+)")


class _Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Paddle's errors open with a row of dashes, which is not an option."""
        pasted = [arg for arg in args if arg.startswith(("---", "- ")) and "--" not in args]
        options = [arg for arg in args if arg not in pasted]
        return super().parse_args(ctx, [*options, "--", *pasted] if pasted else args)


@click.command("diagnose", cls=_Command)
@click.argument("source", metavar="[PATH|TEXT|-]", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
@click.option(
    "--causes",
    "files",
    metavar="FILE",
    multiple=True,
    type=click.Path(path_type=Path),
    help="A TOML file of your own causes. May be repeated.",
)
def command(source: str | None, as_json: bool, files: Sequence[Path]) -> None:
    """Find the root cause in a log, a launcher's log folder or pasted text.

    With - or no argument, it reads standard input. It needs no Paddle.
    """
    causes = load_causes(files)
    diagnosis = _diagnose(source, causes)
    title = causes.get(diagnosis.cause).title if diagnosis.cause else None
    redact = Redactor.for_this_machine()
    fields: dict[str, object] = dataclasses.asdict(diagnosis) | {"title": title}
    for key in ("message", "frame", "op", "remedy", "remedy_zh"):
        fields[key] = fields[key] and redact(str(fields[key]))
    click.echo(json.dumps(fields, indent=2) if as_json else _printable(_describe(fields)))


def _diagnose(source: str | None, causes: Causes) -> Diagnosis:
    if source is None or source == "-":
        if sys.stdin is None:
            raise InputError("Standard input is closed", "Give a log or a log folder.")
        if sys.stdin.isatty():
            click.echo("Paste the log, then press Ctrl-D on an empty line.", err=True)
        return diagnose_lines(read_lines(sys.stdin.buffer), causes)
    if not source.strip():
        raise InputError("The argument is empty", "Give a log, a log folder, or - for standard input.")
    if not os.path.lexists(source) and _TEXT.search(source) and not _LOG_NAME.fullmatch(source):
        return diagnose_lines(read_lines(io.BytesIO(os.fsencode(source))), causes)
    return diagnose_path(Path(source), causes)


def _describe(fields: dict[str, object]) -> str:
    if fields["cause"] is None:
        version = f" (Paddle {fields['paddle_version']})" if fields["paddle_version"] else ""
        return f"No failure found in this log{version}."
    rows = {
        "Cause": f"{fields['cause']}: {fields['title']}",
        "Rank": fields["rank"],
        "Error": fields["message"],
        "Frame": fields["frame"],
        "Paddle": fields["paddle_version"],
        "Remedy": fields["remedy"],
    }
    shown = ((click.style(f"{name:<7}", bold=True), value) for name, value in rows.items())
    return "\n".join(f"{name} {value}" for name, value in shown if value is not None)


def _printable(text: str) -> str:
    """A terminal that cannot show Chinese gets question marks, not a traceback."""
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "replace").decode(encoding)
