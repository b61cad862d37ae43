//! Turns a step's addresses into checked offsets within one view of memory.

use wide::u32x16;

use super::super::SimdGang;
use super::super::affine::Affine;
use super::super::decode::Layout;
use super::super::geometry::Geometry;
use super::super::registers::{Slot, Source};
use super::super::step::Step;
use super::super::vectors::{Warp, Warp32, Warp64, assemble, lanes_where};
use crate::ir::{Access, Space};
use crate::memory::{Region, View};
use crate::ops::{Class, Type, WARP_SIZE};
use crate::simt::{Addresses, BlockContext, GANG_WARPS, bits};

/// With fewer active lanes than this, a warp's addresses are worked out one by one.
const DENSE_LANES: u32 = 12;

#[derive(Clone, Copy, Debug)]
pub(in super::super) struct AddressSlots {
    base: Slot,
    index: Slot,
    offset: i64,
    /// Zero without an index.
    scale: u32,
    signed: bool,
    space: Space,
    pub(super) elements: u8,
    /// Of all elements.
    pub(super) bytes: u8,
    /// The position of this access's entry in the gang's `regions`.
    number: u32,
}

impl AddressSlots {
    pub(in super::super) fn new(access: &Access, layout: &Layout, number: u32) -> AddressSlots {
        let address = &access.address;
        AddressSlots {
            base: layout.slot(address.base),
            index: layout.slot(address.index.map_or(Layout::ZERO, |index| index.value)),
            offset: address.offset,
            scale: address.index.map_or(0, |index| index.scale),
            signed: address.index.is_some_and(|index| index.signed),
            space: access.space,
            elements: access.elements,
            bytes: access.bytes() as u8,
            number,
        }
    }

    #[inline(always)]
    pub(in super::super) fn reads(&self, slot: Slot) -> bool {
        slot == self.base || slot == self.index
    }
}

impl Default for AddressSlots {
    fn default() -> AddressSlots {
        let (base, index) = Default::default();
        AddressSlots {
            base,
            index,
            offset: 0,
            scale: 0,
            signed: false,
            space: Space::Global,
            elements: 0,
            bytes: 0,
            number: 0,
        }
    }
}

/// The memory around an address.
#[derive(Clone, Copy)]
pub(super) struct Target<'c> {
    /// The addresses that are allowed.
    start: u64,
    len: u64,
    /// For local memory, the gang's threads follow each other in the view at this distance.
    thread_stride: u32,
    pub view: View<'c>,
    /// No other host thread can reach it.
    pub is_private: bool,
}

/// All the bytes that an affine access reaches, in any lane of the gang.
pub(super) struct Span<'c> {
    pub view: View<'c>,
    /// The offset of each lane in the view, which is under 2 GiB.
    pub offsets: Affine,
    pub is_private: bool,
}

impl Span<'_> {
    /// The offset of the first lane of each row.
    #[inline(always)]
    pub(super) fn row_offsets<const ROWS: usize>(&self, geometry: &Geometry) -> [u32; ROWS] {
        let Affine { base, strides } = self.offsets;
        let mut offsets = [base as u32; ROWS];
        for (stride, starts) in strides.into_iter().zip(&geometry.row_starts) {
            for (offset, start) in offsets.iter_mut().zip(starts) {
                *offset = offset.wrapping_add(start.wrapping_mul(stride as u32));
            }
        }
        offsets
    }
}

/// An access's operands, for working out addresses lane by lane or warp by warp.
pub(super) struct AddressSources<'r> {
    base: Base<'r>,
    index: Source<'r, Warp32>,
    slots: AddressSlots,
}

