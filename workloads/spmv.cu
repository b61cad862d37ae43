// y = A * x for a sparse matrix in compressed rows, two ways.

// A thread per row: a warp runs as long as its longest row, and its lanes read far apart.
extern "C" __global__ void spmv_thread(int rows, const int *starts, const int *columns, const float *values,
                                       const float *x, float *y) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    float sum = 0.0f;
    for (int k = starts[row]; k < starts[row + 1]; k++) sum += values[k] * x[columns[k]];
    y[row] = sum;
}

// A warp per row: its lanes read side by side, but a short row leaves most of them idle.
extern "C" __global__ void spmv_warp(int rows, const int *starts, const int *columns, const float *values,
                                     const float *x, float *y) {
    int row = blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32, lane = threadIdx.x % 32;
    if (row >= rows) return;
    float sum = 0.0f;
#pragma unroll 1
    for (int k = starts[row] + lane; k < starts[row + 1]; k += 32) sum += values[k] * x[columns[k]];
    for (int offset = 16; offset > 0; offset /= 2) sum += __shfl_down_sync(0xffffffff, sum, offset);
    if (lane == 0) y[row] = sum;
}
