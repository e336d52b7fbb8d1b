"""Where a release lives: on this machine (`local`) or in an image (`docker`). One recipe serves both."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from harness.model.base import RuntimeName
from harness.model.cell import Ending, Job
from harness.model.hardware import Card
from harness.model.release import Environment, Recipe, Release

Say = Callable[[str], None]  # reports a step of a build


@dataclass(frozen=True)
class Place:
    """What an executor gave a job."""

    cards: Sequence[Card] = ()
    cores: Sequence[int] = ()  # empty: any
    node_rank: int = 0
    addresses: Sequence[str] = ()  # of all its machines, if it spans several
    port: int = 0


class Runtime(Protocol):
    @property
    def name(self) -> RuntimeName: ...

    def built(self) -> list[Recipe]:
        """What needs no download."""

    def build(self, release: Release, say: Say) -> Environment:
        """Builds the release unless it is cached. Raises MachineError."""

    def execute(self, job: Job, place: Place) -> Ending:
        """Runs the supervisor to its end, which leaves the evidence in the job's folder."""
