"""Runs inside a release: Python 3.8, the standard library only, and nothing from the rest of `harness`."""
