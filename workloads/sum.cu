// One sum of n integers, three ways. Each thread brings one value, and the total starts at zero.
#define BLOCK 256

__device__ int own_value(int n, const int *values) {
    int i = blockIdx.x * BLOCK + threadIdx.x;
    return i < n ? values[i] : 0;
}

// An atomic from every thread: all of them queue at one address.
extern "C" __global__ void sum_atomic(int n, const int *values, int *total) {
    atomicAdd(total, own_value(n, values));
}

// A tree in shared memory: half of the threads drop out at each barrier, and one atomic per block is left.
extern "C" __global__ void sum_tree(int n, const int *values, int *total) {
    __shared__ int partial[BLOCK];
    int t = threadIdx.x;
    partial[t] = own_value(n, values);
    for (int stride = BLOCK / 2; stride > 0; stride /= 2) {
        __syncthreads();
        if (t < stride) partial[t] += partial[t + stride];
    }
    if (t == 0) atomicAdd(total, partial[0]);
}

// A tree in registers: no shared memory, no barrier, and one atomic per warp.
extern "C" __global__ void sum_shuffle(int n, const int *values, int *total) {
    int sum = own_value(n, values);
    for (int offset = 16; offset > 0; offset /= 2) sum += __shfl_down_sync(0xffffffff, sum, offset);
    if (threadIdx.x % 32 == 0) atomicAdd(total, sum);
}
