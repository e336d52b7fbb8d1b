"""The parts of an environment that come from conda-forge, and that releases share."""

import shutil
import sys
import sysconfig
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness.model.base import digest
from harness.model.release import Recipe
from harness.runtimes import Say
from harness.runtimes.cache import Cache
from harness.tools import run_tool

REVISION = 1  # raise it when the same specs would give a different layer
TRIPLE = "x86_64-conda-linux-gnu"
LINKED = ("libcu*", "libnv*", "libnccl*", "libnpp*", "libssl", "libcrypto")
# With no driver, a GPU wheel asks CUDA for the current device while it loads a custom op, and gives up.
DRIVER_SHIM = """
namespace paddle { namespace platform { int GetCurrentDeviceId() { return 0; } } }
namespace phi { namespace backends { namespace gpu { int GetCurrentDeviceId() { return 0; } } } }
"""


@dataclass(frozen=True)
class Layer:
    kind: str
    specs: tuple[str, ...]
    finish: Callable[[Path, Path], None]  # given the staged folder and the path that it will have

    @property
    def key(self) -> str:
        return f"{self.kind}-{digest(self.specs, REVISION)}"

    def install(self, folder: Path, prefix: Path, downloads: Path, say: Say) -> None:
        say(f"installing {' '.join(self.specs)}")
        run_tool(
            [sys.executable, "-m", "harness.runtimes.conda_install", folder, prefix, downloads, *self.specs],
            f"Could not install {' '.join(self.specs)} from conda-forge",
            "Check the network, or set a mirror as docs/releases.md describes.",
        )
        self.finish(folder, prefix)

    def cached(self, cache: Cache, say: Say) -> Path:
        def build(folder: Path, damaged: bool) -> None:
            # Files are hard links into the downloads, so damage to one is damage to both.
            downloads = folder.parent / "downloads" if damaged else cache.root / "downloads"
            self.install(folder, cache.root / "layers" / self.key, downloads, say)

        return cache.ensure("layers", self.key, build)


def python_layer(recipe: Recipe) -> Layer:
    def finish(folder: Path, prefix: Path) -> None:
        python = folder / "bin" / f"python{recipe.python}"
        shutil.copy(python, folder / "bin" / "patched")  # the original is a hard link into the downloads
        (folder / "bin" / "patched").replace(python)
        # Loaded first, these stand in for the system's, which may be missing or need a newer glibc.
        needed = ["libstdc++.so.6", "libgomp.so.1", "libz.so.1"]
        if recipe.glibc:
            old = prefix / TRIPLE / "sysroot" / "lib64"
            loader = ["--set-interpreter", f"{old}/ld-linux-x86-64.so.2"]
            _patchelf(python, *loader, "--force-rpath", "--set-rpath", f"{old}:{prefix}/lib")
            needed.append("librt.so.1")
        _patchelf(python, *(word for library in needed for word in ("--add-needed", library)))

    glibc = (f"sysroot_linux-64={recipe.glibc}",) if recipe.glibc else ()
    return Layer("python", (f"python={recipe.python}", "libstdcxx", "libgomp", *glibc), finish)


def _patchelf(program: Path, *arguments: str) -> None:
    beside_us = shutil.which("patchelf", path=sysconfig.get_path("scripts"))
    run_tool([beside_us or "patchelf", *arguments, program], "Could not patch Python", "Reinstall patchelf.")


def library_layer(recipe: Recipe) -> Layer:
    """CUDA and OpenSSL. Its `links` folder goes on LD_LIBRARY_PATH; `lib` would hide the system's too."""

    def finish(folder: Path, prefix: Path) -> None:
        (folder / "links").mkdir()
        for library in (each for pattern in LINKED for each in (folder / "lib").glob(f"{pattern}.so*")):
            (folder / "links" / library.name).symlink_to(f"../lib/{library.name}")

    return Layer("libraries", recipe.libraries, finish)


def compiler_layer(specs: tuple[str, ...]) -> Layer:
    """Its `commands` folder goes on PATH."""

    def finish(folder: Path, prefix: Path) -> None:
        commands = folder / "commands"
        commands.mkdir()
        for name in ("gcc", "g++", "cc", "c++", "ld", "ar"):
            (commands / name).symlink_to(f"../bin/{TRIPLE}-{name}")
        (folder / "shim.cc").write_text(DRIVER_SHIM)
        command = [str(commands / "g++"), "-shared", "-fPIC", "-nostdlib", "shim.cc", "-o", "driver_shim.so"]
        run_tool(command, "The compiler from conda-forge does not work", cwd=folder)

    return Layer("compiler", specs, finish)
