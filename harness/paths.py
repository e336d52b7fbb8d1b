"""Where the shipped files are, in a checkout or an installed package."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
PROBE = PACKAGE / "probe"
KIT = PACKAGE / "kit"
_DATA = PACKAGE / "data" if (PACKAGE / "data").is_dir() else PACKAGE.parent
CASES = _DATA / "cases"
IMAGES = _DATA / "images"
