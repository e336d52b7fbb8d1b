"""Which releases to test next, and what the tested ones show. Real bugs go pass, fail, pass."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

from harness.judge.verdict import Behaviour
from harness.model.versions import public

Known = Mapping[str, Behaviour | None]  # None: it could not run, or was flaky, and is stepped over


@dataclass(frozen=True)
class Transition:
    old: str
    new: str
    before: Behaviour
    after: Behaviour

    @property
    def verb(self) -> str:
        return "broke" if self.before[0] == "pass" else "fixed" if self.after[0] == "pass" else "changed"


def next_releases(candidates: Sequence[str], named: Collection[str], known: Known) -> list[str]:
    """First those named, both ends and the last of each minor series; then the middle of each change."""
    usable = [release for release in candidates if known.get(release, True) is not None]
    series = groupby(usable, key=lambda release: public(release).release[:2])
    samples = {*named, *usable[:1], *(list(members)[-1] for _, members in series)}
    if first := [release for release in usable if release in samples and release not in known]:
        return first
    gaps = (
        usable[usable.index(each.old) + 1 : usable.index(each.new)] for each in transitions(usable, known)
    )
    return [gap[len(gap) // 2] for gap in gaps if gap]


def transitions(candidates: Sequence[str], known: Known) -> list[Transition]:
    tested = [(release, found) for release in candidates if (found := known.get(release))]
    return [
        Transition(old, new, before, after)
        for (old, before), (new, after) in pairwise(tested)
        if before != after
    ]


def conclusion(candidates: Sequence[str], known: Known) -> str:
    tested = {release: found for release in candidates if (found := known.get(release))}
    if not tested:
        return "No release gave a steady result."
    working = [release for release, found in tested.items() if found[0] == "pass"]
    changes = [f"{each.verb} in {_where(each, candidates)}" for each in transitions(candidates, known)]
    first = next(iter(tested))
    if not changes:
        story = f"It {'passes' if working else 'fails in the same way'} on all {len(tested)} releases tested"
    else:
        story = ("It " if first in working else f"Failing already in {first}, ") + ", ".join(changes)
    best = f"the newest release that works is {working[-1]}" if working else "no release tested works"
    return f"{story}; {best}."


def _where(change: Transition, candidates: Sequence[str]) -> str:
    """The change may have come with any release that was stepped over on the way."""
    return " or ".join(candidates[candidates.index(change.old) + 1 : candidates.index(change.new) + 1])
