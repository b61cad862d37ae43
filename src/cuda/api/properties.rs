//! `cudaDeviceProp`, whose members repeat the device's attributes. CUDA 13 dropped some from its middle.

use super::attributes::attribute;
use super::device::{UUID, name, total_memory};
use crate::cuda::abi::{Out, Status};
use crate::cuda::process::gpu;

const NAME_BYTES: usize = 256;
/// Where `totalGlobalMem` starts, after `name`, `uuid`, `luid` and `luidDeviceNodeMask`.
const TOTAL_MEMORY_OFFSET: usize = 288;
const BYTES_12: usize = 1032;
const BYTES_13: usize = 1008;

/// Consecutive members, by the numbers of their attributes.
enum Members {
    Ints(&'static [u32]),
    Sizes(&'static [u32]),
    /// An `int` that only CUDA 12 has.
    Dropped(u32),
}
use Members::{Dropped, Ints, Sizes};

/// From `totalGlobalMem` on, up to the members that are all zero here. Each comment names the first of its line.
const MEMBERS: &[Members] = &[
    Sizes(&[8]),                                                     // sharedMemPerBlock
    Ints(&[12, 10]),                                                 // regsPerBlock
    Sizes(&[11]),                                                    // memPitch
    Ints(&[1, 2, 3, 4, 5, 6, 7]),                                    // maxThreadsPerBlock
    Dropped(13),                                                     // clockRate
    Sizes(&[9]),                                                     // totalConstMem
    Ints(&[75, 76]),                                                 // major
    Sizes(&[14, 51]),                                                // textureAlignment
    Dropped(15),                                                     // deviceOverlap
    Ints(&[16]),                                                     // multiProcessorCount
    Dropped(17),                                                     // kernelExecTimeoutEnabled
    Ints(&[18, 19]),                                                 // integrated
    Dropped(20),                                                     // computeMode
    Ints(&[21, 77]),                                                 // maxTexture1D
    Dropped(69),                                                     // maxTexture1DLinear
    Ints(&[22, 23, 73, 74, 70, 71, 72, 45, 46]),                     // maxTexture2D
    Ints(&[24, 25, 26, 47, 48, 49, 52]),                             // maxTexture3D
    Ints(&[42, 43, 27, 28, 29, 53, 54]),                             // maxTexture1DLayered
    Ints(&[55, 56, 57, 58, 59, 60, 61, 62, 63, 64, 65, 66, 67, 68]), // maxSurface1D
    Sizes(&[30]),                                                    // surfaceAlignment
    Ints(&[31, 32, 33, 34, 50, 35, 40, 41]),                         // concurrentKernels
    Dropped(36),                                                     // memoryClockRate
    Ints(&[37, 38, 108, 39, 78, 79, 80]),                            // memoryBusWidth
    Sizes(&[81]),                                                    // sharedMemPerMultiprocessor
    Ints(&[82, 83, 84, 85, 86]),                                     // regsPerMultiprocessor
    Dropped(87),                                                     // singleToDoublePrecisionPerfRatio
    Ints(&[88, 89, 90, 91, 95]),                                     // pageableMemoryAccess
    Dropped(96),                                                     // cooperativeMultiDeviceLaunch
    Sizes(&[97]),                                                    // sharedMemPerBlockOptin
    Ints(&[100, 101, 106, 109]),                                     // pageableMemoryAccessUsesHostPageTables
    Sizes(&[111]),                                                   // reservedSharedMemPerBlock
    Ints(&[99, 112, 113, 114, 115]),                                 // hostRegisterSupported
    Ints(&[116, 117, 118, 119, 121, 125]),                           // gpuDirectRDMASupported
];

pub(super) fn write(out: Out<u8>, cuda_12: bool) -> Status {
    let gpu = gpu()?;
    let value = |&number: &u32| attribute(gpu, number).unwrap_or_default();
    let mut bytes = name()?.into_bytes();
    bytes.truncate(NAME_BYTES - 1);
    bytes.resize(NAME_BYTES, 0);
    bytes.extend(UUID);
    bytes.resize(TOTAL_MEMORY_OFFSET, 0);
    bytes.extend(total_memory()?.to_le_bytes());
    for members in MEMBERS {
        match members {
            Ints(numbers) => bytes.extend(numbers.iter().map(value).flat_map(u32::to_le_bytes)),
            Dropped(number) if cuda_12 => bytes.extend(value(number).to_le_bytes()),
            Dropped(_) => {}
            Sizes(numbers) => {
                bytes.resize(bytes.len().next_multiple_of(size_of::<u64>()), 0);
                bytes.extend(numbers.iter().map(value).map(u64::from).flat_map(u64::to_le_bytes));
            }
        }
    }
    bytes.resize(if cuda_12 { BYTES_12 } else { BYTES_13 }, 0);
    out.set_all(bytes)
}
