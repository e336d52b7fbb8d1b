"""Each benchmark measures a ratio, side by side in one run. docs/benchmarks.md has the figures."""
