"""Who hands out cards and cores: this machine (`here`) or a cluster (`slurm`)."""

from typing import Protocol

from harness.errors import MachineError
from harness.hardware.leases import watch_memory
from harness.model.cell import Ending, Job
from harness.runtimes import Place, Runtime


class Executor(Protocol):
    async def run(self, job: Job) -> Ending:
        """Waits for resources, and runs the job to its end."""

    def close(self) -> None:
        """Ends whatever still runs, and waits for that."""


def execute(runtime: Runtime, job: Job, place: Place, hardware: str, *, own_cores: bool) -> Ending:
    """Runs a job on the cards and cores that it was given."""
    try:
        with watch_memory(place.cards) as peak:
            ending = runtime.execute(job, place)
    except (MachineError, OSError) as error:
        return Ending(fault=str(error))
    return ending.model_copy(
        update={"peak_card_memory": peak.bytes, "own_cores": own_cores, "hardware": hardware}
    )
