"""The flow of a run: prepare, then build, execute, judge and store each cell. Start reading at `run.py`."""
