"""`paddle-matrix build`."""

import asyncio
import sys
from contextlib import closing
from typing import Any

import click

from harness.cli import options
from harness.errors import BROKEN


@click.command("build")
@options.where
def command(**given: Any) -> None:
    """Build the releases' environments or images. What is unchanged is not built again."""
    from harness.cli.progress import show_progress
    from harness.errors import MachineError
    from harness.pipeline.builds import Builds
    from harness.pipeline.prepare import check_disk, find_setting
    from harness.pipeline.run import until_interrupted
    from harness.report.terminal import say

    request = options.make_request(given)
    with show_progress() as progress:
        setting = find_setting(request, progress)
        releases = setting.resolver.resolve(request.releases)
        for note in (*setting.resolver.notes, *setting.resolver.faults):
            progress.note(note)
        check_disk(setting, releases)
        with closing(Builds(setting, progress)) as builds:

            async def build_all() -> None:
                await asyncio.gather(
                    *(builds.release(r) for r in releases if not r.unfit), return_exceptions=True
                )

            if not until_interrupted(build_all()):
                raise KeyboardInterrupt
    for release in releases:
        built = builds.done.get(release.name)
        if built is None or isinstance(built, MachineError):
            say(f"{release.name}: {'broken' if built else 'skipped'}: {built or release.unfit}")
        else:
            say(f"{release.name}: commit {built.facts.commit[:10]}, {built.image or built.python}")
    if (
        setting.resolver.faults
        or not builds.done
        or any(isinstance(each, MachineError) for each in builds.done.values())
    ):
        sys.exit(BROKEN)
