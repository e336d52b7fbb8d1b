"""The Docker runtime: an image for each release, and a container for each cell."""

import os
import socket
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import docker
import psutil
from docker.errors import DockerException
from docker.models.containers import Container
from docker.types import DeviceRequest, Mount, Ulimit
from requests import RequestException

from harness.errors import MachineError
from harness.hardware import ascend
from harness.model.base import RuntimeName, digest
from harness.model.cell import Ending, Job
from harness.model.release import Environment, Facts, Recipe, Release
from harness.paths import KIT, PROBE
from harness.runtimes import Place, Say, install, spec
from harness.runtimes.cache import Cache
from harness.runtimes.docker_images import HOME, LABEL, VENV, Images
from harness.runtimes.layers import library_layer
from harness.tools import pause

ENGINE_ERRORS = (DockerException, RequestException, OSError)
OWNER = f"{LABEL}.owner"
START_DOCKER = "Start Docker and check that this user may use it, or use --runtime local."
INSTALL_TOOLKIT = "Install the NVIDIA Container Toolkit and restart Docker, or use --runtime local."


def connect() -> docker.DockerClient:
    """Raises MachineError if no engine answers."""
    try:
        client = docker.from_env(timeout=10, max_pool_size=64)
        client.ping()
    except ENGINE_ERRORS as error:
        reason = "permission denied" if "Permission" in str(error) else "nothing listens"
        where = os.environ.get("DOCKER_HOST", "/var/run/docker.sock")
        raise MachineError(f"No Docker engine answers at {where}: {reason}", START_DOCKER) from None
    client.api.timeout = 900
    return client


@contextmanager
def engine_faults() -> Iterator[None]:
    try:
        yield
    except ENGINE_ERRORS as error:
        reason = str(getattr(error, "explanation", None) or error)
        remedy = INSTALL_TOOLKIT if "device driver" in reason or "nvidia" in reason.lower() else START_DOCKER
        raise MachineError(f"The Docker engine failed: {reason}", remedy) from None


