"""Builds each environment once, in the background, when the first cell asks for it."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from harness.errors import MachineError
from harness.model.cell import Cell
from harness.model.release import Environment, Release
from harness.pipeline.prepare import Setting
from harness.pipeline.progress import Progress
from harness.runtimes import Say
from harness.runtimes.addons import with_compiler, with_requirements

AT_ONCE = 4


class Builds:
    def __init__(self, setting: Setting, progress: Progress) -> None:
        self.setting, self.progress = setting, progress
        self.done: dict[str, Environment | MachineError] = {}
        self._tasks: dict[Hashable, asyncio.Task[Environment]] = {}
        self._threads = ThreadPoolExecutor(AT_ONCE)

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)

    def once(
        self, key: Hashable, start: Callable[[], Coroutine[Any, Any, Environment]]
    ) -> asyncio.Task[Environment]:
        if key not in self._tasks:
            self._tasks[key] = asyncio.create_task(start())
        return self._tasks[key]

    async def release(self, release: Release) -> Environment:
        async def build() -> Environment:
            try:
                built = await self._in_thread(release, lambda say: self.setting.runtime.build(release, say))
            except MachineError as error:
                self.done[release.name] = error
                raise
            self.done[release.name] = built
            return built

        return await self.once(release.name, build)

    async def for_cell(self, cell: Cell) -> Environment:
        release, needs, wanted = cell.release, cell.variant.needs, cell.case.manifest.requirements
        base = await self.release(release)

        def add(say: Say) -> Environment:
            environment = with_requirements(base, wanted, self.setting.cache, say) if wanted else base
            if "compiler" in needs:
                return with_compiler(environment, release, cell.device, self.setting.cache, say)
            return environment

        if not needs and not wanted:
            return base
        return await self.once((release.name, needs, wanted), lambda: self._in_thread(release, add))

    async def _in_thread(self, release: Release, work: Callable[[Say], Environment]) -> Environment:
        steps = []

        def say(step: str) -> None:
            steps.append(step)
            self.progress.building(release.name, step)

        try:
            environment = await asyncio.wrap_future(self._threads.submit(work, say))
        except (MachineError, OSError, ValueError) as error:
            self.progress.built(release.name, str(error))
            raise error if isinstance(error, MachineError) else MachineError(str(error)) from None
        if steps:
            self.progress.built(release.name, None)
        return environment
