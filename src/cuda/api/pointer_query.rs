//! Questions about a pointer, and hints about where managed memory should live.

use super::StreamArg;
use super::allocation::{Block, Kind};
use crate::cuda::abi::{Address, Calls, Code, In, Out, Status, require};
use crate::runtime::Usage;

/// `cudaPointerAttributes`, without the reserved members that CUDA 13 adds.
#[derive(Clone, Copy)]
#[repr(C)]
struct Attributes {
    memory_type: u32,
    device: i32,
    device_pointer: Address,
    host_pointer: Address,
}

const NO_DEVICE: i32 = -2;
const SYNC_MEMOPS: u32 = 6;

pub(super) fn register(calls: &mut Calls) {
    calls.on_device("cudaPointerGetAttributes", |out: Out<Attributes>, address| {
        let unregistered = Attributes { memory_type: 0, device: NO_DEVICE, device_pointer: 0, host_pointer: address };
        out.set(Block::around(address).map_or(unregistered, |block| attributes(&block, address)))
    });
    calls.on_device("cuPointerGetAttribute", |out, number, address| {
        driver_attribute(out, number, Some(&Block::around(address)?), address)
    });
    calls.on_device("cuPointerGetAttributes", |count: u32, numbers: In<u32>, outs: In<Out<u8>>, address| {
        let block = Block::around(address).ok();
        (0..count as usize).try_for_each(|at| driver_attribute(outs.at(at)?, numbers.at(at)?, block.as_ref(), address))
    });
    // Every copy is synchronous already.
    calls.on_device("cuPointerSetAttribute", |_value: usize, number: u32, address| {
        Block::around(address).and_then(|_| require(number == SYNC_MEMOPS))
    });
    calls.in_context("cuMemGetAddressRange_v2", |start: Out<Address>, bytes: Out<u64>, address| {
        let block = Block::around(address).map_err(|_| Code::SymbolNotFound)?;
        start.offer(block.allocation.address);
        bytes.offer(block.len());
        Ok(())
    });
    calls.in_context("cuMemHostGetDevicePointer_v2 cudaHostGetDevicePointer", |out: Out<Address>, address| {
        require(Block::around(address)?.allocation.is_at_host_address()).and_then(|()| out.set(address))
    });
    calls.in_context("cuMemHostGetFlags cudaHostGetFlags", |out: Out<u32>, address| {
        let block = Block::around(address)?;
        require(matches!(block.kind, Kind::Pinned | Kind::Registered)).and_then(|()| out.set(block.flags))
    });

    // The host and the device share the one copy, so there is nothing to move.
    calls.in_context(
        "cuMemAdvise cuMemAdvise_v2 cudaMemAdvise cudaMemAdvise@12 cudaMemAdvise_v2 cuMemPrefetchAsync \
         cuMemPrefetchAsync_v2 cudaMemPrefetchAsync cudaMemPrefetchAsync@12 cudaMemPrefetchAsync_v2",
        require_managed,
    );
    calls.in_context("cuStreamAttachMemAsync cudaStreamAttachMemAsync", |stream: StreamArg, address, bytes| {
        stream.resolve().and_then(|_| require_managed(address, bytes))
    });
}

fn require_managed(address: Address, bytes: u64) -> Status {
    let block = Block::around(address)?;
    require(block.kind == Kind::Managed && block.allocation.region().slice(address, bytes).is_some())
}

fn attributes(block: &Block, address: Address) -> Attributes {
    let (memory_type, host_pointer) = match block.kind {
        Kind::Pinned | Kind::Registered => (1, address),
        Kind::Device | Kind::Opened => (2, 0),
        Kind::Managed => (3, address),
    };
    Attributes { memory_type, device: 0, device_pointer: address, host_pointer }
}

/// One `CUpointer_attribute`. Memory that CUDA does not know has zeros, and no device.
fn driver_attribute(out: Out<u8>, number: u32, block: Option<&Block>, address: Address) -> Status {
    let wide = |value: &dyn Fn(&Block) -> u64| out.cast().set(block.map_or(0, value));
    let narrow = |value: &dyn Fn(&Block) -> u32| out.cast().set(block.map_or(0, value));
    match number {
        1 => wide(&|block| block.owner.0),
        // The driver counts managed memory as the device's.
        2 => narrow(&|block| attributes(block, address).memory_type.min(2)),
        3 => wide(&|_| address),
        4 => wide(&|block| attributes(block, address).host_pointer),
        SYNC_MEMOPS | 13 => out.set(block.is_some().into()), // 13 is MAPPED
        7 | 20 => wide(&|block| block.id),
        // Documented as a boolean, and written as an `unsigned int`.
        8 => narrow(&|block| (block.kind == Kind::Managed).into()),
        9 => out.cast().set(if block.is_some() { 0 } else { NO_DEVICE }),
        // IS_LEGACY_CUDA_IPC_CAPABLE
        10 => out.set(Block::kept_around(address).is_ok_and(|it| it.kind == Kind::Device && it.pool.is_none()).into()),
        15 | 21 => out.set(0), // capable of RDMA, decompression
        11 | 19 => wide(&|block| block.allocation.address),
        12 | 18 => wide(&Block::len),
        // ALLOWED_HANDLE_TYPES
        14 => wide(&|block| block.pool.as_ref().is_some_and(|pool| pool.is_shared()).into()),
        // ACCESS_FLAGS
        16 => narrow(&|block| if block.allocation.usage == Usage::Global { 3 } else { 1 }),
        17 => wide(&|block| block.pool.as_ref().map_or(0, |pool| pool.handle.0)),
        _ => Err(Code::InvalidValue),
    }
}
