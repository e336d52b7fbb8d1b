"""The two kinds of pattern in a causes file: phrases, and regular expressions after `re:`."""

import re
from dataclasses import dataclass
from functools import cached_property

GAP = 200
DIGITS = b"0123456789"

# What Markdown eats and what wrapping inserts. Paddle's own messages also lose spaces between releases.
_IGNORED = b" \t\r\n`'\"*_\\"
_LOWER = bytes(range(256)).lower()
_NOT_LITERAL = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\{\d*,?\d*\}")
_GROUP = re.compile(r"\([^()]*\)")


def squash(text: str | bytes) -> bytes:
    """Text as phrases see it: lower case, with no spaces, quotes or emphasis marks."""
    data = text.encode(errors="replace") if isinstance(text, str) else text
    return data.translate(_LOWER, _IGNORED)


@dataclass(frozen=True)
class Pattern:
    """A phrase, in which `...` stands for up to GAP characters, or `re:` and an expression."""

    source: str

    def found(self, text: str, squashed: bytes) -> bool:
        if self.is_regex:
            return self.regex.search(text) is not None
        return self._parts[0] in squashed and self._phrase.search(squashed) is not None

    @property
    def is_regex(self) -> bool:
        return self.source.startswith("re:")

    @cached_property
    def regex(self) -> re.Pattern[str]:
        return re.compile(self.source.removeprefix("re:"), re.MULTILINE)

    @cached_property
    def anchor(self) -> bytes:
        """Squashed text, less its digits, that every match contains. It may be empty."""
        parts = [squash(word) for word in self._literals()] if self.is_regex else self._parts
        return max((part.translate(None, DIGITS) for part in parts), key=len, default=b"")

    @cached_property
    def has_digits(self) -> bool:
        """Whether it can tell apart two lines that differ only in their numbers."""
        return any(char.isdigit() for char in re.sub(r"\{\d*,\d*\}|\\\d", "", self.source))

    @cached_property
    def _parts(self) -> list[bytes]:
        return [part for part in map(squash, self.source.split("...")) if part] or [b""]

    @cached_property
    def _phrase(self) -> re.Pattern[bytes]:
        first, *rest = map(re.escape, self._parts)
        return re.compile(first + b"".join(b"(?>.{0,%d}?%s)" % (GAP, part) for part in rest))

    def _literals(self) -> list[str]:
        """The expression's runs of plain letters outside every group and repeat."""
        outer = _NOT_LITERAL.sub(lambda m: "?" if m[0][0] == "{" else ".", self.source.removeprefix("re:"))
        while (peeled := _GROUP.sub(".", outer)) != outer:
            outer = peeled
        if "|" in outer or "(?x" in self.source:
            return []
        return re.findall(r"[A-Za-z :]+", re.sub(r".[?*]|\+", ".", outer))
