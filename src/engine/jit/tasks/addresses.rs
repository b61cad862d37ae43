//! The ways in which compiled code hands a warp's addresses to a task.

use wide::u32x16;

use super::super::frame::Scratch;
use super::super::plan::{Linear, Widening};
use crate::ops::{Class, WARP_SIZE, WarpWords};
use crate::simt::bits;

/// They take the first rows of the scratch: 64-bit lanes from row 0 on, and 32-bit lanes in row 2.
pub(in super::super) const ADDRESS_ROWS: usize = 3;
/// With fewer active lanes, offsets are worked out one by one.
const DENSE_LANES: u32 = 6;

#[derive(Clone, Copy)]
pub(in super::super) enum Addresses {
    /// A 64-bit address for each lane.
    Wide,
    /// One 64-bit base, and a 32-bit index for each lane.
    Indexed { signed: bool, scale: u32 },
    /// For each run of `row` lanes, a 64-bit first address and a 32-bit index.
    Rows { form: Linear, class: Class, row: usize },
}

impl Addresses {
    pub const NARROW_ROW: usize = 2;

    #[inline(always)]
    pub(super) fn at(self, scratch: &Scratch, lane: usize) -> u64 {
        let (wide, narrow) = (scratch.lanes::<u64>(0), &scratch.0[Addresses::NARROW_ROW]);
        let extend = |signed: bool, index: u32| if signed { index as i32 as u64 } else { index.into() };
        match self {
            Addresses::Wide => wide[lane],
            Addresses::Indexed { signed, scale } => {
                // Flipping the sign bit makes a signed index unsigned, which multiplies faster.
                let (flip, scale) = (u32::from(signed) << 31, u64::from(scale));
                wide[0].wrapping_sub(u64::from(flip) * scale).wrapping_add(u64::from(narrow[lane] ^ flip) * scale)
            }
            Addresses::Rows { form, class, row } => {
                let (position, along) =
                    (lane >> row.trailing_zeros(), form.stride.wrapping_mul((lane & (row - 1)) as i32));
                let distance = form.widening.map_or(along as u64, |Widening { signed, scale }| {
                    let index = narrow[position];
                    let ends = [index.wrapping_add_signed(along), index].map(|index| extend(signed, index));
                    ends[0].wrapping_sub(ends[1]).wrapping_mul(scale as u64)
                });
                wide[position].wrapping_add(distance) & class.mask()
            }
        }
    }

    /// Each lane's distance from `start`, or `u32::MAX` if that is more. Idle lanes copy the first active one.
    #[inline(always)]
    pub(super) fn offsets(self, scratch: &Scratch, start: u64, lanes: u32) -> WarpWords {
        #[inline(always)]
        fn of(addresses: Addresses, scratch: &Scratch, start: u64, lanes: u32) -> WarpWords {
            let offset = |lane: usize| {
                let distance = addresses.at(scratch, lane % WARP_SIZE).wrapping_sub(start);
                distance as u32 | u32::from(distance >> 32 != 0).wrapping_neg()
            };
            let mut offsets = [offset(lanes.trailing_zeros() as usize); WARP_SIZE];
            if lanes.count_ones() < DENSE_LANES {
                bits(lanes).for_each(|lane| offsets[lane % WARP_SIZE] = offset(lane));
                return offsets;
            }
            let first = u32x16::splat(offsets[0]);
            (0..WARP_SIZE).for_each(|lane| offsets[lane] = offset(lane));
            if lanes == u32::MAX {
                return offsets;
            }
            let lane_bits = u32x16::from_array(std::array::from_fn(|lane| 1 << lane));
            let is_idle = |lanes: u32| (u32x16::splat(lanes) & lane_bits).simd_eq(u32x16::ZERO);
            let [low, high]: [u32x16; 2] = bytemuck::cast(offsets);
            bytemuck::cast([is_idle(lanes).select(first, low), is_idle(lanes >> 16).select(first, high)])
        }
        // Each arm is compiled for its own kind.
        match self {
            Addresses::Wide => of(Addresses::Wide, scratch, start, lanes),
            Addresses::Indexed { .. } => of(self, scratch, start, lanes),
            _ => of(self, scratch, start, lanes),
        }
    }
}
