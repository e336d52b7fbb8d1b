"""Keeps a flooded log to its first and last part, while its writer goes on appending."""

from __future__ import annotations

import os
import re

PART = 2 * 1024 * 1024
MARK = b"\n[paddle-matrix: the middle of this log was cut]\n"


class LogCap:
    """Matches of the pattern `sift` are collected from the whole log, the part that is cut included."""

    def __init__(self, folder: str, sift: str) -> None:
        self.folder, self.sift = folder, sift
        self.sifted: set[str] = set()
        self.tails: dict[str, bytes] = {}

    def trim(self, last: bool = False) -> None:
        for entry in os.scandir(self.folder):
            is_log = entry.is_file(follow_symlinks=False) and "log" in entry.name
            if is_log and (last or entry.stat().st_size > 2 * PART):
                self._cut(entry.path, last)

    def _cut(self, path: str, last: bool) -> None:
        with open(path, "r+b") as file:
            for line in file if self.sift else ():
                self.sifted.update(re.findall(self.sift, line.decode(errors="replace")))
            size = file.seek(0, os.SEEK_END)
            if size <= 2 * PART and path not in self.tails:
                return
            file.seek(max(PART, size - PART))
            self.tails[path] = (self.tails.get(path, b"") + file.read(2 * PART))[-PART:]
            file.truncate(PART)
            if last:
                file.seek(PART)
                file.write(MARK + self.tails[path])
