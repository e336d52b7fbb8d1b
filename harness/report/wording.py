"""Sentences about a run, as plain text in either language."""

from harness.analysis.findings import REMEDY, REPORTED, Control, Finding, Grid, findings
from harness.model.base import Device
from harness.model.history import Change, PackageChange, Trend
from harness.model.result import CellResult, Run
from harness.report.tally import failed_attempts, tally
from harness.report.text import day, one_line
from harness.report.words import Lang, Words

NOT_EXERCISED = "This cell did not exercise the reported bug"  # how the note in results.json begins


def finding_sentences(run: Run, lang: Lang = "en") -> list[str]:
    """One line for each finding, for the terminal."""
    w = Words(lang)
    return [
        w.sentences(
            f"[{one.cause}] {one_line(one.row.case)}/{one.row.variant} {claim(one, w)}", context(one, w)
        )
        for one in findings(run)
    ]


def claim(finding: Finding, w: Words) -> str:
    """What follows the variant's name: "fails on 2.2.2 and 3.3.1 with 2 CPU ranks"."""
    first, releases = finding.cells[0], finding.releases
    where = w.listed(releases)
    if finding.unbroken and len(releases) > 4:
        where = w("finding.span", n=len(releases), first=releases[0], last=releases[-1])
    verb = "flaky" if finding.flaky else finding.outcome
    text = w(f"finding.{verb}", where=where, cards=cards(first, w))
    if finding.flaky:
        failed = sum(map(failed_attempts, finding.cells))
        text += w("finding.attempts", k=failed, n=sum(len(cell.attempts) for cell in finding.cells))
    if finding.passed:
        text += w("finding.passes", releases=finding.passed)
    return text + w("list.stop")


def context(finding: Finding, w: Words) -> str:
    """What narrows a claim down, and what it is not."""
    unseen = w("finding.not_exercised", device=device(finding.bug_needs, w))
    return w.sentences(_controls(finding, w), "" if finding.cells[0].exercised else unseen)


def _controls(finding: Finding, w: Words) -> str:
    """How one card and the remedies fared on the releases where the finding's row fails."""
    first = finding.cells[0]
    named: list[tuple[str, Control]] = []
    if single := finding.single_card:
        own = w("finding.one_rank" if first.device == "cpu" else "finding.one_card")
        named.append((own if single.variant == first.variant else single.variant, single))
    for remedy in finding.remedies:
        name = w("finding.remedy") if remedy.variant == REMEDY else remedy.variant
        if remedy.about and remedy is finding.remedies[0] and first.variant == REPORTED:
            name = w("list.aside", text=name, aside=one_line(remedy.about, 80))
        named.append((name, remedy))
    alike: dict[str, list[str]] = {}
    mixed = []
    for name, control in named:
        found = control.releases
        if len(found) == 1:
            alike.setdefault(next(iter(found)), []).append(name)
        else:
            parts = [w(f"control.{state}", releases=releases) for state, releases in found.items()]
            mixed.append(f"{name} {w('list.pause').join(parts)}")
    clauses = [w(f"control.all_{state}", names=names, n=len(names)) for state, names in alike.items()]
    return w("control.sentence", clauses=w("list.semicolon").join(clauses + mixed)) if named else ""


def device(needed: Device | None, w: Words) -> str:
    return w(f"device.{needed or 'other'}")


def notes(grid: Grid, cell: CellResult, w: Words) -> list[str]:
    """A cell's notes. That it missed the reported bug comes first, once, and in the reader's language."""
    others = [w.stored(note) for note in cell.notes if not note.startswith(NOT_EXERCISED)]
    if cell.exercised or not cell.ran:
        return others
    return [w("cell.not_exercised", device=device(grid.variant(cell).bug_needs, w)), *others]


def cards(cell: CellResult, w: Words) -> str:
    text = w("cards.cpu" if cell.device == "cpu" else "cards.other", n=cell.cards, device=cell.device.upper())
    return w("cards.nodes", cards=text, n=cell.nodes) if cell.nodes > 1 else text


def result(cell: CellResult, w: Words) -> str:
    """The outcome with its cause, and the count of a flaky cell."""
    text = w(f"outcome.{cell.outcome}")
    if cell.failed:
        text = w("list.aside", text=text, aside=cell.cause or "unknown")
    if cell.verdict == "flaky":
        text += w("list.pause") + w("cell.flaky_count", k=failed_attempts(cell), n=len(cell.attempts))
    return text


def unexplained(cell: CellResult) -> str:
    """The error itself, where no cause names it."""
    return one_line(cell.message, 140) if cell.cause in (None, "unknown") else ""


def attempts(cell: CellResult, w: Words) -> str:
    if cell.verdict == "flaky":
        return w("cell.flaky_count", k=failed_attempts(cell), n=len(cell.attempts)) + w("list.stop")
    outcomes = [w(f"outcome.{attempt.outcome}") for attempt in cell.attempts]
    return w("cell.confirmed", n=len(outcomes), outcomes=outcomes)


def headline(run: Run, w: Words) -> str:
    counts = tally(run)
    if not counts.ran:
        return w("headline.nothing")
    if counts.surprises:
        return w("headline.surprises", n=counts.surprises, ran=counts.ran)
    if counts.known_failures:
        return w("headline.known", passed=counts.passed, failed=counts.known_failures)
    return w("headline.passed", n=counts.passed)


def hardware(run: Run, w: Words) -> str:
    """What the cells ran on, which on a cluster is not the machine that started the run."""
    used = sorted({cell.hardware for cell in run.cells if cell.ran and cell.hardware})
    devices = sorted({cell.device.upper() for cell in run.cells if cell.ran})
    machine = used or [run.machine.hardware(run.device)]
    key = "run.ran_on" if devices else "run.planned_on"
    return w(key, device=devices or run.device.upper(), hardware=[w.stored(each) for each in machine])


def warnings(run: Run, w: Words) -> list[str]:
    """Why the run as a whole cannot be taken at face value."""
    counts, found = tally(run), []
    if run.finished is None or counts.missing:
        found.append(w("run.unfinished", done=len(run.cells), planned=max(run.planned, len(run.cells))))
    for info in run.releases:
        if info.error:
            found.append(w("run.not_built", release=info.release, error=one_line(info.error)))
    if counts.broken:
        found.append(w("run.broken", n=counts.broken))
    return found + [one_line(fault, 1000) for fault in run.faults]


def change(one: Change, w: Words) -> str:
    kind = w(f"verdict.{one.kind}") + ("" if one.ratio is None else f" ×{one.ratio:.2f}")
    return w.sentences(w("list.colon", name=kind, text=one.detail) if one.detail else kind, *one.notes)


def package(one: PackageChange, w: Words) -> str:
    versions = {"before": one.before or "–", "after": one.after or "–"}
    return w("compare.package", release=one.release, package=one.package, **versions)


def history(trend: Trend, w: Words) -> list[str]:
    """Since when a cell has failed, and its lasting steps in speed."""
    since = trend.failing_since
    found = [w("trend.failing_since", day=day(since.started), release=since.release)] if since else []
    return found + [w("trend.step", ratio=step.ratio, day=day(step.started)) for step in trend.steps]
