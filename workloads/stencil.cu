// One step of heat diffusion on an n x n plate: a five-point stencil straight from global memory. The rim is left alone.
extern "C" __global__ void stencil(int n, float alpha, const float *before, float *after) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < 1 || y < 1 || x >= n - 1 || y >= n - 1) return;
    int i = y * n + x;
    float around = before[i - 1] + before[i + 1] + before[i - n] + before[i + n];
    after[i] = before[i] + alpha * (around - 4.0f * before[i]);
}
