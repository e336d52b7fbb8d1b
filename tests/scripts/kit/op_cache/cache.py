"""Loads an op from child processes: killed midway, two at once, warm, and after an edit."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import matrix_kit as kit

BUILD = Path("private-build").resolve()
LOAD = "import matrix_kit as kit; assert kit.load_op('same_op', ['same.cc']).same"


def start():
    return subprocess.Popen(
        [sys.executable, "-c", LOAD],
        env={**os.environ, "PADDLE_MATRIX_BUILD_DIR": str(BUILD)},
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def compilations(*children):
    output = "".join(child.communicate()[0] for child in children)
    assert [child.returncode for child in children] == [0] * len(children)
    return output.count("compiling same_op")


def kill_while_compiling():
    child = start()
    while not list(BUILD.glob("*/partial-*/setup.py")):
        assert child.poll() is None, "the child ended without compiling"
        time.sleep(0.02)
    os.killpg(child.pid, signal.SIGKILL)
    child.communicate()


kill_while_compiling()
kit.check("two at once compile once", compilations(start(), start()) == 1)
kit.check("the killed build is cleared", not list(BUILD.glob("*/partial-*")))
kit.check("a warm load compiles nothing", compilations(start()) == 0)
with open("same.cc", "a") as source:
    source.write("// edited\n")
kill_while_compiling()
kit.check("an edit gets its own folder", len(list(BUILD.iterdir())) == 2)
