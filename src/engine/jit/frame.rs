//! The memory in which compiled code keeps a block's state, and the rows through which it hands lanes to Rust.

use std::collections::HashMap;

use bytemuck::{Pod, Zeroable};

use crate::ir::{Operand, Reg};
use crate::ops::{Class, WARP_SIZE, WarpWords};

/// The most warps in a block.
pub(super) const WARPS: usize = 32;

/// The offset of what is left of the time slice, as an `i32`.
pub(super) const BUDGET: u64 = 0;
/// The offset of the block's number of threads, as a `u32`.
pub(super) const THREADS: u64 = 4;
/// The offsets of the host address and the length of shared memory.
pub(super) const SHARED: u64 = 8;
pub(super) const SHARED_BYTES: u64 = 16;
/// The offset of the ayes and noes of the barrier that is filling, as two `u32`.
pub(super) const VOTES: u64 = 24;
/// The same for the barrier that the warps come from.
pub(super) const LAST_VOTES: u64 = 32;
/// The offset of the host address of the first thread's local memory.
pub(super) const LOCAL: u64 = 40;
const HEADER_BYTES: u64 = 64;
/// The lanes of each warp that wait for one region.
pub(super) const MASKS_BYTES: u64 = size_of::<[u32; WARPS]>() as u64;

/// What one access may reach without asking: `room` offsets from `start` on, each with all the bytes of its span.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Window {
    pub start: u64,
    pub room: u64,
    pub host: u64,
}

/// Hands out the offsets in a frame. It starts as zeros.
pub(super) struct Layout {
    pub bytes: u64,
    /// Two sets of masks for all regions: one for the warps that run now, and one for those that have reached a barrier.
    pub banks: [u64; 2],
    /// Each a `u64`, or for `%tid` a `u32` for each thread.
    pub inputs: HashMap<Operand, u64>,
    /// Where a register waits at a barrier, warp after warp.
    pub homes: HashMap<Reg, u64>,
}

impl Layout {
    pub(super) fn new(regions: usize) -> Layout {
        let bank = regions as u64 * MASKS_BYTES;
        let banks = [HEADER_BYTES, HEADER_BYTES + bank];
        Layout { bytes: HEADER_BYTES + 2 * bank, banks, inputs: HashMap::new(), homes: HashMap::new() }
    }

    pub(super) fn reserve(&mut self, bytes: u64) -> u64 {
        let offset = self.bytes.next_multiple_of(if bytes < 64 { 8 } else { 64 });
        self.bytes = offset + bytes;
        offset
    }
}

/// More than the operands and results of any instruction.
pub(super) const SCRATCH_ROWS: usize = 64;

/// A value takes one row, or two if it is a `B64`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(super) struct Scratch(pub [WarpWords; SCRATCH_ROWS]);

pub(super) fn rows_of(class: Class) -> usize {
    if class == Class::B64 { 2 } else { 1 }
}

impl Scratch {
    /// The lanes of the value that starts in this row.
    #[inline(always)]
    pub(super) fn lanes<T: Pod>(&self, row: usize) -> &[T; WARP_SIZE] {
        &bytemuck::cast_slice(&self.0[row..][..size_of::<T>() / 4])[0]
    }

    #[inline(always)]
    pub(super) fn lanes_mut<T: Pod>(&mut self, row: usize) -> &mut [T; WARP_SIZE] {
        &mut bytemuck::cast_slice_mut(&mut self.0[row..][..size_of::<T>() / 4])[0]
    }

    #[inline(always)]
    pub(super) fn get(&self, (row, class): (usize, Class), lane: usize) -> u64 {
        if class == Class::B64 { self.lanes::<u64>(row)[lane] } else { self.0[row][lane].into() }
    }

    #[inline(always)]
    pub(super) fn set(&mut self, (row, class): (usize, Class), lane: usize, value: u64) {
        if class == Class::B64 { self.lanes_mut::<u64>(row)[lane] = value } else { self.0[row][lane] = value as u32 }
    }
}
