//! What programs are told about the device, by `CUdevice_attribute` number. The runtime's numbers are the same.

use crate::GpuModel;

pub(super) const WARP_SIZE: u32 = 32;
pub(super) const TEXTURE_ALIGNMENT: u32 = 512;
pub(super) const TEXTURE_PITCH_ALIGNMENT: u32 = 32;
pub(super) const MAX_LINEAR_TEXELS: u32 = 1 << 28;
/// The number after the last attribute.
const END: u32 = 148;

pub(super) fn attribute(gpu: &GpuModel, number: u32) -> Option<u32> {
    let figures = &gpu.device;
    Some(match number {
        1 => gpu.max_threads_per_block,
        2..=4 => gpu.max_block[number as usize - 2],
        5..=7 => gpu.max_grid[number as usize - 5],
        8 => gpu.default_shared_per_block,
        9 => 64 << 10, // TOTAL_CONSTANT_MEMORY
        10 => WARP_SIZE,
        11 => i32::MAX as u32, // MAX_PITCH
        12 | 82 => gpu.registers_per_sm,
        13 => figures.clock_mhz.saturating_mul(1000),
        14 | 30 => TEXTURE_ALIGNMENT,
        16 => gpu.sms,
        36 => figures.memory_clock_mhz.saturating_mul(1000),
        37 => figures.memory_bus_bits,
        38 => figures.l2_kib.saturating_mul(1024),
        39 => gpu.warps_per_sm * WARP_SIZE,
        51 => TEXTURE_PITCH_ALIGNMENT,
        75 | 76 => gpu.compute_capability[number as usize - 75],
        81 => gpu.shared_per_sm,
        87 => gpu.lanes.fp32 / gpu.lanes.fp64,
        97 => gpu.shared_per_block,
        106 => gpu.blocks_per_sm,
        111 => gpu.shared_reserved,

        // The greatest sizes of textures, as the programming guide lists them.
        21 | 22 | 70 => 131_072,                        // 1D and 2D width
        23 => 65_536,                                   // 2D height
        71 => 65_000,                                   // pitched height
        72 => 2_097_120,                                // pitch
        69 => MAX_LINEAR_TEXELS,                        // 1D over linear memory
        24..=26 => 16_384,                              // 3D
        27 | 28 | 42 | 52 | 53 | 73 | 74 | 77 => 32_768, // layered, cubemap and mipmapped
        29 | 43 => 2048,                                // layers
        54 => 2046,                                     // layers of cubemaps

        15 | 40 // GPU_OVERLAP, ASYNC_ENGINE_COUNT
        | 19 | 91 | 99 // CAN_MAP_HOST_MEMORY, CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, HOST_REGISTER_SUPPORTED
        | 41 | 83 | 89 // UNIFIED_ADDRESSING, MANAGED_MEMORY, CONCURRENT_MANAGED_ACCESS
        | 78 | 79 | 80 // STREAM_PRIORITIES_SUPPORTED, GLOBAL_L1_CACHE_SUPPORTED, LOCAL_L1_CACHE_SUPPORTED
        | 90 | 95 // COMPUTE_PREEMPTION_SUPPORTED, COOPERATIVE_LAUNCH
        | 102 | 103 // VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED
        | 119 | 125 // MEMPOOL_SUPPORTED_HANDLE_TYPES, IPC_EVENT_SUPPORTED
        | 115 | 126 => 1, // MEMORY_POOLS_SUPPORTED, MEM_SYNC_DOMAIN_COUNT
        134 => -1_i32 as u32, // HOST_NUMA_ID
        // What is not emulated is reported as absent: surfaces, concurrent kernels, clusters and so on.
        _ if (1..END).contains(&number) => 0,
        _ => return None,
    })
}
