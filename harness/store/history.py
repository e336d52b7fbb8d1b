"""A nightly's store: `runs/ID/` for each night. It is also the static site."""

import shutil
from collections.abc import Callable
from pathlib import Path

from harness.errors import InputError
from harness.model.result import Run
from harness.store.runs import RESULTS, load_run

RUNS = "runs"


def load_history(store: Path, say: Callable[[str], None]) -> list[tuple[Path, Run]]:
    """The finished runs, oldest first. One that cannot be read is left out, and left alone."""
    found = []
    for results in (store / RUNS).glob(f"*/{RESULTS}"):
        try:
            found.append((results.parent, load_run(results)))
        except InputError as error:
            say(f"Left out of the history: {error.problem}.")
    return sorted((each for each in found if each[1].finished), key=lambda each: each[1].started)


def prune_logs(folder: Path) -> bool:
    """Leaves results, scripts and reports. Returns whether there were logs."""
    attempts = [path for path in folder.glob("cells/*/*") if path.is_dir()]
    for attempt in attempts:
        shutil.rmtree(attempt, ignore_errors=True)
    return bool(attempts)
