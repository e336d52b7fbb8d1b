"""Keeps a flooded log to its first and last part, while its writer goes on appending."""

from __future__ import annotations

import ctypes
import os

from .isolation import libc

PART = 2 * 1024 * 1024
MARK = b"\n[paddle-matrix: the middle of this log was cut]\n"
PUNCH_HOLE = 0x3  # with KEEP_SIZE


class LogCap:
    """Matches of the pattern `sift` are collected from the whole log, the part that is cut included."""

    def __init__(self, folder: str, sift: str) -> None:
        self.folder, self.sift = folder, sift
        self.sifted: set[str] = set()
        self.unsifted: dict[str, int] = {}  # where to go on reading
        self.tails: dict[str, bytes] = {}  # of logs that were truncated

    def trim(self, last: bool = False) -> None:
        for entry in os.scandir(self.folder):
            is_log = entry.is_file(follow_symlinks=False) and "log" in entry.name
            if is_log and (last or entry.stat().st_size > 2 * PART):
                self._cut(entry.path, last)

    def _cut(self, path: str, last: bool) -> None:
        with open(path, "r+b") as file:
            size = os.fstat(file.fileno()).st_size
            if self.sift:
                import re

                file.seek(self.unsifted.get(path, 0))
                while file.tell() < size and (line := file.readline()):
                    self.sifted.update(re.findall(self.sift, line.decode(errors="replace")))
                self.unsifted[path] = file.tell()
            if size <= 2 * PART and path not in self.tails:
                return
            # A hole loses nothing that is written meanwhile. Truncating may, so that is the fallback.
            middle = ctypes.c_int64(PART), ctypes.c_int64(size - 2 * PART)
            if not last and libc.fallocate(file.fileno(), PUNCH_HOLE, *middle) == 0:
                return
            file.seek(max(PART, size - PART))
            self.tails[path] = (self.tails.get(path, b"") + file.read(2 * PART))[-PART:]
            self.unsifted[path] = file.truncate(PART)
            if last:
                file.seek(PART)
                file.write(MARK + self.tails[path])
