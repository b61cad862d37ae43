//! Atomics. A block's own memory needs no host atomics, and lanes that share one address share one.

use std::cell::Cell;

use super::super::SimdGang;
use super::super::registers::{Source, words_of};
use super::super::step::Step;
use super::super::vectors::Warp;
use super::{Element, Word};
use crate::ir::{AtomicKind, Shape};
use crate::memory::View;
use crate::ops::{Op, WARP_SIZE};
use crate::simt::{BlockContext, Failure, GANG_WARPS, bits};

/// One warp's part in an atomic.
struct Update<'r, E: Element> {
    op: &'r Op,
    is_sum: bool,
    operands: [&'r [Cell<Word<E>>; WARP_SIZE]; 2],
    results: Option<&'r [Cell<Word<E>>; WARP_SIZE]>,
}

pub(super) fn atomic<'a, E: Element>(
    gang: &SimdGang<'a>,
    step: &Step,
    context: &BlockContext<'a>,
) -> Result<(), Failure> {
    let Shape::Atomic { kind, op, result, operands, .. } = &step.instruction.shape else { return Ok(()) };
    let registers = &gang.registers;
    let fits = |operand| gang.engine.program.class_of(operand) == E::Warp::CLASS;
    if !matches!(operands.len(), 1 | 2) || !operands.iter().copied().all(fits) {
        return super::super::fallback::thread_by_thread(gang, step, context);
    }
    let one_address = gang.span(step, true, context).filter(|span| span.offsets.is_uniform());
    let sources = gang.address_sources(step);
    let operands: [Source<E::Warp>; 2] = [registers.source(step.operands[0]), registers.source(step.operands[1])];
    let rows = result.map(|_| registers.modify::<E::Warp>(step.result()));
    for warp in bits(registers.warps).map(|warp| warp % GANG_WARPS) {
        let lanes = registers.active.warp(warp);
        let update = Update::<E> {
            op,
            is_sum: *kind == AtomicKind::Add,
            operands: operands.map(|source| source.words(warp)),
            results: rows.map(|rows| words_of(&rows[warp])),
        };
        if let Some(span) = &one_address {
            update.together(span.view, lanes);
            continue;
        }
        let target = gang.target(&step.address, sources.of_lane(warp, lanes.trailing_zeros() as usize), true, context);
        match sources.dense_offsets(&target, warp, lanes).map(Warp::words) {
            Some(offsets) if target.is_private && update.is_sum && update.results.is_none() && lanes == u32::MAX => {
                (0..WARP_SIZE).for_each(|lane| update.count(target.view, offsets[lane].into(), lane));
            }
            Some(offsets) => {
                bits(lanes).for_each(|lane| update.alone(target.view, offsets[lane].into(), lane, target.is_private))
            }
            None => {
                for lane in bits(lanes) {
                    match sources.lane_offset(&target, warp, lane) {
                        Some(offset) => update.alone(target.view, offset, lane, target.is_private),
                        None => gang.run_thread(step, warp * WARP_SIZE + lane, context)?,
                    }
                }
            }
        }
    }
    Ok(())
}

impl<E: Element> Update<'_, E> {
    #[inline(always)]
    fn operand(&self, position: usize, lane: usize) -> u64 {
        self.operands[position][lane % WARP_SIZE].get().into()
    }

    #[inline(always)]
    fn apply(&self, old: u64, lane: usize) -> u64 {
        let (b, c) = (self.operand(0, lane), self.operand(1, lane));
        if self.is_sum { old.wrapping_add(b) } else { self.op.apply([old, b, c, 0]) }
    }

    #[inline(always)]
    fn give(&self, lane: usize, old: u64) {
        if let Some(results) = self.results {
            results[lane % WARP_SIZE].set(E::Warp::word(old));
        }
    }

    /// A sum in the block's own memory whose result is not needed, as in a histogram.
    #[inline(always)]
    fn count(&self, view: View, offset: u64, lane: usize) {
        if let Some(old) = view.get::<E>(offset) {
            view.set(offset, E::from_word(E::Warp::word(self.operand(0, lane).wrapping_add(old.into_word().into()))));
        }
    }

    #[inline(always)]
    fn alone(&self, view: View, offset: u64, lane: usize, is_private: bool) {
        let bytes = E::BYTES as u8;
        let old = if is_private {
            let old = view.get::<E>(offset).map(|old| old.into_word().into());
            old.inspect(|&old| _ = view.set(offset, E::from_word(E::Warp::word(self.apply(old, lane)))))
        } else if self.is_sum {
            view.fetch_add(offset, bytes, self.operand(0, lane))
        } else {
            view.update(offset, bytes, |old| self.apply(old, lane))
        };
        self.give(lane, old.unwrap_or_default());
    }

    /// Runs the lanes in turn on the start of the view, as one host atomic.
    fn together(&self, view: View, lanes: u32) {
        let in_turn = |first: u64| match lanes {
            u32::MAX if self.is_sum => (0..WARP_SIZE).fold(first, |sum, lane| sum.wrapping_add(self.operand(0, lane))),
            _ => bits(lanes).fold(first, |old, lane| self.apply(old, lane)),
        };
        let first = if self.is_sum {
            view.fetch_add(0, E::BYTES as u8, in_turn(0))
        } else {
            view.update(0, E::BYTES as u8, in_turn)
        };
        if self.results.is_some() {
            bits(lanes).fold(first.unwrap_or_default(), |old, lane| {
                let new = self.apply(old, lane);
                self.give(lane, old);
                new
            });
        }
    }
}
