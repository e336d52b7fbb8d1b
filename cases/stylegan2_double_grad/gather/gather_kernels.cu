#include "gather_kernels.h"

#include <cuda_runtime.h>

namespace {

constexpr int kThreads = 256;
constexpr int64_t kMaxBlocks = 4096;  // beyond this, each thread takes several elements

unsigned Blocks(int64_t size) {
  const int64_t blocks = (size + kThreads - 1) / kThreads;
  return static_cast<unsigned>(blocks < kMaxBlocks ? blocks : kMaxBlocks);
}

__global__ void GatherRows(const float* x, const int64_t* index, float* out, int64_t size,
                           int64_t width) {
  const int64_t stride = int64_t{gridDim.x} * blockDim.x;
  for (int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < size; i += stride) {
    out[i] = x[index[i / width] * width + i % width];
  }
}

__global__ void ScatterAddRows(const float* dout, const int64_t* index, float* dx, int64_t size,
                               int64_t width) {
  const int64_t stride = int64_t{gridDim.x} * blockDim.x;
  for (int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < size; i += stride) {
    atomicAdd(&dx[index[i / width] * width + i % width], dout[i]);  // an index may repeat
  }
}

}  // namespace

int gather_rows_cuda(const float* x, const int64_t* index, float* out, int64_t count, int64_t width,
                     void* stream) {
  const int64_t size = count * width;
  if (size == 0) return cudaSuccess;
  GatherRows<<<Blocks(size), kThreads, 0, static_cast<cudaStream_t>(stream)>>>(x, index, out, size,
                                                                               width);
  return cudaGetLastError();
}

int scatter_add_rows_cuda(const float* dout, const int64_t* index, float* dx, int64_t count,
                          int64_t width, int64_t rows, void* stream) {
  const int64_t size = count * width;
  const int status = fill_zero_cuda(dx, rows * width, stream);
  if (status != cudaSuccess || size == 0) return status;
  ScatterAddRows<<<Blocks(size), kThreads, 0, static_cast<cudaStream_t>(stream)>>>(dout, index, dx,
                                                                                   size, width);
  return cudaGetLastError();
}

int fill_zero_cuda(float* x, int64_t size, void* stream) {
  if (size == 0) return cudaSuccess;
  return cudaMemsetAsync(x, 0, size * sizeof(float), static_cast<cudaStream_t>(stream));
}
