"""Runs the command of `cell.json`, and judges it by its ranks: some launchers exit with 0 after one dies."""

from __future__ import annotations

import fcntl
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

TOOLS = Path(__file__).resolve().parent
HERE = TOOLS.parent
OUT = HERE / "log"
BOOT = "import sys; sys.path.append(sys.argv[1]); from probe.supervise import main; main(sys.argv[2])"
NO_NAMESPACES = 99


def supervise(cell: dict[str, Any], namespaces: bool) -> int:
    shutil.rmtree(OUT, ignore_errors=True)
    (OUT / "records").mkdir(parents=True)
    (HERE / ".env" / "built").mkdir(exist_ok=True)
    launched = "paddle.distributed.launch" in cell["command"][:3]
    command = [f"--log_dir={OUT}" if word == "--log_dir=log" else word for word in cell["command"][1:]]
    env = {
        "PADDLE_MATRIX_RECORDS": str(OUT / "records"),
        "PADDLE_MATRIX_BUILD_DIR": str(HERE / ".env" / "built"),
        "PADDLE_MATRIX_PARENT": "supervisor-of-launcher" if launched else "supervisor-of-script",
    }
    if not namespaces:
        env["POD_IP"] = "127.0.0.1"
    if cell["device"] == "gpu":
        env["CUDA_VISIBLE_DEVICES"] = ",".join(map(str, range(cell["cards"])))
    if cell["driver_shim"]:
        env["LD_PRELOAD"] = str(HERE / ".env/compiler/driver_shim.so")
    spec = {
        "command": [sys.executable, *command],
        "env": {**cell["env"], **env},
        "search_paths": {
            "PATH": [os.path.dirname(sys.executable), str(HERE / ".env/compiler/commands")],
            "PYTHONPATH": [str(TOOLS / "probe/site"), str(TOOLS / "kit"), "@SCRATCH@/work"],
            "LD_LIBRARY_PATH": [str(HERE / ".env/libraries/links")],
        },
        "project": str(HERE / "case"),
        "scratch": f"{tempfile.gettempdir()}/reproduce-{os.urandom(6).hex()}",
        "log": "launcher.log" if launched else "workerlog.0",
        "timeout": cell["timeout"],
        "namespaces": namespaces,
        "own_network": cell["own_network"],
        "memory": 0,
        "cores": [],
        "leave_after": 0,
        "sift": "",
    }
    (OUT / "spec.json").write_text(json.dumps(spec))
    with open(OUT / "lifeline", "w") as lifeline:  # the supervisor ends the ranks if we die
        fcntl.flock(lifeline, fcntl.LOCK_EX)
        inherited = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
        return subprocess.call([sys.executable, "-I", "-c", BOOT, str(TOOLS), str(OUT)], env=inherited)


def problems(cell: dict[str, Any]) -> list[str]:
    end = json.loads((OUT / "end.json").read_text())
    records = {
        int(path.stem): list(map(json.loads, path.read_text().splitlines()))
        for path in OUT.glob("records/*.jsonl")
    }
    events = [event for record in records.values() for event in record]
    codes = {int(pid): code for pid, (code, _) in end["codes"].items()}
    codes.update({event["pid"]: event["code"] for event in events if event["event"] == "reaped"})
    ranks = {
        pid: record[0]["rank"] or 0 for pid, record in records.items() if record[0].get("role") == "rank"
    }
    found = [
        f"rank {rank} ended with code {codes.get(pid)}" for pid, rank in ranks.items() if codes.get(pid) != 0
    ]
    found += [
        f"check failed: {e['name']}: {e['detail']}" for e in events if e["event"] == "check" and not e["ok"]
    ]
    if len(ranks) < cell["cards"] and "paddle.distributed.launch" in cell["command"][:3]:
        found.append(f"{len(ranks)} of {cell['cards']} ranks started")
    if any(
        e["event"] == "exit" and e["device"] and (e["world"] or cell["cards"]) < cell["cards"] for e in events
    ):
        found.append("a process believed that it had fewer peers than were started")
    if end["reason"] == "timeout":
        stacks = "\n".join(path.read_text() for path in OUT.glob("records/*.stack"))
        found.append(f"no exit within {cell['timeout']:g} s; the processes stood here:\n{stacks}")
    return found


def against_the_record(result: dict[str, Any], failed: bool) -> str:
    """Any failure gives exit code 1, so say whether it is the one that was reported."""
    said = f"The bundled run's outcome was {result['outcome']}" + f": {result['message'] or ''}".rstrip(": ")
    if not failed or result["outcome"] != "fail":
        return said
    logs = "".join(path.read_text(errors="replace") for path in OUT.glob("*log*") if path.is_file())
    start = re.split(r"[\d/~<]", result["message"])[0]  # up to what differs between machines
    same = start.startswith("exit code") or "".join(start.split()) in "".join(logs.split())
    return f"{said}\n" + ("The logs above agree." if same else "That error is NOT in the logs above.")


def main() -> None:
    cell = json.loads((HERE / "cell.json").read_text(encoding="utf-8"))
    print("$", *cell["command"], flush=True)
    code = supervise(cell, namespaces=True)
    if (supervise(cell, namespaces=False) if code == NO_NAMESPACES else code) != 0:
        print("The command could not be run to its end, which says nothing about Paddle.")
        sys.exit(3)
    for log in sorted(OUT.glob("workerlog.*")) or OUT.glob("*.log"):
        print(f"===== {log.name}\n{log.read_text(errors='replace')}")
    found = problems(cell)
    print("\n".join(f"FAILED: {each}" for each in found) or "PASSED: every rank ended cleanly")
    print(against_the_record(cell["result"], bool(found)))
    sys.exit(1 if found else 0)


if __name__ == "__main__":
    main()
