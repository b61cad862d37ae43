//! Initialisation, versions, and the look-up of driver calls by name.

use crate::cuda::abi::{Calls, Code, Export, In, Out, Status, Text, null_stream_is_per_thread, require};
use crate::cuda::process::{Process, say_once};

const VERSION: u32 = 13_000;
const VERSION_12: u32 = 12_090;

// `CUdriverProcAddress_flags`
const DEFAULT_STREAM: u64 = 0;
const PER_THREAD_STREAM: u64 = 2;

/// How the identifier starts of the private table without which NVIDIA's runtime cannot work.
const RUNTIME_TABLE: [u8; 4] = [0x6b, 0xd5, 0xfb, 0x6c];

pub(super) fn register(calls: &mut Calls) {
    calls.any_time("cuInit", |flags: u32| require(flags == 0).and_then(|()| Process::start()).map(drop));
    calls.any_time("cuDriverGetVersion cudaDriverGetVersion cudaRuntimeGetVersion", |out: Out<u32>| out.set(VERSION));
    calls.any_time("cudaRuntimeGetVersion@12", |out: Out<u32>| out.set(VERSION_12));
    calls.any_time("cuGetProcAddress_v2 cudaGetDriverEntryPointByVersion", find);
    calls.any_time("cuGetProcAddress", |name, out: Out<usize>, version, flags| {
        find(name, out, version, flags, Out::NULL)?;
        if out.get()? == 0 { Err(Code::SymbolNotFound) } else { Ok(()) }
    });
    calls.any_time("cudaGetDriverEntryPoint", |name, out, flags, result| find(name, out, VERSION, flags, result));
    calls.area = "Refused, with a message";
    calls.any_time("cuGetExportTable cudaGetExportTable", |out: Out<usize>, identifier: In<[u8; 4]>| {
        out.set(0)?;
        // NVRTC asks for another table, and works without it.
        if identifier.get()? == RUNTIME_TABLE {
            say_once(
                "this code has its own copy of the CUDA runtime, with its symbols stripped, so its calls cannot be \
                 redirected: link it with `-cudart shared`, or do not strip it. NVIDIA's own libraries, such as \
                 cuBLAS, cuDNN and cuFFT, are not emulated",
            );
        }
        Err(Code::NotSupported)
    });
}

/// Gives the edition of a call that was the newest in CUDA `version`. `result` is a `CUdriverProcAddressQueryResult`.
fn find(name: Text, out: Out<usize>, version: u32, flags: u64, result: Out<u32>) -> Status {
    let name = name.string()?;
    let per_thread = flags == PER_THREAD_STREAM || flags == DEFAULT_STREAM && null_stream_is_per_thread();
    let editions: Vec<_> = Export::editions(&name).collect();
    let known = editions.iter().filter(|&&(since, _)| since <= version);
    let found = known.max_by_key(|(since, export)| (since, export.is_per_thread() == per_thread));
    result.offer(match found {
        Some(_) => 0,
        None if editions.is_empty() => 1,
        None => 2,
    });
    out.set(found.map_or(0, |(_, export)| export.address))
}
