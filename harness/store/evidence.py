"""Reads an attempt's folder, and then leaves in it only the logs, fit to share."""

import json
import math
import re
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from harness.model.evidence import End, Evidence, Process, Steps
from harness.model.result import Check

LOG = re.compile(r"launcher\.log|workerlog\.\d+|default\.\w+\.\d+\.log")
MAX_LOG = 5 * 1024 * 1024  # above the supervisor's own cap, for a cell whose supervisor was lost
Event = dict[str, Any]


def read_evidence(folder: Path) -> Evidence:
    ends: list[End] = []
    processes: list[Process] = []
    events: list[Event] = []
    logs: dict[str, str] = {}
    command: list[str] = []
    for node in sorted(folder.glob("node*")) or [folder]:
        prefix = "" if node == folder else f"{node.name}/"
        end = None
        with suppress(OSError, ValueError):
            command = command or json.loads((node / "spec.json").read_bytes())["command"]
            ends.append(end := End.model_validate_json((node / "end.json").read_bytes()))
        records = {int(path.stem): list(_events(path)) for path in node.glob("records/[0-9]*.jsonl")}
        processes += _processes(records, end, node, prefix)
        events += (event for record in records.values() for event in record)
        logs |= {
            prefix + path.name: _text(path) for path in sorted(node.glob("*")) if LOG.fullmatch(path.name)
        }
    kinds = defaultdict(list)
    for event in sorted(events, key=lambda each: each["time"]):
        kinds[event["event"]].append(event)
    losses = next((event["values"] for event in kinds["losses"] if not event.get("rank")), ())
    return Evidence(
        ends=tuple(ends),
        processes=tuple(processes),
        logs=logs,
        command=tuple(command),
        checks=tuple(map(Check.model_validate, kinds["check"])),
        steps=tuple(map(Steps.model_validate, kinds["steps"])),
        losses=tuple(losses) if all(map(math.isfinite, losses)) else (),
        notes=tuple(dict.fromkeys(event["text"] for event in kinds["note"])),
        unavailable=next((event["text"] for event in kinds["unavailable"]), ""),
    )


def _text(path: Path) -> str:
    with path.open("rb") as file:
        return file.read(MAX_LOG).decode(errors="replace")


def _events(path: Path) -> Iterator[Event]:
    for line in path.read_bytes().splitlines():
        with suppress(ValueError):  # cut short by a kill
            event = json.loads(line)
            if isinstance(event, dict) and "event" in event and "time" in event:
                yield event


def _processes(records: dict[int, list[Event]], end: End | None, node: Path, prefix: str) -> list[Process]:
    facts: dict[int, dict[str, Any]] = {pid: {} for pid in records}
    for pid, events in records.items():
        for event in events:
            ours, theirs, time = facts[pid], facts.get(event.get("pid", 0), {}), event["time"]
            match event["event"]:
                case "start" if "role" not in ours:  # a script that calls exec starts twice
                    ours.update(event, log=prefix + event["log"])
                case "exception":
                    ours.update(traceback=event["traceback"], raised=event["raised"])
                case "exit":
                    ours.update(exited=time, device=event["device"])
                    ours.update(final_rank=event["rank"], final_world=event["world"])
                case "reaped":
                    theirs.update(code=event["code"], reaped=time)
                case "signalled":
                    theirs.setdefault("stopped", time)
    for pid, ours in facts.items():
        with suppress(OSError, KeyError):
            ours["last_wrote"] = (node / ours["log"].removeprefix(prefix)).stat().st_mtime
        if end and pid in end.codes:
            ours["code"], ours["reaped"] = end.codes[pid]
        if end and pid in end.alive:
            ours["outlived"] = True
            ours["stopped"] = min(ours.get("stopped", end.stopped), end.stopped)
            with suppress(OSError):
                ours["stack"] = _text(node / "records" / f"{pid}.stack")[:20_000]
    return [Process.model_validate(ours) for ours in facts.values()]


def keep_logs(folder: Path, evidence: Evidence, redact: Callable[[str], str]) -> None:
    """Launchers also dump their whole environment here."""
    shutil.rmtree(folder, ignore_errors=True)
    for name, text in evidence.logs.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(redact(text), encoding="utf-8")
