"""Resolves a recipe's Python packages, and lists the commands that install and check them."""

import os
import platform
import shutil
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from uv import find_uv_bin

from harness.catalog.index import installer_env
from harness.catalog.wheels import read_wheel
from harness.errors import MachineError
from harness.model.release import Facts, Recipe, Release
from harness.tools import run_tool

NETWORK_REMEDY = "Check the network and pip's or uv's mirror, then run again."
# Paddle must not find a card during a build: it may be someone else's. Cells check the card.
WITHOUT_CARDS = ("CUDA_VISIBLE_DEVICES=", "CUSTOM_DEVICE_ROOT=", "OMP_NUM_THREADS=1")


@dataclass(frozen=True)
class Step:
    doing: str
    problem: str
    remedy: str
    command: list[str]


def resolve(release: Release, folder: Path) -> dict[str, str]:
    """Writes exact `requirements.txt` (and any local wheel) into `folder`; returns the wheel's facts."""
    recipe = release.recipe
    if platform.machine() != "x86_64" and recipe.glibc:
        raise MachineError(f"Paddle {release.name} has wheels for x86-64 only", "Use a 3.x release here.")
    paddle = f"{recipe.package}=={recipe.version}"
    if release.wheel:  # uv insists on a wheel's proper name
        paddle = f"./{read_wheel(release.wheel).proper_name}"
        shutil.copyfile(release.wheel, folder / paddle)
    (folder / "wanted.txt").write_text("\n".join([paddle, *recipe.requirements]))
    command = [find_uv_bin(), "pip", "compile", "wanted.txt", "--format", "pylock.toml", "--quiet"]
    command += ["--python-version", recipe.python, *sources(recipe)]
    command += ["--python-platform", f"{platform.machine()}-manylinux_2_28"] if recipe.glibc else []
    problem = f"Could not resolve Paddle {release.name}"
    lock = run_tool(command, problem, NETWORK_REMEDY, env=installer_env(), cwd=folder)
    packages = {package["name"]: package for package in tomllib.loads(lock)["packages"]}
    ours = packages.pop(recipe.package)
    facts = {"wheel": release.requested, "wheel_sha256": recipe.wheel_sha256}
    if not release.wheel:
        facts = _wheel_facts(ours, recipe)
        paddle += f" --hash=sha256:{facts['wheel_sha256']}" if facts["wheel_sha256"] else ""
    pins = [f"{name}=={package['version']}" for name, package in packages.items()]
    (folder / "requirements.txt").write_text("\n".join([paddle, *pins]))
    return facts


def _wheel_facts(package: dict[str, Any], recipe: Recipe) -> dict[str, str]:
    for wheel in package.get("wheels", ()):
        name = wheel.get("name") or os.path.basename(wheel.get("url") or wheel["path"])
        tags = (f"-cp{recipe.python.replace('.', '')}-", "linux", platform.machine())
        if all(tag in name for tag in tags) or name.endswith("-none-any.whl"):
            return {"wheel": name, "wheel_sha256": wheel.get("hashes", {}).get("sha256", "")}
    raise MachineError(f"Paddle {recipe.version} has no Linux wheel for Python {recipe.python}")


def sources(recipe: Recipe) -> list[str]:
    index = ["--index", recipe.index] if recipe.index else []
    return index + (["--find-links", recipe.find_links] if recipe.find_links else [])


def steps(
    recipe: Recipe, uv: str, layer: Path, libraries: Path | None, venv: Path, inspect: Path
) -> list[Step]:
    """To run in the folder that `resolve` wrote."""
    python = f"{venv}/bin/python"
    create = [
        uv,
        "venv",
        "-q",
        "--relocatable",
        "--allow-existing",
        "--python",
        f"{layer}/bin/python",
        str(venv),
    ]
    install = [uv, "pip", "install", "--python", python, "--compile-bytecode", "--no-deps", *sources(recipe)]
    search = [f"LD_LIBRARY_PATH={libraries}/links"] if libraries else []
    check = ["env", "-i", "PATH=/usr/bin:/bin", f"HOME={venv}", *WITHOUT_CARDS, *search]
    check += [python, "-W", "ignore", str(inspect), "cpu", str(venv)]
    return [
        Step("creating the environment", "Could not create the environment", "", create),
        Step(
            "installing Paddle",
            "Could not install Paddle",
            NETWORK_REMEDY,
            [*install, "-r", "requirements.txt"],
        ),
        Step(
            "checking a known answer",
            "Paddle was installed, but does not compute a known answer here",
            "Check that this release's recipe in the release table suits this machine.",
            check,
        ),
    ]


def complete_facts(folder: Path, recipe: Recipe, wheel: dict[str, str]) -> None:
    """Adds what only the resolver knew to what the probe wrote."""
    facts = Facts.model_validate_json((folder / "facts.json").read_bytes())
    (folder / "facts.json").write_text(facts.model_copy(update=wheel).model_dump_json())
    (folder / "recipe.json").write_text(recipe.model_dump_json())


def read_recipes(entries: list[Path]) -> list[Recipe]:
    recipes = []
    for entry in entries:
        try:
            recipes.append(Recipe.model_validate_json((entry / "recipe.json").read_bytes()))
        except (OSError, ValueError):  # damaged: it will be built again
            continue
    return recipes
