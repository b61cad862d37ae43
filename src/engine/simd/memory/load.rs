//! Loads.

use std::cell::Cell;

use bytemuck::Zeroable;

use super::super::SimdGang;
use super::super::affine::Affine;
use super::super::registers::{Rows, Slot, words_of};
use super::super::step::{MAX_ELEMENTS, Step};
use super::super::vectors::{Warp, Warp32};
use super::address::{Span, regular_halves};
use super::{Element, Word};
use crate::memory::View;
use crate::ops::WARP_SIZE;
use crate::simt::{BlockContext, Failure, GANG_WARPS, bits};

pub(super) fn load<'a, E: Element>(
    gang: &SimdGang<'a>,
    step: &Step,
    context: &BlockContext<'a>,
) -> Result<(), Failure> {
    let Some(span) = gang.span(step, false, context) else { return load_by_warp::<E>(gang, step, context) };
    let registers = &gang.registers;
    for (element, &result) in (0..).zip(&step.results[..usize::from(step.address.elements).min(MAX_ELEMENTS)]) {
        let offsets = Affine { base: span.offsets.base + u64::from(element * E::BYTES), ..span.offsets };
        if offsets.is_uniform() {
            registers.write_affine(result, Affine::uniform(read::<E>(span.view, offsets.base as u32).into()));
        } else if registers.is_protected(result) {
            let scratch = gang.engine.layout.scratch(E::Warp::CLASS);
            load_affine::<E>(gang, &Span { offsets, ..span }, scratch);
            registers.copy::<E::Warp>(result, scratch);
        } else {
            load_affine::<E>(gang, &Span { offsets, ..span }, result);
        }
    }
    Ok(())
}

/// Only lanes that do not exist can be outside the view.
#[inline(always)]
fn read<E: Element>(view: View, offset: u32) -> Word<E> {
    view.get::<E>(offset.into()).unwrap_or(E::zeroed()).into_word()
}

#[inline(always)]
fn read_row<E: Element, const N: usize>(view: View, offset: u32) -> [Word<E>; N] {
    match view.get::<[E; N]>(offset.into()) {
        Some(elements) => elements.map(E::into_word),
        None => read_short_row::<E, N>(view, offset),
    }
}

#[cold]
fn read_short_row<E: Element, const N: usize>(view: View, offset: u32) -> [Word<E>; N] {
    std::array::from_fn(|lane| read::<E>(view, offset.wrapping_add(lane as u32 * E::BYTES)))
}

#[inline(always)]
fn set_part<W: Warp, const N: usize>(row: &Cell<W>, part: usize, words: [W::Word; N]) {
    for (cell, word) in words_of(row)[part * N..][..N].iter().zip(words) {
        cell.set(word);
    }
}

#[inline(always)]
fn load_affine<E: Element>(gang: &SimdGang, span: &Span, result: Slot) {
    let (registers, stride) = (&gang.registers, span.offsets.strides[0]);
    let rows = registers.overwrite::<E::Warp>(result);
    match registers.geometry.row {
        _ if stride != 0 && stride != E::BYTES as i32 => load_strided::<E>(gang, span, rows),
        32 => load_rows::<E, 32, 8>(gang, span, rows),
        16 => load_rows::<E, 16, 16>(gang, span, rows),
        8 => load_rows::<E, 8, 32>(gang, span, rows),
        _ => load_strided::<E>(gang, span, rows),
    }
}

/// Each of the gang's `ROWS` rows of `N` lanes reads consecutive elements, or one element.
#[inline(always)]
fn load_rows<E: Element, const N: usize, const ROWS: usize>(gang: &SimdGang, span: &Span, rows: &Rows<E::Warp>) {
    let (offsets, view) = (span.row_offsets::<ROWS>(&gang.registers.geometry), span.view);
    macro_rules! each_row {
        (|$offset:ident| $words:expr) => {
            for warp in bits(gang.registers.warps).map(|warp| warp % GANG_WARPS) {
                for part in 0..WARP_SIZE / N {
                    let $offset = offsets[warp * (WARP_SIZE / N) + part];
                    set_part::<E::Warp, N>(&rows[warp], part, $words);
                }
            }
        };
    }
    if span.offsets.strides[0] == 0 {
        each_row!(|offset| [read::<E>(view, offset); N]);
    } else {
        each_row!(|offset| read_row::<E, N>(view, offset));
    }
}

