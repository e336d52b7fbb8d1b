"""Compiles a custom op once for each environment, and loads it."""

from __future__ import annotations

import atexit
import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from types import ModuleType
from typing import Sequence

import paddle

from .records import unavailable
from .settings import device

# Paddle's `load` compiles and loads in one call. Some releases abort while they load an op, so
# a cache around `load` would never fill. This is the compiling half alone.
SETUP = """\
from paddle.utils.cpp_extension import BuildExtension, {kind}, setup

build = BuildExtension.with_options(output_dir={folder!r}, no_python_abi_suffix=True)
setup(name={name!r}, ext_modules=[{kind}(sources={sources!r})], cmdclass={{"build_ext": build}})
"""


def load_op(name: str, sources: Sequence[str | Path]) -> ModuleType:
    """Return a module with the ops that ``sources`` define.

    List the headers too, so that a change to one rebuilds. Files that end in ``.cu`` are compiled
    only on a GPU; from 2.2, Paddle then defines ``PADDLE_WITH_CUDA`` for the other files.
    """
    from paddle.utils.cpp_extension import extension_utils

    files = [Path(source).resolve() for source in sources]
    files = [file for file in files if file.suffix != ".cu" or device() == "gpu"]
    library = _cached_library(name, files)
    # Paddle writes a Python file beside the library, under a name that two processes can share.
    private = Path(tempfile.mkdtemp(prefix="matrix-kit-"))
    atexit.register(shutil.rmtree, private, ignore_errors=True)
    (private / f"{name}.so").symlink_to(library)
    module: ModuleType = extension_utils._import_module_from_library(name, str(private))
    return module


def _cached_library(name: str, files: list[Path]) -> Path:
    """The library appears by a rename, so one that exists is whole."""
    digest = hashlib.sha256(f"{paddle.__file__} {paddle.version.commit}".encode())
    for file in files:
        digest.update(file.name.encode() + b"\0" + file.read_bytes() + b"\0")
    root = Path(os.environ.get("PADDLE_MATRIX_BUILD_DIR") or "build").resolve()
    folder = root / f"{name}-{digest.hexdigest()[:16]}"
    library = folder / f"{name}.so"
    if library.exists():
        return library
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not library.exists():
            for abandoned in folder.glob("partial-*"):
                shutil.rmtree(abandoned, ignore_errors=True)
            with tempfile.TemporaryDirectory(prefix="partial-", dir=folder) as work:
                _compile(name, files, Path(work)).replace(library)
    return library


def _compile(name: str, files: list[Path], work: Path) -> Path:
    from paddle.utils.cpp_extension import extension_utils

    cuda = any(file.suffix == ".cu" for file in files)
    if cuda and not Path(extension_utils.find_cuda_home() or "/usr/local/cuda", "bin", "nvcc").exists():
        unavailable(
            f"the custom op {name} needs nvcc, which this environment lacks; "
            "pass --base-image with one of Paddle's own GPU images to get one"
        )
    print(f"compiling {name}", flush=True)
    sources = [str(file) for file in files if file.suffix not in (".h", ".hpp", ".cuh")]
    kind = "CUDAExtension" if cuda else "CppExtension"
    (work / "setup.py").write_text(SETUP.format(kind=kind, name=name, sources=sources, folder=str(work)))
    # The compiler's Python is no rank, and must not be taken for one.
    env = {key: value for key, value in os.environ.items() if not key.startswith("PADDLE_TRAINER")}
    subprocess.run([sys.executable, "setup.py", "build"], cwd=work, env=env, check=True)
    return next(work.rglob(f"{name}.so"))