enum Base<'r> {
    Narrow(Source<'r, Warp32>),
    Wide(Source<'r, Warp64>),
}

impl AddressSources<'_> {
    #[inline(always)]
    fn displacement(&self, index: u32) -> u64 {
        let extended = if self.slots.signed { index as i32 as u64 } else { index.into() };
        extended.wrapping_mul(self.slots.scale.into()).wrapping_add_signed(self.slots.offset)
    }

    #[inline(always)]
    pub(super) fn of_lane(&self, warp: usize, lane: usize) -> u64 {
        let displacement = self.displacement(self.index.words(warp)[lane % WARP_SIZE].get());
        match self.base {
            Base::Narrow(base) => base.words(warp)[lane % WARP_SIZE].get().wrapping_add(displacement as u32).into(),
            Base::Wide(base) => base.words(warp)[lane % WARP_SIZE].get().wrapping_add(displacement),
        }
    }

    #[inline(always)]
    fn narrow(&self, base: Source<Warp32>, warp: usize) -> Warp32 {
        let (scale, offset) = (u32x16::splat(self.slots.scale), u32x16::splat(self.slots.offset as u32));
        assemble(|part| base.warp(warp).0[part] + self.index.warp(warp).0[part] * scale + offset)
    }

    #[inline(always)]
    fn of_warp(&self, warp: usize) -> [u64; WARP_SIZE] {
        let AddressSlots { offset, scale, signed, .. } = self.slots;
        match self.base {
            Base::Narrow(base) => self.narrow(base, warp).words().map(u64::from),
            Base::Wide(base) if scale == 0 => base.warp(warp).words().map(|base| base.wrapping_add_signed(offset)),
            Base::Wide(base) => {
                // Flipping the sign bit makes a signed index unsigned, and 2^31 too large.
                let flip = u32::from(signed) << 31;
                let offset = (offset as u64).wrapping_sub(u64::from(flip) * u64::from(scale));
                let (base, index) = (base.words(warp), self.index.words(warp));
                let scaled = |lane: usize| u64::from(index[lane].get() ^ flip) * u64::from(scale);
                Warp64::from_fn(|lane| base[lane].get().wrapping_add(scaled(lane)).wrapping_add(offset)).words()
            }
        }
    }

    /// The offsets in the target's view, if there are many `lanes` and all are in bounds. Other lanes get zero.
    #[inline(always)]
    pub(super) fn dense_offsets(&self, target: &Target, warp: usize, lanes: u32) -> Option<Warp32> {
        if lanes.count_ones() < DENSE_LANES {
            return None;
        }
        let relative = match self.base {
            Base::Narrow(base) if target.start == 0 => self.narrow(base, warp),
            _ => {
                let addresses = self.of_warp(warp);
                Warp32::from_fn(|lane| {
                    let offset = addresses[lane].wrapping_sub(target.start);
                    if offset >> 32 == 0 { offset } else { u64::MAX }
                })
            }
        };
        let relative = if lanes == u32::MAX { relative } else { relative.where_set(lanes, Warp32::splat(0)) };
        let bytes = u32::from(self.slots.bytes);
        let last = u32x16::splat(target.len.checked_sub(bytes.into())?.min(u64::from(u32::MAX) - 1) as u32);
        let ([low, high], misaligning) = (relative.0, u32x16::splat(bytes - 1));
        if !((low.max(high).max(last) ^ last) | ((low | high) & misaligning)).simd_eq(u32x16::ZERO).all()
            || target.start % 32 != 0
        {
            return None;
        }
        if target.thread_stride == 0 {
            return Some(relative);
        }
        let relative = relative.words();
        Some(Warp32::from_fn(|lane| {
            u64::from(relative[lane] + (warp * WARP_SIZE + lane) as u32 * target.thread_stride)
        }))
    }

    /// One lane's offset in the target's view, if it is aligned and in bounds.
    #[inline(always)]
    pub(super) fn lane_offset(&self, target: &Target, warp: usize, lane: usize) -> Option<u64> {
        let (address, bytes) = (self.of_lane(warp, lane), u64::from(self.slots.bytes));
        let offset = address.wrapping_sub(target.start);
        let own = (warp * WARP_SIZE + lane) as u64 * u64::from(target.thread_stride);
        (offset <= target.len.checked_sub(bytes)? && address & (bytes - 1) == 0).then(|| offset + own)
    }
}

/// Whether a part of a warp has addresses that go up in steps of `stride`.
#[inline(always)]
pub(super) fn regular_halves(offsets: Warp32, stride: u32) -> u32 {
    let steps = u32x16::from_array(std::array::from_fn(|lane| lane as u32 * stride));
    lanes_where(|part| offsets.0[part].simd_eq(u32x16::splat(offsets.words()[part * 16]) + steps))
}

