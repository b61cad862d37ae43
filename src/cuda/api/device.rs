//! The one device: its name, attributes and lack of peers.

use super::attributes::{MAX_LINEAR_TEXELS, attribute};
use super::{Context, properties};
use crate::cuda::abi::{Calls, Code, In, Out, Status, Text, require};
use crate::cuda::process::{gpu, memory};

pub(super) const UUID: [u8; 16] = *b"warpline-device0";
const PCI_BUS_ID: &str = "0000:00:00.0";

/// A device's number.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Ordinal(pub i32);

impl Ordinal {
    pub(super) fn check(self) -> Status {
        if self.0 == 0 { Ok(()) } else { Err(Code::InvalidDevice) }
    }

    /// Gives an answer about this device.
    pub(super) fn answer<T: Copy>(self, out: Out<T>, value: T) -> Status {
        self.check().and_then(|()| out.set(value))
    }
}

/// `CUmemLocation`
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Location {
    kind: u32,
    device: Ordinal,
}

impl Location {
    pub(super) const DEVICE: Location = Location { kind: 1, device: Ordinal(0) };

    pub(super) fn check(self) -> Status {
        match self.kind {
            1 => self.device.check(),
            2..=4 => Err(Code::unsupported("a memory pool or virtual memory on the host")),
            _ => Err(Code::InvalidValue),
        }
    }
}

pub(super) fn name() -> Status<String> {
    Ok(format!("warpline {}", gpu()?.name))
}

/// The model's memory, or the host's if that is less.
pub(super) fn total_memory() -> Status<u64> {
    Ok(memory()?.used_and_capacity().1.min(u64::from(gpu()?.device.memory_mib) << 20))
}

pub(super) fn register(calls: &mut Calls) {
    calls.on_device("cuDeviceGetCount cudaGetDeviceCount", |out: Out<i32>| out.set(1));
    calls.on_device("cuDeviceGet", |out, device: Ordinal| device.answer(out, device.0));
    calls.on_device("cudaGetDevice cudaChooseDevice", |out: Out<i32>| out.set(0));
    calls.on_device("cudaSetDevice", |device: Ordinal| device.check().map(|()| Context::use_primary()));
    calls.on_device("cudaInitDevice", Ordinal::check);
    calls.on_device("cudaSetValidDevices", |devices: In<Ordinal>, count: u32| {
        devices.slice(count as usize)?.iter().copied().try_for_each(Ordinal::check)
    });

    calls.on_device("cuDeviceGetAttribute cudaDeviceGetAttribute", |out, number, device: Ordinal| {
        device.answer(out, attribute(gpu()?, number).ok_or(Code::InvalidValue)?)
    });
    calls.on_device("cudaGetDeviceProperties", |out, device: Ordinal| {
        device.check().and_then(|()| properties::write(out, false))
    });
    calls.on_device("cudaGetDeviceProperties@12 cudaGetDeviceProperties_v2", |out, device: Ordinal| {
        device.check().and_then(|()| properties::write(out, true))
    });
    calls.on_device("cuDeviceComputeCapability", |major: Out<u32>, minor, device: Ordinal| {
        device.answer(minor, gpu()?.compute_capability[1])?;
        major.set(gpu()?.compute_capability[0])
    });
    calls.on_device("cuDeviceGetName", |out, capacity, device| give_text(out, capacity, device, &name()?));
    calls.on_device("cuDeviceGetUuid cuDeviceGetUuid_v2", |out, device: Ordinal| device.answer(out, UUID));
    calls.on_device("cuDeviceTotalMem_v2", |out, device: Ordinal| device.answer(out, total_memory()?));
    calls.on_device("cudaDeviceGetTexture1DLinearMaxWidth", |out, _format: usize, device: Ordinal| {
        device.answer(out, u64::from(MAX_LINEAR_TEXELS))
    });
    calls.on_device("cuDeviceGetTexture1DLinearMaxWidth", |out, _format: u32, _channels: u32, device: Ordinal| {
        device.answer(out, u64::from(MAX_LINEAR_TEXELS))
    });
    calls.on_device("cuDeviceGetProperties", |out, device: Ordinal| {
        // The members of `CUdevprop` are the first attributes, in order.
        let gpu = gpu()?;
        device.answer::<[u32; 14]>(out, std::array::from_fn(|at| attribute(gpu, at as u32 + 1).unwrap_or_default()))
    });
    calls.on_device("cuDeviceGetPCIBusId cudaDeviceGetPCIBusId", |out, capacity, device| {
        give_text(out, capacity, device, PCI_BUS_ID)
    });
    calls.on_device("cuDeviceGetByPCIBusId cudaDeviceGetByPCIBusId", |out: Out<i32>, bus: Text| {
        if bus.bytes()?.iter().all(|byte| b"0:.".contains(byte)) { out.set(0) } else { Err(Code::InvalidDevice) }
    });

    calls.on_device("cuDeviceCanAccessPeer cudaDeviceCanAccessPeer", |out, device: Ordinal, peer: Ordinal| {
        peer.check().and_then(|()| device.answer(out, 0_i32))
    });
    calls.on_device("cuCtxEnablePeerAccess cudaDeviceEnablePeerAccess", || Err(Code::InvalidDevice));
    calls.on_device("cuCtxDisablePeerAccess cudaDeviceDisablePeerAccess", || Err(Code::PeerAccessNotEnabled));
    // As on a GPU with no profiler attached.
    calls.in_context("cuProfilerStart cuProfilerStop cudaProfilerStart cudaProfilerStop", || Ok(()));
}

fn give_text(out: Out<u8>, capacity: i32, device: Ordinal, text: &str) -> Status {
    device.check()?;
    require(capacity > 0)?;
    out.set_text(text, capacity as usize).map(drop)
}
