// c = a * b for row-major n x n matrices, through tiles in shared memory. Tiles past the edge are filled with zeros.
#define TILE 16

extern "C" __global__ void sgemm(int n, const float *a, const float *b, float *c) {
    __shared__ float a_tile[TILE][TILE], b_tile[TILE][TILE];
    int tx = threadIdx.x, ty = threadIdx.y;
    int row = blockIdx.y * TILE + ty, column = blockIdx.x * TILE + tx;
    float sum = 0.0f;
    for (int base = 0; base < n; base += TILE) {
        a_tile[ty][tx] = row < n && base + tx < n ? a[row * n + base + tx] : 0.0f;
        b_tile[ty][tx] = base + ty < n && column < n ? b[(base + ty) * n + column] : 0.0f;
        __syncthreads();
#pragma unroll
        for (int k = 0; k < TILE; k++) sum += a_tile[ty][k] * b_tile[k][tx];
        __syncthreads();
    }
    if (row < n && column < n) c[row * n + column] = sum;
}
