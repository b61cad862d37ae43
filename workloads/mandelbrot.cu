// Escape times of the Mandelbrot set: a loop whose trip count differs between neighbouring threads.
// Orbits are chaotic, so nothing is fused: any host can then reproduce every count.
// nvcc: -fmad=false
extern "C" __global__ void mandelbrot(int width, int height, float left, float top, float step, int limit, int *counts) {
    int column = blockIdx.x * blockDim.x + threadIdx.x;
    int row = blockIdx.y * blockDim.y + threadIdx.y;
    if (column >= width || row >= height) return;
    float cx = left + column * step, cy = top + row * step;
    float x = 0.0f, y = 0.0f;
    int count = 0;
    while (count < limit && x * x + y * y < 4.0f) {
        float real = x * x - y * y + cx;
        y = 2.0f * x * y + cy;
        x = real;
        count++;
    }
    counts[row * width + column] = count;
}