class DockerRuntime:
    name: RuntimeName = "docker"

    def __init__(self, client: docker.DockerClient, cache: Cache, base_image: str = "") -> None:
        self.client, self.cache, self.base_image = client, cache, base_image
        self.images = Images(client, cache)
        with engine_faults():
            self.podman = "podman" in str(client.version().get("Components")).lower()
            self.rootless = "rootless" in str(client.info().get("SecurityOptions"))
        self.may_lock_memory = not self.rootless

    def built(self) -> list[Recipe]:
        with engine_faults():
            images = self.client.api.images(filters={"label": f"{LABEL}=release"})
        return [Recipe.model_validate_json(image["Labels"][f"{LABEL}.recipe"]) for image in images]

    def build(self, release: Release, say: Say) -> Environment:
        recipe = release.recipe

        def copy_facts(folder: Path, damaged: bool) -> None:
            for name in ("facts.json", "kernels.json"):
                (folder / name).write_bytes(self.images.read(tag, name))
            wheel = {name: image.labels[f"{LABEL}.{name}"] for name in ("wheel", "wheel_sha256")}
            install.complete_facts(folder, recipe, wheel)

        with engine_faults():
            tag = self.images.release(release, self.base_image or release.base_image, say)
            image = self.client.images.get(tag)
            folder = self.cache.ensure("images", f"{recipe.key}-{digest(image.id)[:8]}", copy_facts)
        (folder / "built").mkdir(exist_ok=True)
        links = HOME / library_layer(recipe).key / "links"
        return Environment(
            runtime="docker",
            recipe=recipe,
            facts=Facts.model_validate_json((folder / "facts.json").read_bytes()),
            python=str(VENV / "bin" / "python"),
            kernels=folder / "kernels.json",
            build_dir=folder / "built",
            image=tag,
            search_paths={"LD_LIBRARY_PATH": (str(links),)} if recipe.libraries else {},
        )

    def execute(self, job: Job, place: Place) -> Ending:
        try:
            return self._execute(job, place)
        except MachineError as error:
            if "setting rlimit" not in error.problem:
                raise
        self.may_lock_memory = False  # the engine is itself confined; only RDMA between machines needs it
        return self._execute(job, place)

    def _execute(self, job: Job, place: Place) -> Ending:
        labels = [str(number) for number in range(len(place.cards))]  # a container counts its own from 0
        own_network = job.isolate and job.shape.nodes == 1
        with (
            spec.instructions(
                job, place, labels=labels, namespaces=False, own_network=own_network, memory=0
            ) as folder,
            engine_faults(),
            self._container(job, self.options(job, place, folder)) as container,
        ):
            container.start()
            while container.status not in ("exited", "dead"):
                pause(0.2)
                container.reload()
            state = container.attrs["State"]
            if state["OOMKilled"] or not state["ExitCode"]:  # exit code 137 alone proves nothing
                return Ending(out_of_memory=state["OOMKilled"], shared_network=not own_network)
            said = container.logs(tail=1).decode(errors="replace").strip()
            reason = said or state["Error"] or f"exit code {state['ExitCode']}"
            return Ending(
                fault=f"The cell's container was stopped or failed ({reason}). Check the engine's log."
            )

    def options(self, job: Job, place: Place, folder: Path) -> dict[str, Any]:
        """Host folders keep their paths inside, so that one set of instructions serves both runtimes."""
        own_network = job.isolate and job.shape.nodes == 1
        read_only = [PROBE, KIT, job.project, *job.environment.mounts, *job.mounts]
        read_only += ascend.driver_files() if job.device == "npu" else []
        mounts = dict.fromkeys(read_only, True) | {folder: False, job.environment.build_dir: False}
        options: dict[str, Any] = {
            "entrypoint": spec.supervisor_command(job, folder),
            "working_dir": "/",
            "init": True,
            "network_mode": "none" if own_network else "host",
            "hostname": "localhost" if own_network else None,
            # In a rootless engine, root is the calling user.
            "user": "0:0" if self.rootless else f"{os.getuid()}:{os.getgid()}",
            "mounts": [
                Mount(str(path), os.path.realpath(path), "bind", only) for path, only in mounts.items()
            ],
            "shm_size": max(job.memory // 2, 1024**3),
            "mem_limit": job.memory,
            "memswap_limit": job.memory,
            "labels": {OWNER: _owner(os.getpid())},
            "use_config_proxy": False,
        }
        uuids = [card.uuid for card in place.cards]
        if job.device != "cpu" and self.may_lock_memory:
            options["ulimits"] = [Ulimit(name="memlock", soft=-1, hard=-1)]
        if job.device == "gpu" and self.podman:  # it silently drops the other form
            options["device_requests"] = [
                DeviceRequest(driver="cdi", device_ids=[f"nvidia.com/gpu={u}" for u in uuids])
            ]
        elif job.device == "gpu":
            capabilities = [["gpu", "compute", "utility"]]
            options["device_requests"] = [
                DeviceRequest(driver="nvidia", device_ids=uuids, capabilities=capabilities)
            ]
        elif job.device == "npu":
            nodes = ascend.device_nodes(list(place.cards))
            options["devices"] = [f"{node}:{node}:rwm" for node in nodes]
            options["group_add"] = sorted({str(node.stat().st_gid) for node in nodes})
        return options

    @contextmanager
    def _container(self, job: Job, options: dict[str, Any]) -> Iterator[Container]:
        name = f"{LABEL}-{uuid.uuid4().hex[:12]}"
        try:
            yield self.client.containers.create(job.environment.image, name=name, **options)
        finally:
            with suppress(*ENGINE_ERRORS):  # if the engine is gone, the next run removes it
                self.client.api.remove_container(name, v=True, force=True)

    def remove_orphans(self) -> int:
        """Containers of this user's runs on this machine whose process has died, and no others."""
        removed = 0
        with engine_faults():
            for container in self.client.api.containers(all=True, filters={"label": OWNER}):
                owner = container["Labels"][OWNER]
                who, _, process = owner.partition("/")
                pid = process.partition("/")[0]
                if who == _who() and pid.isdigit() and owner != _owner(int(pid)):
                    with suppress(DockerException):
                        self.client.api.remove_container(container["Id"], v=True, force=True)
                        removed += 1
        return removed


def _who() -> str:
    return digest(socket.gethostname(), os.getuid(), os.readlink("/proc/self/ns/pid"))


def _owner(pid: int) -> str:
    """Names a living process for good: its id alone may be used again."""
    with suppress(psutil.Error, OSError):
        if psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
            start_ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[19]
            return f"{_who()}/{pid}/{start_ticks}"
    return ""
