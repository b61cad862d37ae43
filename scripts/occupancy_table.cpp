// Prints src/arch/occupancy_table.txt from NVIDIA's occupancy calculator, which needs no GPU:
//     c++ -I "$CUDA_HOME/include" scripts/occupancy_table.cpp -o target/table && target/table > src/arch/occupancy_table.txt
#include <cstdio>
#include <initializer_list>

#include <cuda_occupancy.h>

struct Gpu {
    const char *name;
    int major, minor, sharedPerSmKib, sharedPerBlockKib, reserved;
};

static void printCell(const Gpu &gpu, int threads, int registers, int shared) {
    cudaOccDeviceProp device;
    device.computeMajor = gpu.major;
    device.computeMinor = gpu.minor;
    device.maxThreadsPerBlock = 1024;
    device.maxThreadsPerMultiprocessor = 2048;
    device.regsPerBlock = device.regsPerMultiprocessor = 65536;
    device.warpSize = 32;
    device.sharedMemPerBlock = 48 * 1024;
    device.sharedMemPerMultiprocessor = gpu.sharedPerSmKib * 1024;
    device.sharedMemPerBlockOptin = gpu.sharedPerBlockKib * 1024;
    device.reservedSharedMemPerBlock = gpu.reserved;
    device.numSms = 1;

    cudaOccFuncAttributes kernel;
    kernel.maxThreadsPerBlock = 1024;
    kernel.numRegs = registers;
    kernel.numBlockBarriers = 1;
    kernel.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
    kernel.maxDynamicSharedSizeBytes = device.sharedMemPerBlockOptin;

    cudaOccDeviceState state;
    cudaOccResult result;
    if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &device, &kernel, &state, threads, shared)) {
        std::printf(" error");
        return;
    }
    unsigned limits = result.limitingFactors;
    char limiter = limits & OCC_LIMIT_WARPS ? 'w' : limits & OCC_LIMIT_BLOCKS ? 'b' : limits & OCC_LIMIT_REGISTERS ? 'r' : 's';
    std::printf(" %2d%c", result.activeBlocksPerMultiprocessor, limiter);
}

int main() {
    const Gpu gpus[] = {{"maxwell", 5, 2, 96, 48, 0}, {"v100", 7, 0, 96, 96, 0}, {"a100", 8, 0, 164, 163, 1024}, {"h100", 9, 0, 228, 227, 1024}};
    const int blockSizes[] = {1, 32, 33, 96, 128, 160, 256, 384, 640, 992, 1024};
    std::puts("# Written by scripts/occupancy_table.cpp from NVIDIA's cuda_occupancy.h. A row is a GPU, registers per thread and");
    std::puts("# shared bytes; a cell is blocks per SM and the limiter (warps, blocks, registers, shared) at these block sizes:");
    for (int threads : blockSizes) std::printf(" %d", threads);
    for (const Gpu &gpu : gpus) {
        auto printRow = [&](int registers, int shared) {
            std::printf("\n%-7s %3d %6d", gpu.name, registers, shared);
            for (int threads : blockSizes) printCell(gpu, threads, registers, shared);
        };
        for (int registers : {0, 32, 33, 41, 64, 65, 104, 169, 255}) printRow(registers, 0);
        int most = gpu.sharedPerBlockKib * 1024;
        for (int shared : {3073, 4224, 4225, 6273, 10800, 32768, most, most + 1}) printRow(40, shared);
    }
    std::puts("");
}
