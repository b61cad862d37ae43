//! Atomics. A block's own memory needs no host atomics, and lanes that share one address share one.

use super::super::registers::{Rows, Source, words_of};
use super::super::step::Step;
use super::super::vectors::{Warp, Warp32};
use super::super::{SimdGang, fallback};
use super::Element;
use super::plan::Pattern;
use crate::ir::{AtomicKind, Shape};
use crate::memory::View;
use crate::ops::{Op, WARP_SIZE};
use crate::simt::{BlockContext, Failure, bits};

struct Update<'r, E: Element> {
    op: &'r Op,
    is_sum: bool,
    operands: [Source<'r, E::Warp>; 2],
    results: Option<&'r Rows<E::Warp>>,
}

pub(super) fn atomic<'a, E: Element>(
    gang: &SimdGang<'a>,
    step: &Step,
    context: &BlockContext<'a>,
) -> Result<(), Failure> {
    let Shape::Atomic { kind, op, result, operands, .. } = &step.instruction.shape else { return Ok(()) };
    let registers = &gang.registers;
    let fits = |&operand| gang.engine.program.class_of(operand) == E::Warp::CLASS;
    if !matches!(operands.len(), 1 | 2) || !operands.iter().all(fits) {
        return fallback::thread_by_thread(gang, step, context);
    }
    let one_address = gang.span(step, true, context).filter(|span| span.pattern == Pattern::Uniform);
    let update = Update::<E> {
        op,
        is_sum: *kind == AtomicKind::Add,
        // This comes first, so that an operand in the same slot has a row for each warp.
        results: result.map(|_| registers.modify::<E::Warp>(step.result())),
        operands: [registers.source(step.operands[0]), registers.source(step.operands[1])],
    };
    if let Some(span) = one_address {
        registers.warps().for_each(|warp| update.together(span.view, warp, registers.active().warp(warp)));
        return Ok(());
    }
    let access = gang.scattered(step, true, context);
    let (view, is_private) = (access.target.view, access.target.is_private);
    let on_warp = |warp: usize, offsets: Warp32| match (registers.active().warp(warp), offsets.words()) {
        (u32::MAX, offsets) if is_private && update.is_sum && update.results.is_none() => {
            update.count(view, &offsets, warp)
        }
        (lanes, offsets) => {
            bits(lanes).for_each(|lane| {
                update.alone(view, offsets[lane % WARP_SIZE].into(), warp * WARP_SIZE + lane, is_private)
            });
        }
    };
    gang.visit((step, context), &access, on_warp, |thread, offset| update.alone(view, offset, thread, is_private))
}

impl<E: Element> Update<'_, E> {
    #[inline(always)]
    fn apply(&self, old: u64, thread: usize) -> u64 {
        let [b, c] = [self.operands[0].thread(thread).into(), self.operands[1].thread(thread).into()];
        if self.is_sum { old.wrapping_add(b) } else { self.op.apply([old, b, c, 0]) }
    }

    #[inline(always)]
    fn give(&self, thread: usize, old: u64) {
        if let Some(rows) = self.results {
            words_of(&rows[thread / WARP_SIZE])[thread % WARP_SIZE].set(E::Warp::word(old));
        }
    }

    /// A whole warp's sums in the block's own memory, whose results are not needed, as in a histogram.
    #[inline(never)]
    fn count(&self, view: View, offsets: &[u32; WARP_SIZE], warp: usize) {
        for (&offset, amount) in offsets.iter().zip(self.operands[0].words(warp)) {
            if let Some(old) = view.get::<E>(offset.into()) {
                let sum = u64::wrapping_add(old.into_word().into(), amount.get().into());
                view.set(offset.into(), E::from_word(E::Warp::word(sum)));
            }
        }
    }

    #[inline]
    fn alone(&self, view: View, offset: u64, thread: usize, is_private: bool) {
        let bytes = E::BYTES as u8;
        let old = if is_private {
            let old = view.get::<E>(offset).map(|old| old.into_word().into());
            old.inspect(|&old| _ = view.set(offset, E::from_word(E::Warp::word(self.apply(old, thread)))))
        } else if self.is_sum {
            view.fetch_add(offset, bytes, self.apply(0, thread))
        } else {
            view.update(offset, bytes, |old| self.apply(old, thread))
        };
        self.give(thread, old.unwrap_or_default());
    }

    /// Runs a warp's lanes in turn on the start of the view, as one host atomic.
    fn together(&self, view: View, warp: usize, lanes: u32) {
        let threads = || bits(lanes).map(|lane| warp * WARP_SIZE + lane);
        let in_turn = |first: u64| match lanes {
            u32::MAX if self.is_sum => {
                self.operands[0].words(warp).iter().fold(first, |sum, word| sum.wrapping_add(word.get().into()))
            }
            _ => threads().fold(first, |old, thread| self.apply(old, thread)),
        };
        let bytes = E::BYTES as u8;
        let first = if self.is_sum { view.fetch_add(0, bytes, in_turn(0)) } else { view.update(0, bytes, in_turn) };
        if self.results.is_some() {
            threads().fold(first.unwrap_or_default(), |old, thread| {
                let new = self.apply(old, thread);
                self.give(thread, old);
                new
            });
        }
    }
}
