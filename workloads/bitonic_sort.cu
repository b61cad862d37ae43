// Batcher's bitonic sorting network, for a power of two of keys, at least TILE. A thread orders one pair in each step.
// Steps whose pairs lie within a tile run in shared memory; each longer step is a launch of its own.
#define BLOCK 256
#define TILE (2 * BLOCK)

// Orders pair number `pair` of those that lie `stride` apart. Runs of `run` keys rise and fall in turn, and `keys`
// starts at key number `origin`.
__device__ void order(unsigned *keys, unsigned origin, unsigned pair, unsigned run, unsigned stride) {
    unsigned low = 2 * pair - (pair & (stride - 1)), high = low + stride;
    unsigned a = keys[low], b = keys[high];
    bool rising = ((origin + low) & run) == 0;
    if ((a > b) == rising) {
        keys[low] = b;
        keys[high] = a;
    }
}

// For each run length from `first_run` to `last_run`, the steps with strides of BLOCK and less.
extern "C" __global__ void bitonic_tile(unsigned first_run, unsigned last_run, unsigned *keys) {
    __shared__ unsigned tile[TILE];
    unsigned t = threadIdx.x, origin = blockIdx.x * TILE;
    tile[t] = keys[origin + t];
    tile[t + BLOCK] = keys[origin + t + BLOCK];
    __syncthreads();
    for (unsigned run = first_run; run <= last_run; run *= 2) {
        for (unsigned stride = min(run / 2, BLOCK); stride > 0; stride /= 2) {
            order(tile, origin, t, run, stride);
            __syncthreads();
        }
    }
    keys[origin + t] = tile[t];
    keys[origin + t + BLOCK] = tile[t + BLOCK];
}

extern "C" __global__ void bitonic_step(unsigned run, unsigned stride, unsigned *keys) {
    order(keys, 0, blockIdx.x * BLOCK + threadIdx.x, run, stride);
}
