"""A judged cell and a run: the schema of `results.json`. Paths are relative to the run folder."""

from typing import Literal

from pydantic import Field

from harness.model.base import FAILURES, NOT_RUN, Data, Device, Outcome, RuntimeName, Size, Verdict
from harness.model.case import Expectation
from harness.model.hardware import Machine
from harness.model.release import Facts, Recipe
from harness.model.request import Request

FORMAT = 1
# "stopped": ended by the launcher or by us, or died of a peer's death. "hung": alive at the time limit.
Fate = Literal["ok", "failed", "crashed", "stopped", "hung"]


class Throughput(Data):
    """Over all cards. `low` and `high` are a 95% confidence interval."""

    median: float
    low: float
    high: float
    unit: str
    per_card: float
    figures: tuple[float, ...] = ()  # one for each timed process; `median` is of the undisturbed ones
    comparable: bool = False
    note: str = ""  # why it is not comparable
    baseline_ratio: float | None = None
    scaling: float | None = None  # over `cards` times the N1C1 figure


class Check(Data):
    name: str
    ok: bool
    rank: int = 0
    detail: str = ""
    cause: str = "wrong-result"


class RankState(Data):
    rank: int
    state: Fate
    exit_code: int | None = None  # negative for a signal
    device: str | None = None
    world_size: int | None = None
    stack: str = ""  # at the time limit
    log: str | None = None


class Attempt(Data):
    outcome: Outcome
    cause: str | None = None
    rank: int | None = None
    message: str | None = None
    remedy: str | None = None
    frame: str | None = None  # the user's own last frame
    op: str | None = None
    seconds: float = 0.0
    ranks: tuple[RankState, ...] = ()
    logs: tuple[str, ...] = ()  # every log, the launcher's too


class CellResult(Attempt):
    """The inherited fields are those of the attempt that the cell reports."""

    id: str
    case: str
    variant: str
    release: str
    device: Device
    cards: int
    nodes: int = 1
    runtime: RuntimeName
    verdict: Verdict | None = None
    started: str
    throughput: Throughput | None = None
    expected: Expectation | None = None  # None: expected to pass
    exercised: bool = True  # False: the reported bug needs another device
    attempts: tuple[Attempt, ...] = ()  # all of them, where there was more than one
    notes: tuple[str, ...] = ()
    checks: tuple[Check, ...] = ()
    losses: tuple[float, ...] = ()
    drift: float | None = None  # of `losses` from the reference release's, where beyond the tolerance
    drift_from: str | None = None
    command: tuple[str, ...] = ()  # what ran
    env: dict[str, str] = Field(default_factory=dict)
    timeout: float | None = None
    reproduce: str = ""  # a paddle-matrix command line for this cell alone
    extras: dict[str, str] = Field(default_factory=dict)  # packages layered on the release's
    cpu_seconds: float | None = None
    peak_memory: int | None = None  # bytes, over all its processes
    peak_card_memory: int | None = None  # bytes, on its fullest card
    hardware: str = ""
    fingerprint: str = ""
    also_read: dict[str, str] = Field(default_factory=dict)  # files that the fingerprint lacks, with digests
    reused: str | None = None  # the id of the run that measured it

    @property
    def shape(self) -> str:
        return f"N{self.nodes}C{self.cards}"

    @property
    def ran(self) -> bool:
        return self.outcome not in NOT_RUN

    @property
    def failed(self) -> bool:
        return self.outcome in FAILURES

    @property
    def surprise(self) -> bool:
        return self.verdict not in (None, "expected")


class ReleaseInfo(Data):
    release: str
    requested: str  # "latest", "nightly", a wheel's file name, or the version
    build: str = "cpu"
    recipe: Recipe
    compiler: tuple[str, ...] = ()
    image: str = ""
    base_image: str = ""
    facts: Facts | None = None  # None if it was not built
    error: str | None = None


class VariantInfo(Data):
    about: str = ""
    script: str
    env: dict[str, str] = Field(default_factory=dict)
    needs: tuple[str, ...] = ()
    remedy: bool = False
    bug_needs: Device | None = None


class CaseInfo(Data):
    name: str
    title: str = ""
    summary: str = ""
    upstream: str = ""
    tolerance: float = 1e-3
    digest: str
    folder: str  # the scripts as they ran
    variants: dict[str, VariantInfo]


class Run(Data):
    format: int = FORMAT
    id: str
    tool_version: str
    started: str
    finished: str | None = None  # None: interrupted, or still running
    device: Device
    runtime: RuntimeName
    size: Size
    machine: Machine
    baseline: str | None = None  # the release that `baseline_ratio` refers to
    planned: int = 0  # cells
    notes: tuple[str, ...] = ()
    faults: tuple[str, ...] = ()  # what went wrong outside any cell
    request: Request = Field(default_factory=Request)
    releases: tuple[ReleaseInfo, ...] = ()  # oldest first
    cases: tuple[CaseInfo, ...] = ()
    cells: tuple[CellResult, ...] = ()

    def release_info(self, release: str) -> ReleaseInfo:
        return next(info for info in self.releases if info.release == release)

    def case_info(self, name: str) -> CaseInfo:
        return next(info for info in self.cases if info.name == name)
