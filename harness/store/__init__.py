"""The run folder, written atomically."""
