// All-pairs gravity, through tiles in shared memory. A body is (x, y, z, mass); the last tile is filled with massless ones.
#define BLOCK 256

__device__ float4 body(int n, const float4 *bodies, int i) {
    return i < n ? bodies[i] : make_float4(0.0f, 0.0f, 0.0f, 0.0f);
}

extern "C" __global__ void nbody(int n, float softening, const float4 *bodies, float4 *accelerations) {
    __shared__ float4 tile[BLOCK];
    int i = blockIdx.x * BLOCK + threadIdx.x;
    float4 self = body(n, bodies, i);
    float ax = 0.0f, ay = 0.0f, az = 0.0f;
    for (int base = 0; base < n; base += BLOCK) {
        tile[threadIdx.x] = body(n, bodies, base + threadIdx.x);
        __syncthreads();
        for (int j = 0; j < BLOCK; j++) {
            float4 other = tile[j];
            float dx = other.x - self.x, dy = other.y - self.y, dz = other.z - self.z;
            float inverse = rsqrtf(softening + dx * dx + dy * dy + dz * dz);
            float pull = other.w * inverse * inverse * inverse;
            ax += dx * pull;
            ay += dy * pull;
            az += dz * pull;
        }
        __syncthreads();
    }
    if (i < n) accelerations[i] = make_float4(ax, ay, az, 0.0f);
}
