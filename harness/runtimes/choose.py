"""Picks the runtime for a run."""

import os
from typing import Literal

from harness.errors import MachineError
from harness.model.base import RuntimeName
from harness.model.cell import Ending, Job
from harness.model.release import Environment, Recipe, Release
from harness.runtimes import Place, Runtime, Say
from harness.runtimes.cache import Cache
from harness.runtimes.local import LocalRuntime


class Unavailable:
    """Docker was asked for and does not answer. Every cell is broken with that reason."""

    name: RuntimeName = "docker"

    def __init__(self, error: MachineError) -> None:
        self.error = error

    def built(self) -> list[Recipe]:
        return []

    def build(self, release: Release, say: Say) -> Environment:
        raise self.error

    def execute(self, job: Job, place: Place) -> Ending:
        raise self.error


def choose_runtime(
    wanted: Literal["auto", "local", "docker"],
    cache: Cache,
    base_image: str,
    default_base: str,
    say: Say,
    *,
    pull: bool,
) -> tuple[Runtime, str]:
    """The runtime, and why it is not Docker if that was a matter of choice."""
    if wanted == "local":
        return LocalRuntime(cache), ""
    if wanted == "auto" and not os.environ.get("DOCKER_HOST") and not os.path.exists("/var/run/docker.sock"):
        return LocalRuntime(cache), "The local runtime is used, because no Docker engine runs here."
    from harness.runtimes.docker import DockerRuntime, connect, engine_faults

    try:
        runtime = DockerRuntime(connect(), cache, base_image)
        if wanted == "auto" and pull:
            with engine_faults():
                runtime.images.base(base_image or default_base, say)
        if pull:
            runtime.remove_orphans()
    except MachineError as error:
        if wanted == "docker":
            return Unavailable(error), ""
        return LocalRuntime(cache), f"The local runtime is used. {error.problem}."
    return runtime, ""
