//! Stores. Where several lanes write to one address, the highest wins, as in the other engines.

use std::cell::Cell;

use super::super::SimdGang;
use super::super::registers::Source;
use super::super::step::{MAX_ELEMENTS, Step};
use super::super::vectors::{Warp, Warp32};
use super::address::{Span, regular_halves};
use super::{Element, Word};
use crate::memory::View;
use crate::ops::WARP_SIZE;
use crate::simt::{BlockContext, Failure, GANG_WARPS, bits};

pub(super) fn store<'a, E: Element>(
    gang: &SimdGang<'a>,
    step: &Step,
    context: &BlockContext<'a>,
) -> Result<(), Failure> {
    let Some(span) = gang.span(step, true, context) else { return store_by_warp::<E>(gang, step, context) };
    let registers = &gang.registers;
    let is_contiguous = step.address.elements == 1 && span.offsets.strides[0] == E::BYTES as i32;
    let value = registers.source::<E::Warp>(step.operands[0]);
    match registers.geometry.row {
        32 if is_contiguous => store_rows::<E, 32, 8>(gang, &span, value),
        16 if is_contiguous => store_rows::<E, 16, 16>(gang, &span, value),
        8 if is_contiguous => store_rows::<E, 8, 32>(gang, &span, value),
        _ => store_strided::<E>(gang, step, &span),
    }
    Ok(())
}

/// Each of the gang's `ROWS` rows of `N` lanes writes consecutive elements.
#[inline(always)]
fn store_rows<E: Element, const N: usize, const ROWS: usize>(gang: &SimdGang, span: &Span, value: Source<E::Warp>) {
    let offsets = span.row_offsets::<ROWS>(&gang.registers.geometry);
    for warp in bits(gang.registers.warps).map(|warp| warp % GANG_WARPS) {
        for part in 0..WARP_SIZE / N {
            let lanes = gang.registers.active.warp(warp) >> (part * N);
            let offset = offsets[warp * (WARP_SIZE / N) + part];
            write_row::<E, N>(span.view, offset, lanes, &value.words(warp)[part * N..][..N]);
        }
    }
}

/// Writes those of `N` consecutive elements whose bit in `lanes` is set.
#[inline(always)]
fn write_row<E: Element, const N: usize>(view: View, offset: u32, lanes: u32, words: &[Cell<Word<E>>]) {
    let all = u32::MAX >> (WARP_SIZE - N);
    if lanes & all == all {
        view.set::<[E; N]>(offset.into(), std::array::from_fn(|lane| E::from_word(words[lane].get())));
    } else {
        for lane in bits(lanes & all) {
            view.set(u64::from(offset) + lane as u64 * u64::from(E::BYTES), E::from_word(words[lane % N].get()));
        }
    }
}

#[inline(always)]
fn values<'r>(step: &'r Step) -> impl Iterator<Item = (u64, super::super::registers::Slot)> + 'r {
    let count = usize::from(step.address.elements).min(MAX_ELEMENTS);
    let element_bytes = usize::from(step.address.bytes) >> count.trailing_zeros();
    (0..).step_by(element_bytes).zip(step.operands[..count].iter().copied())
}

#[inline(always)]
fn scatter<E: Element>(gang: &SimdGang, step: &Step, view: View, offsets: &[u32; WARP_SIZE], warp: usize) {
    let lanes = gang.registers.active.warp(warp);
    for (shift, slot) in values(step) {
        let words = gang.registers.source::<E::Warp>(slot).words(warp);
        let write = |lane: usize| {
            view.set(u64::from(offsets[lane % WARP_SIZE]) + shift, E::from_word(words[lane % WARP_SIZE].get()));
        };
        if lanes == u32::MAX { (0..WARP_SIZE).for_each(write) } else { bits(lanes).for_each(write) }
    }
}

#[inline(never)]
fn store_strided<E: Element>(gang: &SimdGang, step: &Step, span: &Span) {
    for warp in bits(gang.registers.warps) {
        let offsets = span.offsets.of_warp::<Warp32>(&gang.registers.geometry, warp).words();
        scatter::<E>(gang, step, span.view, &offsets, warp);
    }
}

#[inline(never)]
fn store_by_warp<'a, E: Element>(gang: &SimdGang<'a>, step: &Step, context: &BlockContext<'a>) -> Result<(), Failure> {
    const HALF: usize = WARP_SIZE / 2;
    let (registers, sources) = (&gang.registers, gang.address_sources(step));
    for warp in bits(registers.warps) {
        let lanes = registers.active.warp(warp);
        let target = gang.target(&step.address, sources.of_lane(warp, lanes.trailing_zeros() as usize), true, context);
        match sources.dense_offsets(&target, warp, lanes) {
            Some(offsets) if step.address.elements == 1 && regular_halves(offsets, E::BYTES) == u32::MAX => {
                let words = registers.source::<E::Warp>(step.operands[0]).words(warp);
                for first in [0, HALF] {
                    write_row::<E, HALF>(target.view, offsets.words()[first], lanes >> first, &words[first..][..HALF]);
                }
            }
            Some(offsets) => scatter::<E>(gang, step, target.view, &offsets.words(), warp),
            None => {
                for (lane, thread) in bits(lanes).map(|lane| (lane, warp * WARP_SIZE + lane)) {
                    match sources.lane_offset(&target, warp, lane) {
                        Some(offset) => values(step).for_each(|(shift, slot)| {
                            target.view.set(offset + shift, E::from_word(E::Warp::word(registers.lane(slot, thread))));
                        }),
                        None => gang.run_thread(step, thread, context)?,
                    }
                }
            }
        }
    }
    Ok(())
}
