"""Statistics, comparison, history, findings and kernels. Pure."""
