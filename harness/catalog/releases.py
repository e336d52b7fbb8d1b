"""Turns `2.1.2,latest,2.2.2..2.5.2,some.whl` into releases, each with its recipe for this device."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from packaging.version import Version

from harness.catalog.index import Index
from harness.catalog.table import builds_for, choose_build, series_of, why_unfit
from harness.catalog.wheels import Wheel, paddle_wheels
from harness.errors import InputError, MachineError, did_you_mean
from harness.model.base import Device
from harness.model.hardware import Card
from harness.model.release import Build, Recipe, Release, Series, Table
from harness.model.versions import NEWEST, Span, order, parse_span, public

MOVING = ("latest", "nightly")


def list_entries(text: str) -> list[str]:
    if "," in text and os.path.exists(os.path.expanduser(text)):
        return [text]
    return [item.strip() for item in re.split("[,，]", text) if item.strip()]


@dataclass
class Resolver:
    table: Table
    index: Index
    device: Device = "cpu"
    cards: Sequence[Card] = ()
    cached: Sequence[str] = ()  # versions that are already built
    pinned: Mapping[str, str] = field(default_factory=dict)  # what `latest` was when a resumed run began
    notes: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    _offline: str = ""

    def resolve(self, text: str) -> list[Release]:
        """Oldest first, and each once."""
        found: dict[str, Release] = {}
        for item in sorted(list_entries(text) or self.table.default, key=lambda each: each in MOVING):
            for release in self._item(item):
                if release.recipe.key not in found or not release.from_range:
                    found[release.recipe.key] = release
        if not found:
            raise MachineError(" ".join(self.faults or self.notes))
        return sorted(
            _named_apart(list(found.values())), key=lambda each: (public(each.name), bool(each.wheel))
        )

    def published(self) -> list[str]:
        """Every version from the table's first on, oldest first."""
        versions = set(self.cached)
        for package, python in self._listings():
            try:
                versions.update(self.index.versions(package, python))
            except MachineError as error:
                versions.update(self.index.remembered(package, python))
                self._offline = f"Only releases seen before are known, because {error}."
                self._note(self._offline)
        return sorted((each for each in versions if series_of(self.table, each)), key=order)

    def _listings(self) -> list[tuple[str, str]]:
        return list({series.package: series.python for series in self.table.series}.items())

    def _note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def _item(self, item: str) -> list[Release]:
        if (word := item.lower()) in MOVING:
            version = self.pinned.get(word) or (self._latest() if word == "latest" else self._nightly())
            return [self._release(version, word)] if version else []
        try:
            span = parse_span(item)
        except ValueError as error:
            path = Path(os.path.expanduser(item))
            if item.endswith(".whl") or os.sep in item or os.path.isdir(path):
                return [self._release(each.version, each.path.name, each) for each in paddle_wheels(path)]
            remedy = "" if ".." in item else did_you_mean(word, [*MOVING, *self.table.default])
            raise InputError(f"--releases: {error}", remedy) from None
        if ".." not in item and span.low and len(span.low.release) > 2:
            return [self._release(self._exact(span.low))]
        versions = self._in_range(item, span)
        releases = [self._release(version).model_copy(update={"from_range": True}) for version in versions]
        return releases + (self._item("latest") if item.endswith("latest") else [])

    def _exact(self, version: Version) -> str:
        if series_of(self.table, str(version)) is None:
            oldest = self.table.series[0].since
            raise InputError(f"Paddle {version} is older than the release table", f"Use {oldest} or later.")
        seen = [each for listing in self._listings() for each in self.index.remembered(*listing)]
        if str(version) in (*seen, *self.cached) or version.is_devrelease:
            return str(version)
        published = self.published()
        if str(version) in published or (self._offline and not seen):  # unchecked: its build will tell
            return str(version)
        problem = f"There is no Paddle release {version}"
        nearest = did_you_mean(str(version), published)
        raise InputError(
            problem, " ".join([nearest, "`paddle-matrix releases` lists them.", self._offline]).strip()
        )

    def _in_range(self, item: str, span: Span) -> list[str]:
        """Final releases, and the pre-releases that the range or the default list names."""
        ends = [end for end in (span.low, span.high) if end and len(end.release) > 2]
        named = {*map(self._exact, ends), *self.table.default}
        inside = [each for each in self.published() if each in span]
        versions = [each for each in inside if each in named or not Version(each).is_prerelease]
        if not versions and self._offline:
            raise MachineError(self._offline, "Check the network, or name the releases one by one.")
        if not versions:
            raise InputError(f"No Paddle release is in '{item}'", "`paddle-matrix releases` lists them.")
        return versions

    def _latest(self) -> str | None:
        series = self.table.series[-1]
        _, build = self._build(series)
        # The newest build for an accelerator stands on Paddle's own index alone.
        package, url = (build.plugin or build.package, build.index) if build else (series.package, "")
        try:
            versions = self.index.versions(package, series.python, url)
        except MachineError as error:
            return self._latest_offline(error, series)
        final = [each for each in versions if not Version(each).is_prerelease]
        newest = max(final, key=order, default=None)
        if newest is None or order(newest) < Version(series.since):
            return self._latest_offline(MachineError(f"the index lists nothing newer than {newest}"), series)
        return newest

    def _latest_offline(self, error: MachineError, series: Series) -> str | None:
        usable = [each for each in self.cached if not Version(each).is_prerelease]
        if self.device != "cpu":  # the last GPU wheel outside Paddle's own index is years behind
            usable = [each for each in usable if series_of(self.table, each) is series]
        if not usable:
            self.faults.append(
                f"`latest` was not tested: {error}, and none is cached. "
                "Check the network or pip's mirror, or name a release or a wheel."
            )
            return None
        newest = max(usable, key=order)
        self._note(f"`latest` is the newest cached release, {newest}, because {error}.")
        return newest

    def _nightly(self) -> str | None:
        series = self.table.series[-1]
        _, build = self._build(series)
        url = (build.nightly_index if build else "") if self.device != "cpu" else series.nightly_index
        try:
            if not url:
                raise MachineError(f"the release table names no nightly index for this {self.device.upper()}")
            return max(self.index.versions((build or series).package, series.python, url), key=order)
        except MachineError as error:
            self._note(f"Paddle's nightly wheel was not tested: {error}.")
            return None

    def _build(self, series: Series) -> tuple[str, Build | None]:
        if self.device == "cpu":
            return "cpu", None
        name = choose_build(builds_for(self.table, series, self.device), self.cards)
        return (name, self.table.builds[name]) if name else ("none", None)

    def _release(self, version: str, requested: str = "", wheel: Wheel | None = None) -> Release:
        series = series_of(self.table, version)
        if series is None:
            problem = f"{requested} holds Paddle {version}, which is older than the release table"
            raise InputError(problem, f"Use {self.table.series[0].since} or later.")
        name, build = self._build(series)
        source = build or series
        unfit = ""
        if wheel and self.device == "gpu" and wheel.package != "paddlepaddle-gpu":
            unfit = f"{requested} is a CPU wheel. Use --device cpu, or a paddlepaddle-gpu wheel."
        elif name == "none" and not wheel:  # of a wheel's architectures the table knows nothing
            unfit = why_unfit(version, self.device, builds_for(self.table, series, self.device), self.cards)
        nightly = requested == "nightly" or Version(version).is_devrelease
        recipe = Recipe(
            python=(wheel and wheel.python) or series.python,
            glibc=series.glibc,
            package=(wheel or source).package,
            version=version + (build.suffix if build and not wheel else ""),
            wheel_sha256=wheel.sha256() if wheel else "",
            requirements=series.pins + ((f"{build.plugin}=={version}",) if build and build.plugin else ()),
            index=source.nightly_index if nightly and not wheel else build.index if build else "",
            find_links=build.find_links if build and not wheel else "",
            libraries=series.libraries + (build.libraries if build else series.cpu_libraries),
        )
        return Release(
            name=version,
            requested=requested or version,
            recipe=recipe,
            launcher=self.table.launchers[series.launcher],
            compiler=series.compiler,
            build=name,
            base_image=(build and build.base_image) or series.base_image,
            download_mb=0 if wheel else source.download_mb,
            wheel=wheel.path if wheel else None,
            unfit=unfit,
        )


def _named_apart(releases: list[Release]) -> list[Release]:
    """A wheel whose version does not identify it is named by its hash as well."""
    counts = Counter(release.name for release in releases)
    return [
        release.model_copy(
            update={"name": f"{Version(release.name).public}+whl.{release.recipe.wheel_sha256[:8]}"}
        )
        if release.wheel and (counts[release.name] > 1 or public(release.name) == NEWEST)
        else release
        for release in releases
    ]