#[inline(never)]
fn load_strided<E: Element>(gang: &SimdGang, span: &Span, rows: &Rows<E::Warp>) {
    for warp in bits(gang.registers.warps) {
        let offsets = span.offsets.of_warp::<Warp32>(&gang.registers.geometry, warp).words();
        gather::<E>(span.view, &offsets, 0, words_of(&rows[warp]));
    }
}

#[inline(always)]
fn gather<E: Element>(view: View, offsets: &[u32], shift: u32, words: &[Cell<Word<E>>]) {
    for (word, offset) in words.iter().zip(offsets) {
        if let Some(element) = view.get::<E>(u64::from(*offset) + u64::from(shift)) {
            word.set(element.into_word());
        }
    }
}

#[inline(never)]
fn load_by_warp<'a, E: Element>(gang: &SimdGang<'a>, step: &Step, context: &BlockContext<'a>) -> Result<(), Failure> {
    let (registers, sources) = (&gang.registers, gang.address_sources(step));
    let results = &step.results[..usize::from(step.address.elements).min(MAX_ELEMENTS)];
    let mut all_rows = [step.destination::<E::Warp>(registers, results[0]); MAX_ELEMENTS];
    for (rows, &result) in all_rows.iter_mut().zip(results).skip(1) {
        *rows = step.destination(registers, result);
    }
    let all_rows = &all_rows[..results.len()];
    for warp in bits(registers.warps).map(|warp| warp % GANG_WARPS) {
        let lanes = registers.active.warp(warp);
        let first_address = sources.of_lane(warp, lanes.trailing_zeros() as usize);
        let target = gang.target(&step.address, first_address, false, context);
        if let Some(offsets) = sources.dense_offsets(&target, warp, lanes) {
            for (element, rows) in (0..).zip(all_rows) {
                let old = rows[warp].get();
                load_dense::<E>(target.view, offsets, element * E::BYTES, &rows[warp]);
                if lanes != u32::MAX {
                    rows[warp].set(rows[warp].get().where_set(lanes, old));
                }
            }
            continue;
        }
        for lane in bits(lanes) {
            let Some(offset) = sources.lane_offset(&target, warp, lane) else {
                gang.run_thread(step, warp * WARP_SIZE + lane, context)?;
                continue;
            };
            for (element, rows) in (0..).zip(all_rows) {
                if let Some(value) = target.view.get::<E>(offset + element * u64::from(E::BYTES)) {
                    words_of(&rows[warp])[lane % WARP_SIZE].set(value.into_word());
                }
            }
        }
    }
    Ok(())
}

#[inline(always)]
fn load_dense<E: Element>(view: View, offsets: Warp32, shift: u32, row: &Cell<E::Warp>) {
    const HALF: usize = WARP_SIZE / 2;
    let (contiguous, same, offsets) = (regular_halves(offsets, E::BYTES), regular_halves(offsets, 0), offsets.words());
    for half in 0..2 {
        let (is_all, first) =
            (|lanes: u32| (lanes >> (half * HALF)) as u16 == u16::MAX, offsets[half * HALF].wrapping_add(shift));
        if is_all(contiguous) {
            set_part(row, half, read_row::<E, HALF>(view, first));
        } else if is_all(same) {
            set_part(row, half, [read::<E>(view, first); HALF]);
        } else {
            gather::<E>(view, &offsets[half * HALF..][..HALF], shift, &words_of(row)[half * HALF..][..HALF]);
        }
    }
}
