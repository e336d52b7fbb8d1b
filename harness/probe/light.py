"""`json` and `signal` without `re` and `enum`, whose import would be a third of what a cell costs us."""

from __future__ import annotations

import _json

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from typing import Any
else:
    import _signal as signal

__all__ = ["dumps", "loads", "signal"]


class _Settings:
    strict, object_hook, object_pairs_hook = True, None, None
    parse_float, parse_int, parse_constant = float, int, float


def loads(text: str) -> Any:
    """Raises ValueError."""
    settings: Any = _Settings
    try:
        return _json.make_scanner(settings)(text, 0)[0]
    except (StopIteration, SystemError):  # how the scanner fails when `json` is not loaded
        raise ValueError("not JSON") from None


def dumps(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{dumps(str(key))}:{dumps(each)}" for key, each in value.items()) + "}"
    if isinstance(value, (list, tuple)):
        return "[" + ",".join(map(dumps, value)) + "]"
    return _json.encode_basestring_ascii(value) if isinstance(value, str) else repr(value)
