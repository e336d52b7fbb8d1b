"""The local runtime: a virtual environment for each release. It needs no root, conda or Docker."""

import os
import select
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from uv import find_uv_bin

from harness.catalog.index import installer_env
from harness.hardware import ascend
from harness.model.base import RuntimeName
from harness.model.cell import Ending, Job
from harness.model.release import Environment, Facts, Recipe, Release
from harness.paths import PROBE
from harness.probe.supervise import REFUSED
from harness.runtimes import Place, Say, install, spec
from harness.runtimes.cache import Cache
from harness.runtimes.layers import library_layer, python_layer
from harness.tools import pause, run_tool

SYSTEM_PATH = "/usr/local/cuda/bin:/usr/local/bin:/usr/bin:/bin"
DRIVER_FOLDERS = ("/usr/local/nvidia/lib64", "/usr/lib/wsl/lib")  # where ld.so.cache may not look


class LocalRuntime:
    name: RuntimeName = "local"

    def __init__(self, cache: Cache) -> None:
        self.cache = cache
        self.namespaces = True  # until the kernel refuses

    def built(self) -> list[Recipe]:
        return install.read_recipes(self.cache.entries("envs"))

    def build(self, release: Release, say: Say) -> Environment:
        recipe = release.recipe

        def layers() -> tuple[Path, Path | None]:
            python = python_layer(recipe).cached(self.cache, say)
            return python, library_layer(recipe).cached(self.cache, say) if recipe.libraries else None

        def fill(venv: Path, damaged: bool) -> None:
            say("downloading Paddle")
            with ThreadPoolExecutor(1) as thread:
                meanwhile = thread.submit(layers)
                wheel = install.fetch(release, venv.parent)
                python, libraries = meanwhile.result()
            env = installer_env() | ({"UV_NO_CACHE": "1"} if damaged else {})
            env["TMPDIR"] = str(venv.parent)  # uv unpacks there, and links the files if that is the same disk
            inspect = PROBE / "scripts" / "inspect_paddle.py"
            for step in install.steps(recipe, find_uv_bin(), python, libraries, venv, inspect):
                say(step.doing)
                run_tool(step.command, step.problem, step.remedy, env=env, cwd=venv.parent)
            install.complete_facts(venv, recipe, wheel)

        venv = self.cache.ensure("envs", f"{recipe.key}-{python_layer(recipe).key[-6:]}", fill)
        _, libraries = layers()
        (venv / "built").mkdir(exist_ok=True)
        return Environment(
            runtime="local",
            recipe=recipe,
            facts=Facts.model_validate_json((venv / "facts.json").read_bytes()),
            python=str(venv / "bin" / "python"),
            kernels=venv / "kernels.json",
            build_dir=venv / "built",
            search_paths={"LD_LIBRARY_PATH": (str(libraries / "links"),)} if libraries else {},
        )

    def execute(self, job: Job, place: Place) -> Ending:
        namespaces = self.namespaces
        own_network = namespaces and job.isolate and job.shape.nodes == 1
        labels = [str(card.index) for card in place.cards]
        with spec.instructions(
            job, place, labels=labels, namespaces=namespaces, own_network=own_network, memory=job.memory
        ) as folder:
            code, errors = _supervise(spec.supervisor_command(job, folder), _inherited(job))
        if code == REFUSED and namespaces:
            self.namespaces = False
            return self.execute(job, place)
        last_line = errors.strip().rpartition("\n")[2]
        fault = f"The cell's supervisor failed: {last_line or f'exit code {code}'}" if code else ""
        return Ending(fault=fault, shared_network=not own_network)


def _inherited(job: Job) -> dict[str, str]:
    """Nothing of the user's reaches a cell, except what finds the card's driver."""
    env = {"PATH": SYSTEM_PATH}
    if job.device == "gpu" and (folders := [each for each in DRIVER_FOLDERS if os.path.isdir(each)]):
        env["LD_LIBRARY_PATH"] = ":".join(folders)
    if job.device == "npu":
        env |= {name: value for name, value in os.environ.items() if name.startswith(ascend.VARIABLES)}
    return env


def _supervise(command: list[str], env: dict[str, str]) -> tuple[int, str]:
    # In a session of its own, Ctrl-C reaches us and not the ranks, whose deaths would look like Paddle's.
    with subprocess.Popen(
        command, env=env, cwd="/", stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, start_new_session=True
    ) as process:
        assert process.stderr
        poller = select.poll()
        poller.register(process.stderr)
        try:
            while not poller.poll(200):
                pause(0)
        except BaseException:
            process.terminate()
            process.wait()
            raise
        errors = process.stderr.read().decode(errors="replace")
    return process.returncode, errors
