"""What differs between two runs, and what many runs show."""

from typing import Literal

from harness.model.base import Data, Outcome

Kind = Literal["new-failure", "fixed", "changed", "flaky", "slower", "faster"]


class Change(Data):
    id: str  # of the cell in the newer run
    kind: Kind
    ratio: float | None = None  # new throughput over old
    detail: str = ""
    notes: tuple[str, ...] = ()


class Drift(Data):
    id: str
    drift: float


class PackageChange(Data):
    release: str
    package: str
    before: str | None
    after: str | None


class Comparison(Data):
    before: str  # run ids
    after: str
    changes: tuple[Change, ...] = ()
    drift: tuple[Drift, ...] = ()
    packages: tuple[PackageChange, ...] = ()
    not_compared: tuple[str, ...] = ()  # ids of cells that ran in only one of the two
    notes: tuple[str, ...] = ()


class Point(Data):
    run: str
    started: str
    release: str
    outcome: Outcome
    cause: str | None = None
    median: float | None = None  # throughput, only where comparable with the newest point's
    low: float | None = None
    high: float | None = None


class Step(Data):
    """A lasting change in speed, from `run` on."""

    run: str
    started: str
    ratio: float


class Trend(Data):
    """One cell over time, oldest point first. It follows `latest` as that moves."""

    id: str  # of the cell in the newest run
    points: tuple[Point, ...]
    steps: tuple[Step, ...] = ()
    failing_since: Point | None = None
