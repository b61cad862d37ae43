//! Fills, of a box of device memory with a value of one, two or four bytes.

use super::StreamArg;
use super::copy::{Extent, PitchedPointer};
use super::transfer::Place;
use crate::cuda::abi::{Address, Calls, Status, require};
use crate::cuda::operation::Operation;
use crate::cuda::process::tools;

#[derive(Clone, Copy)]
pub(crate) struct Fill {
    pub to: Place,
    /// The width is in elements.
    pub extent: Extent,
    pub value: u32,
    pub element_bytes: u32,
}

impl Fill {
    pub(crate) fn rows(to: Address, pitch: u64, value: u32, element_bytes: u32, [width, height]: [u64; 2]) -> Fill {
        Fill { to: Place::pitched(to, pitch, 0), extent: Extent::rows(width, height), value, element_bytes }
    }

    pub(crate) fn run(&self) -> Status {
        let Fill { to, extent, value, element_bytes } = *self;
        if extent.is_empty() {
            return Ok(());
        }
        let element = u64::from(element_bytes);
        require(matches!(element, 1 | 2 | 4) && to.address % element == 0 && to.row_pitch % element == 0)?;
        let rows = to.on_device(true).open(Extent { width: extent.width.saturating_mul(element), ..extent })?;
        let checker = &tools()?.checker;
        for (address, row) in rows.starts() {
            checker.iter().for_each(|checker| checker.written(address, extent.width * element));
            let elements = 0..extent.width as usize;
            // SAFETY: the row is aligned, and lies in an allocation that is kept alive.
            unsafe {
                match element {
                    1 => row.write_bytes(value as u8, elements.end),
                    2 => elements.for_each(|at| row.cast::<u16>().add(at).write(value as u16)),
                    _ => elements.for_each(|at| row.cast::<u32>().add(at).write(value)),
                }
            }
        }
        Ok(())
    }
}

pub(super) fn register(calls: &mut Calls) {
    register_element::<1>(calls, ["cuMemsetD8_v2 cudaMemset", "cuMemsetD8Async cudaMemsetAsync"]);
    register_element::<2>(calls, ["cuMemsetD16_v2", "cuMemsetD16Async"]);
    register_element::<4>(calls, ["cuMemsetD32_v2", "cuMemsetD32Async"]);
    register_rows::<1>(calls, ["cuMemsetD2D8_v2 cudaMemset2D", "cuMemsetD2D8Async cudaMemset2DAsync"]);
    register_rows::<2>(calls, ["cuMemsetD2D16_v2", "cuMemsetD2D16Async"]);
    register_rows::<4>(calls, ["cuMemsetD2D32_v2", "cuMemsetD2D32Async"]);
    calls.in_context("cudaMemset3D", |to, value, extent| fill_box(to, value, extent, StreamArg::DEFAULT));
    calls.in_context("cudaMemset3DAsync", fill_box);
}

fn register_element<const BYTES: u32>(calls: &mut Calls, [waiting, queued]: [&'static str; 2]) {
    calls.in_context(waiting, |to, value, count| fill_rows::<BYTES>(to, 0, value, count, 1, StreamArg::DEFAULT));
    calls.in_context(queued, |to, value, count, stream| fill_rows::<BYTES>(to, 0, value, count, 1, stream));
}

fn register_rows<const BYTES: u32>(calls: &mut Calls, [waiting, queued]: [&'static str; 2]) {
    calls.in_context(waiting, |to, pitch, value, width, height| {
        fill_rows::<BYTES>(to, pitch, value, width, height, StreamArg::DEFAULT)
    });
    calls.in_context(queued, fill_rows::<BYTES>);
}

fn fill_rows<const BYTES: u32>(
    to: Address,
    pitch: u64,
    value: u32,
    width: u64,
    rows: u64,
    stream: StreamArg,
) -> Status {
    stream.submit(Operation::Fill(Fill::rows(to, pitch, value, BYTES, [width, rows])))
}

fn fill_box(to: PitchedPointer, value: u32, extent: Extent, stream: StreamArg) -> Status {
    stream.submit(Operation::Fill(Fill { to: to.place(), extent, value, element_bytes: 1 }))
}
