"""`python -m harness` is `paddle-matrix`."""

from harness.cli import main

main(prog_name="paddle-matrix")
