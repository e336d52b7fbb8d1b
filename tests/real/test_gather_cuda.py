"""The gather op's CUDA kernels against NumPy, on a real GPU, with nvcc and no Paddle."""

import ctypes
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pytest

KERNELS = Path(__file__).parents[2] / "cases/stylegan2_double_grad/gather/gather_kernels.cu"

# Just enough of the CUDA runtime for ctypes to move arrays.
MEMORY = """
#include <cuda_runtime.h>
extern "C" {
int allocate(void** pointer, size_t bytes) { return cudaMalloc(pointer, bytes); }
int release(void* pointer) { return cudaFree(pointer); }
int copy(void* to, const void* from, size_t bytes) { return cudaMemcpy(to, from, bytes, cudaMemcpyDefault); }
int new_stream(cudaStream_t* stream) { return cudaStreamCreateWithFlags(stream, cudaStreamNonBlocking); }
int synchronise() { return cudaDeviceSynchronize(); }
}
"""
GUARD = 64  # elements after each output, which a kernel must leave alone

# rows, width, count. The last is a batch at the full size, more than one grid of threads holds.
SHAPES = [(1, 1, 1), (5, 3, 0), (5, 3, 6), (7, 33, 257), (2, 3, 4000), (2 * 512 * 512, 3, 2 * 512 * 512)]


class Gpu:
    def __init__(self, library: Path) -> None:
        self.library = ctypes.CDLL(str(library))
        self.held: list[ctypes.c_void_p] = []
        self.stream = ctypes.c_void_p()
        self.call("new_stream", ctypes.byref(self.stream))

    def call(self, name: str, *arguments: object) -> None:
        wide = [ctypes.c_int64(value) if isinstance(value, int) else value for value in arguments]
        assert getattr(self.library, name)(*wide) == 0, f"{name} returned a CUDA error"
        assert self.library.synchronise() == 0, f"{name} faulted"

    def upload(self, array: np.ndarray) -> ctypes.c_void_p:
        pointer = ctypes.c_void_p()
        self.call("allocate", ctypes.byref(pointer), max(array.nbytes, 1))
        self.held.append(pointer)
        self.call("copy", pointer, ctypes.c_void_p(array.ctypes.data), array.nbytes)
        return pointer

    def run(self, name: str, inputs: list[np.ndarray], shape: tuple[int, int], *sizes: int) -> np.ndarray:
        """Run a kernel into an output that starts as NaN, so that a skipped element shows."""
        result = np.full(shape[0] * shape[1] + GUARD, np.nan, "float32")
        output = self.upload(result)
        self.call(name, *map(self.upload, inputs), output, *sizes, self.stream)
        self.call("copy", ctypes.c_void_p(result.ctypes.data), output, result.nbytes)
        assert np.isnan(result[-GUARD:]).all(), f"{name} wrote past its output"
        return result[:-GUARD].reshape(shape)


def has_gpu() -> bool:
    if not shutil.which("nvidia-smi"):
        return False
    return "GPU 0" in subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True).stdout


@pytest.fixture(scope="module")
def gpu(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Gpu]:
    if not has_gpu():
        pytest.skip("needs an NVIDIA GPU")
    if not shutil.which("nvcc"):
        pytest.skip("needs nvcc on PATH")
    folder = tmp_path_factory.mktemp("cuda")
    (folder / "memory.cu").write_text(MEMORY)
    command = ["nvcc", "-arch=native", "-shared", "-Xcompiler=-fPIC", "-o", "kernels.so", "memory.cu"]
    subprocess.run([*command, str(KERNELS)], cwd=folder, check=True)
    device = Gpu(folder / "kernels.so")
    yield device
    for pointer in device.held:
        device.call("release", pointer)


@pytest.mark.parametrize(("rows", "width", "count"), SHAPES)
def test_gather_equals_indexing(gpu: Gpu, rows: int, width: int, count: int) -> None:
    rng = np.random.default_rng(0)
    x = rng.standard_normal((rows, width), "float32")
    index = rng.integers(rows, size=count, dtype="int64")
    got = gpu.run("gather_rows_cuda", [x, index], (count, width), count, width)
    np.testing.assert_array_equal(got, x[index])


@pytest.mark.parametrize(("rows", "width", "count"), SHAPES)
def test_scatter_adds_up_repeated_rows(gpu: Gpu, rows: int, width: int, count: int) -> None:
    rng = np.random.default_rng(1)
    # Small whole numbers add up exactly in any order, so one lost update shows.
    dout = rng.integers(1, 9, (count, width)).astype("float32")
    index = rng.integers(rows, size=count, dtype="int64")
    want = np.zeros((rows, width), "float32")
    np.add.at(want, index, dout)
    got = gpu.run("scatter_add_rows_cuda", [dout, index], (rows, width), count, width, rows)
    np.testing.assert_array_equal(got, want)


def test_fill_zero(gpu: Gpu) -> None:
    np.testing.assert_array_equal(gpu.run("fill_zero_cuda", [], (7, 33), 7 * 33), np.zeros((7, 33)))


def test_kernels_include_nothing_of_paddle() -> None:
    for source in (KERNELS, KERNELS.with_suffix(".h")):
        includes = [line for line in source.read_text().splitlines() if line.startswith("#include")]
        assert includes
        assert not [line for line in includes if "paddle" in line]