impl<'a> SimdGang<'a> {
    #[inline(always)]
    fn affine_address(&self, slots: &AddressSlots) -> Option<Affine> {
        let (registers, geometry) = (&self.registers, &self.registers.geometry);
        let class = if slots.base.is_64() { Class::B64 } else { Class::B32 };
        let mut address = registers.affine(slots.base)?;
        if slots.scale != 0 {
            let mut index = registers.affine(slots.index)?;
            if class == Class::B64 {
                index = if slots.signed {
                    index.extended(Type::S32, geometry)
                } else {
                    index.extended(Type::U32, geometry)
                }?;
            }
            address = address.plus(&index.times(slots.scale.into(), class)?, class)?;
        }
        Some(Affine { base: address.base.wrapping_add_signed(slots.offset) & class.mask(), ..address })
    }

    #[inline(always)]
    pub(super) fn address_sources(&self, step: &Step) -> AddressSources<'_> {
        let (registers, slots) = (&self.registers, step.address);
        let base = if slots.base.is_64() {
            Base::Wide(registers.source(slots.base))
        } else {
            Base::Narrow(registers.source(slots.base))
        };
        AddressSources { base, index: registers.source(slots.index), slots }
    }

    /// Where `address` leads. An address that leads nowhere gets an empty target.
    #[inline(always)]
    pub(super) fn target<'c>(
        &self,
        slots: &AddressSlots,
        address: u64,
        writes: bool,
        context: &'c BlockContext<'a>,
    ) -> Target<'c> {
        let (space, within) = slots.space.resolve(address);
        let start = address - within;
        match space {
            Space::Shared => {
                let view = context.shared();
                Target { start, len: view.len(), thread_stride: 0, view, is_private: true }
            }
            Space::Local => {
                let (view, thread_stride) = context.local_from(self.registers.geometry.first_thread);
                Target { start, len: self.grid.program.local_bytes.into(), thread_stride, view, is_private: true }
            }
            _ => {
                let cached = &self.regions[slots.number as usize];
                if cached.get().slice(address, 1).is_none() {
                    let found = context.launch_region(space, within, writes);
                    cached.set(found.map_or(Region::EMPTY, |region| Region { start: start + region.start, ..region }));
                }
                let Region { start, view } = cached.get();
                Target { start, len: view.len(), thread_stride: 0, view, is_private: false }
            }
        }
    }

    /// The bytes of an affine access, if it is aligned and in bounds even for the lanes that are not active.
    #[inline(always)]
    pub(super) fn span<'c>(&self, step: &Step, writes: bool, context: &'c BlockContext<'a>) -> Option<Span<'c>> {
        let (slots, geometry) = (&step.address, &self.registers.geometry);
        let address = self.affine_address(slots)?;
        let Affine { base, strides: [x, y, z] } = address;
        if (base as u32 | (x | y | z) as u32) & (u32::from(slots.bytes) - 1) != 0 {
            return None;
        }
        let reach = address.reach(geometry);
        let (lowest, len) =
            (base.wrapping_add_signed(reach.low), (reach.high - reach.low) as u64 + u64::from(slots.bytes));
        let target = self.target(slots, lowest, writes, context);
        let first = lowest.wrapping_sub(target.start);
        if len >> 31 != 0 || first > target.len.checked_sub(len)? {
            return None;
        }
        let offsets = Affine { base: -reach.low as u64, ..address };
        if target.thread_stride == 0 {
            return Some(Span { view: target.view.slice(first, len)?, offsets, is_private: target.is_private });
        }
        let own = geometry.position.times(target.thread_stride.into(), Class::B32)?;
        let offsets = offsets.plus(&own, Class::B32)?.plus(&Affine::uniform(first), Class::B32)?;
        Some(Span { view: target.view, offsets, is_private: true })
    }

    pub(in super::super) fn with_addresses(&self, step: &Step, report: impl FnOnce(&Addresses)) {
        let geometry = &self.registers.geometry;
        let exact = |address: Affine| {
            if step.address.base.is_64() { Some(address) } else { address.extended(Type::U32, geometry) }
        };
        if let Some(Affine { base, strides }) = self.affine_address(&step.address).and_then(exact) {
            return report(&Addresses::Affine {
                base,
                strides: strides.map(|stride| stride as u64),
                coordinates: &geometry.coordinates,
            });
        }
        let (sources, mut listed) = (self.address_sources(step), [[0; WARP_SIZE]; GANG_WARPS]);
        bits(self.registers.warps).for_each(|warp| listed[warp] = sources.of_warp(warp));
        report(&Addresses::Listed(&listed));
    }
}
