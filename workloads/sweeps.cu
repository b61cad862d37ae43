// The kernels of compare's sweeps. The grid covers the buffers exactly.

// Every path is a loop of its own with the same length, so only the number of paths in a warp changes the work.
template <unsigned PATH> __device__ unsigned walk(unsigned x, int rounds) {
#pragma unroll 4
    for (int round = 0; round < rounds; round++) x = (x ^ (x >> 7)) + (PATH + 1) * 0x9e3779b9u;
    return x;
}

#define ONE(path) case path: x = walk<path>(x, rounds); break;
#define FOUR(path) ONE(path) ONE(path + 1) ONE(path + 2) ONE(path + 3)

extern "C" __global__ void flow_paths(int rounds, const unsigned *paths, unsigned *values) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    unsigned x = values[i];
    switch (paths[i]) { FOUR(0) FOUR(4) FOUR(8) FOUR(12) FOUR(16) FOUR(20) FOUR(24) FOUR(28) }
    values[i] = x;
}

extern "C" __global__ void gather(const unsigned *indices, const unsigned *table, unsigned *values) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    values[i] = table[indices[i]];
}
