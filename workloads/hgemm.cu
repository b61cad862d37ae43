// c = a * b on the tensor cores, for row-major n x n matrices: half-precision inputs, single-precision sums.
// A warp computes one TILE x TILE square of c as 2 x 2 fragments, so n must be a multiple of TILE.
#include <mma.h>

using namespace nvcuda::wmma;

#define SIDE 16
#define TILE (2 * SIDE)

extern "C" __global__ void hgemm(int n, const half *a, const half *b, float *c) {
    int row = (blockIdx.y * blockDim.y + threadIdx.y) * TILE, column = blockIdx.x * TILE;
    if (row >= n) return;
    fragment<accumulator, SIDE, SIDE, SIDE, float> sums[2][2];
    for (int i = 0; i < 2; i++)
        for (int j = 0; j < 2; j++) fill_fragment(sums[i][j], 0.0f);
#pragma unroll 1
    for (int k = 0; k < n; k += SIDE) {
        fragment<matrix_a, SIDE, SIDE, SIDE, half, row_major> left[2];
        fragment<matrix_b, SIDE, SIDE, SIDE, half, row_major> right[2];
        for (int i = 0; i < 2; i++) {
            load_matrix_sync(left[i], a + (row + i * SIDE) * n + k, n);
            load_matrix_sync(right[i], b + k * n + column + i * SIDE, n);
        }
        for (int i = 0; i < 2; i++)
            for (int j = 0; j < 2; j++) mma_sync(sums[i][j], left[i], right[j], sums[i][j]);
    }
    for (int i = 0; i < 2; i++)
        for (int j = 0; j < 2; j++)
            store_matrix_sync(c + (row + i * SIDE) * n + column + j * SIDE, sums[i][j], n, mem_row_major);
}
