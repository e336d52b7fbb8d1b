# Adds one conda-forge layer (a Python, or CUDA's libraries) to BASE. Releases that need the same one share it.
# `paddle-matrix build` supplies the context.
ARG BASE
FROM ${BASE}
COPY layer /opt/paddle-matrix/
