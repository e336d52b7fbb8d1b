"""`paddle-matrix new`."""

import json
import os
import shlex
import shutil
from pathlib import Path
from string import Template

import click

from harness.cli import options
from harness.errors import InputError

STARTERS = Path(__file__).parent / "starters"


@click.command("new")
@click.argument("folder", metavar="NAME", type=options.PATH)
@click.argument("script", type=options.PATH, required=False)
@click.option("--from", "source", type=options.PATH, metavar="SCRIPT", help="The same as SCRIPT.")
def command(folder: Path, script: Path | None, source: Path | None) -> None:
    """Make a case in the folder NAME, from a script and what it imports, or from a small model."""
    from harness.catalog.projects import needed_by

    script = script or source or STARTERS / "train.py"
    if not script.is_file() or script.suffix != ".py":
        raise InputError(f"{script} is not a Python script", "Name a .py file, or none.")
    if os.path.lexists(folder) and not (folder.is_dir() and not any(folder.iterdir())):
        raise InputError(f"{folder} already exists", "Choose another name; nothing was changed.")
    manifest = Template((STARTERS / "case.toml").read_text()).substitute(
        title=json.dumps(folder.absolute().name, ensure_ascii=False),
        script=json.dumps(script.name, ensure_ascii=False),
    )
    try:
        for name in needed_by(script.parent, script.name):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(script.parent / name, folder / name)
        (folder / "case.toml").write_text(manifest, encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {folder}: {error.strerror}", "Choose another place.") from None
    click.echo(f"Made {folder / 'case.toml'}. Run it with: paddle-matrix run {shlex.quote(str(folder))}")
