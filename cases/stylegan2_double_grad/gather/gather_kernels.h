// The CUDA side of the gather op. It includes nothing of Paddle's, so nvcc alone can test it.
//
// Arrays are row-major and on the device. Every index must lie in [0, rows). `stream` is a
// cudaStream_t. Each function returns a cudaError_t, which is 0 on success.
#pragma once

#include <cstdint>

extern "C" {

// out[i, :] = x[index[i], :] for i below count.
int gather_rows_cuda(const float* x, const int64_t* index, float* out, int64_t count, int64_t width,
                     void* stream);

// dx = 0, then dx[index[i], :] += dout[i, :] for i below count.
int scatter_add_rows_cuda(const float* dout, const int64_t* index, float* dx, int64_t count,
                          int64_t width, int64_t rows, void* stream);

int fill_zero_cuda(float* x, int64_t size, void* stream);
}
