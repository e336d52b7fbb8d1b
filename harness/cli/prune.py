"""`paddle-matrix prune`."""

import os
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import click

from harness.errors import MachineError

if TYPE_CHECKING:
    from harness.runtimes.cache import Cache


@dataclass(frozen=True)
class Item:
    name: str
    size: int
    remove: Callable[[], bool]  # False if it is in use


@click.command("prune")
@click.option(
    "-k", "select", multiple=True, metavar="TEXT", help="Only those whose name holds this, such as 2.2.2."
)
@click.option("--yes", "-y", is_flag=True, help="Remove them. Without it, they are only shown.")
def command(select: tuple[str, ...], yes: bool) -> None:
    """Show and free our environments and images. Runs, and whatever a run is using, are left alone."""
    from harness.report.terminal import print_table, say
    from harness.runtimes.cache import Cache

    cache = Cache()
    items = [
        each
        for each in (*_cached(cache), *_images(cache, yes))
        if not select or any(t in each.name for t in select)
    ]
    if not items:
        say(f"Nothing of ours to free in {cache.location} or in Docker.")
        return
    states = [("removed" if item.remove() else "in use") if yes else "" for item in items]
    print_table(
        ["what", "size", ""],
        ([each.name, f"{each.size / 1e6:,.0f} MB", state] for each, state in zip(items, states, strict=True)),
    )
    if yes:
        cache.remove_partial()
    say(
        "Environments share files with uv's cache; `uv cache prune` frees that."
        if yes
        else "Add --yes to remove them."
    )


def _cached(cache: "Cache") -> Iterator[Item]:
    from functools import partial

    from harness.runtimes.cache import KINDS

    for entry in (entry for kind in KINDS for entry in cache.entries(kind)):
        yield Item(f"{entry.parent.name}/{entry.name}", _size(entry), partial(cache.remove, entry))

    def remove_downloads() -> bool:
        cache.remove_partial()
        idle = not any((cache.root / "partial").iterdir())
        if idle:
            shutil.rmtree(cache.root / "downloads", ignore_errors=True)
        return idle

    if (cache.root / "downloads").exists():
        yield Item("downloads", _size(cache.root / "downloads"), remove_downloads)


def _images(cache: "Cache", removing: bool) -> Iterator[Item]:
    from functools import partial

    from harness.runtimes.docker import DockerRuntime, connect, engine_faults

    try:
        runtime = DockerRuntime(connect(), cache)
    except MachineError:  # no engine, no images
        return
    with engine_faults():
        if removing:
            runtime.remove_orphans()
        for name, size in runtime.images.ours():
            yield Item(f"image {name}", size, partial(runtime.images.remove, name))


def _size(folder: Path) -> int:
    return sum(
        os.lstat(os.path.join(inside, name)).st_size for inside, _, names in os.walk(folder) for name in names
    )
