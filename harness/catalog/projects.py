"""Which files belong to a script: its folder if that is small, and at least what it imports and names."""

import ast
import hashlib
import os
import warnings
from collections.abc import Iterator
from pathlib import Path

from harness.errors import InputError

MB = 1024 * 1024
PROJECT_LIMITS = (20_000, 1024 * MB)  # files and bytes that each cell copies
NEIGHBOUR_LIMITS = (2_000, 100 * MB)  # the same, for a folder that nobody called a project
MAX_DEPTH = 32
MAX_SOURCE = 2 * MB
NOT_PROJECT = ("__pycache__", "node_modules")
MARKS_OF_ANOTHER_FOLDER = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", ".paddle-matrix")


def walk(root: Path, limits: tuple[int, int], inside: str = "") -> list[str] | None:
    """Relative paths, without hidden files, environments and runs. None as soon as a limit is passed."""
    found: list[str] = []
    size = 0
    for folders_seen, (folder, folders, files) in enumerate(os.walk(root / inside, followlinks=True)):
        here = Path(folder)
        if len(here.relative_to(root).parts) > MAX_DEPTH or folders_seen > limits[0]:
            return None
        folders[:] = sorted(name for name in folders if _belongs(here / name))
        for path in (here / name for name in sorted(files) if not name.startswith(".")):
            if os.path.isfile(path) and os.access(path, os.R_OK):
                found.append(str(path.relative_to(root)))
                size += path.stat().st_size
                if len(found) > limits[0] or size > limits[1]:
                    return None
    return found


def _belongs(folder: Path) -> bool:
    loops = folder.is_symlink() and folder.parent.resolve().is_relative_to(folder.resolve())
    foreign = any(os.path.exists(folder / mark) for mark in MARKS_OF_ANOTHER_FOLDER)
    return not (folder.name.startswith(".") or folder.name in NOT_PROJECT or loops or foreign)


def whole_project(root: Path) -> list[str]:
    files = walk(root, PROJECT_LIMITS)
    if files is None:
        count, size = PROJECT_LIMITS
        problem = f"{root} holds more than {count} files, {size // MB} MB or {MAX_DEPTH} levels of folders"
        raise InputError(problem, "Move the data out, and give its folder with --mount.")
    return files


def needed_by(root: Path, script: str) -> list[str]:
    """The script, the modules below `root` that it imports, and the files that their strings name."""
    found = {script: None}
    queue = [script]
    while queue:
        for each in _mentioned(root, queue.pop()):
            if each not in found:
                found[each] = None
                queue += [each] if each.endswith(".py") else []
    return list(found)


def _mentioned(root: Path, source: str) -> Iterator[str]:
    path = root / source
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(path.read_bytes() if path.stat().st_size < MAX_SOURCE else b"")
    except (SyntaxError, ValueError, OSError, RecursionError, MemoryError):  # the cell will show it
        return
    here = Path(source).parent
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _modules(root, [Path(), here], alias.name)
        elif isinstance(node, ast.ImportFrom):
            bases = list([here, *here.parents][node.level - 1 : node.level] if node.level else [Path(), here])
            for alias in node.names:
                yield from _modules(root, bases, f"{node.module or ''}.{alias.name}")
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            for base in {Path(), here}:
                yield from named_by(root, str(base / node.value))
            yield from _modules(root, [Path()], node.value) if node.value.isidentifier() else ()


def _modules(root: Path, bases: list[Path], dotted: str) -> Iterator[str]:
    for base in bases:
        for part in filter(None, dotted.split(".")):
            base = base / part
            candidates = (base / "__init__.py", base.with_name(f"{part}.py"))
            yield from (str(each) for each in candidates if os.path.isfile(root / each))


def named_by(root: Path, text: str) -> list[str]:
    """The file that `text` names below `root`, or that folder's files."""
    name = os.path.normpath(text.rpartition("=")[2]) if 0 < len(text) < 250 and "\0" not in text else "."
    if any(part.startswith(".") or not part for part in name.split("/")):
        return []
    if os.path.isfile(root / name):
        return [name] if (root / name).stat().st_size < NEIGHBOUR_LIMITS[1] else []
    return (walk(root, NEIGHBOUR_LIMITS, name) or []) if os.path.isdir(root / name) else []


def content_digest(root: Path, files: list[str]) -> str:
    total = hashlib.sha256()
    for name in sorted(files):
        try:
            with (root / name).open("rb") as file:
                total.update(os.fsencode(name) + hashlib.file_digest(file, "sha256").digest())
        except OSError as error:
            raise InputError(f"{root / name}: {error.strerror}", "Make it readable.") from None
    return total.hexdigest()[:16]
