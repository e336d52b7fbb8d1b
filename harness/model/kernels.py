"""A release's kernel registry."""

from pydantic import Field

from harness.model.base import Data


class Registry(Data):
    devices: tuple[str, ...]  # those that the wheel was built for, plug-ins included
    ops: dict[str, dict[str, tuple[str, ...]]]  # op -> device -> data types
    defined: tuple[str, ...] = ()  # ops that it knows, and has no kernel for on any of its devices
    aliases: dict[str, str] = Field(
        default_factory=dict
    )  # a kernel's own name (add) -> its op (elementwise_add)


class Registries(Data):
    """The schema of a run's `kernels.json`."""

    releases: dict[str, Registry]
