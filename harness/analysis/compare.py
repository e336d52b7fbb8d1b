"""What changed between two stored runs."""

from collections.abc import Iterator

from harness.analysis.across import drift
from harness.analysis.statistics import speed_change, undisturbed
from harness.judge.verdict import behaviour
from harness.model.history import Change, Comparison, Drift, Kind, PackageChange
from harness.model.result import CellResult, Run


def matching_releases(before: Run, after: Run) -> dict[str, str]:
    """For each release of `after`, its counterpart. `latest` is followed to whatever it was then."""
    by_request = {info.requested: info.release for info in before.releases}
    names = {info.release for info in before.releases}
    pairs = {
        info.release: found
        for info in after.releases
        if (found := info.release if info.release in names else by_request.get(info.requested))
    }
    if not pairs and len(before.releases) == len(after.releases) == 1:  # the user set them side by side
        return {after.releases[0].release: before.releases[0].release}
    return pairs


def compare(before: Run, after: Run) -> Comparison:
    releases = matching_releases(before, after)
    notes = [f"{old} is compared with {new}." for new, old in releases.items() if old != new]
    if (before.device, before.size) != (after.device, after.size):
        settings = " and ".join(f"{run.device.upper()} at the {run.size} size" for run in (before, after))
        notes, releases = [f"The runs are not compared: they are on the {settings}."], {}
    earlier = {(cell.case, cell.variant, cell.release, cell.shape): cell for cell in before.cells if cell.ran}
    pairs = [
        (old, new)
        for new in after.cells
        if new.ran and (old := earlier.get((new.case, new.variant, releases.get(new.release, ""), new.shape)))
    ]
    digests = {case.name: case.digest for case in before.cases}
    edited = {case.name for case in after.cases if digests.get(case.name, case.digest) != case.digest}
    notes += [f"The scripts of {name} changed between the runs." for name in sorted(edited)]
    notes += dict.fromkeys(why for old, new in pairs if (why := _why_speed_is_not_compared(old, new)))
    tolerances = {case.name: case.tolerance for case in after.cases}
    gaps = ((new, drift(old.losses, new.losses)) for old, new in pairs)
    compared = {cell.id for pair in pairs for cell in pair}
    return Comparison(
        before=before.id,
        after=after.id,
        changes=tuple(
            change.model_copy(update={"notes": ("Its script changed.",)}) if new.case in edited else change
            for old, new in pairs
            if (change := _outcome_change(old, new) or _speed_change(old, new))
        ),
        drift=tuple(Drift(id=cell.id, drift=gap) for cell, gap in gaps if gap > tolerances[cell.case]),
        packages=tuple(each for new, old in releases.items() for each in _packages(before, old, after, new)),
        not_compared=tuple(
            dict.fromkeys(
                cell.id for cell in (*after.cells, *before.cells) if cell.ran and cell.id not in compared
            )
        ),
        notes=tuple(notes),
    )


def _outcome_change(old: CellResult, new: CellResult) -> Change | None:
    kind: Kind
    if new.verdict == "flaky" and old.verdict != "flaky":
        kind = "flaky"
    elif new.verdict == "flaky" or behaviour(old) == behaviour(new):
        return None
    elif old.verdict == "flaky":  # one steady run neither fixes nor breaks what comes and goes
        if any(behaviour(each) == behaviour(new) for each in old.attempts):
            return None
        kind = "changed"
    else:
        kind = "fixed" if not new.failed else "changed" if old.failed else "new-failure"
    return Change(id=new.id, kind=kind, detail=f"{_in_words(old)} -> {_in_words(new)}")


def _in_words(cell: CellResult) -> str:
    return (
        f"{cell.outcome} ({cell.message if cell.cause == 'unknown' else cell.cause})"
        if cell.failed
        else "pass"
    )


def _why_speed_is_not_compared(old: CellResult, new: CellResult) -> str:
    if not (old.throughput and new.throughput):
        return ""
    if old.hardware != new.hardware:
        return f"Speed is not compared across hardware: {old.hardware}, and {new.hardware}."
    if not (old.throughput.comparable and new.throughput.comparable):
        return "Speed is not compared for cells that the timing pass did not time alone in both runs."
    if old.throughput.unit != new.throughput.unit:
        return f"Speed is not compared between {old.throughput.unit} and {new.throughput.unit}."
    return ""


def _speed_change(old: CellResult, new: CellResult) -> Change | None:
    if not (old.throughput and new.throughput) or _why_speed_is_not_compared(old, new):
        return None
    ratio = speed_change(undisturbed(old.throughput.figures), undisturbed(new.throughput.figures))
    detail = f"{old.throughput.median:.4g} -> {new.throughput.median:.4g} {new.throughput.unit}"
    return (
        Change(id=new.id, kind="slower" if ratio < 1 else "faster", ratio=ratio, detail=detail)
        if ratio
        else None
    )


def _packages(before: Run, old: str, after: Run, new: str) -> Iterator[PackageChange]:
    had, has = before.release_info(old).facts, after.release_info(new).facts
    if had and has:
        then, now = (
            each.packages | {"python": each.python, "Paddle's commit": each.commit} for each in (had, has)
        )
        for name in sorted(then.keys() | now.keys()):
            if then.get(name) != now.get(name):
                yield PackageChange(release=new, package=name, before=then.get(name), after=now.get(name))
