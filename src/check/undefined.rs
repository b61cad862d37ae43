//! Follows values that were loaded from uninitialised memory through registers, until they matter.
//!
//! Correct code loads such values and drops them: a merge reads one key past the end of its input, and a vector load
//! takes in padding. So a read is reported only once its value is stored, steers a branch, forms an address or leaves
//! the thread. A kernel that makes no such read pays one test for each instruction.

use std::cell::Cell;
use std::collections::HashMap;
use std::rc::Rc;

use super::finding::{Kind, Place};
use super::tally::{Actor, Mistake, Tally};
use super::threads::{Threads, threads_in, warps_of};
use crate::ir::{Operand, Reg};
use crate::ops::{self, Op, WARP_SIZE};
use crate::simt::{Lanes, Registers};

/// A read of uninitialised bytes, until it is reported.
#[derive(Clone)]
pub(super) struct Suspect(Rc<Cell<Option<(Actor, Place)>>>);

impl Suspect {
    pub(super) fn new(reader: Actor, place: Place) -> Suspect {
        Suspect(Rc::new(Cell::new(Some((reader, place)))))
    }

    pub(super) fn report(&self, tally: &mut Tally) {
        if let Some((culprit, place)) = self.0.take() {
            tally.next_event();
            tally.note(Mistake { kind: Kind::UninitialisedRead, other: None, culprit, mask: None }, || Some(place));
        }
    }
}

#[derive(Default)]
pub(super) struct Undefined {
    /// For each register, the threads that `suspects` has for it.
    holders: Vec<Threads>,
    suspects: HashMap<(Reg, usize), Suspect>,
}

impl Undefined {
    #[inline(always)]
    pub(super) fn is_idle(&self) -> bool {
        self.suspects.is_empty()
    }

    pub(super) fn clear(&mut self) {
        if !self.is_idle() {
            self.suspects.drain().for_each(|((reg, _), _)| self.holders[reg.index()] = Threads::default());
        }
    }

    pub(super) fn set(&mut self, reg: Reg, thread: usize, suspect: Suspect) {
        self.holders.resize(self.holders.len().max(reg.index() + 1), Threads::default());
        self.holders[reg.index()].add(thread / WARP_SIZE, 1 << (thread % WARP_SIZE));
        self.suspects.insert((reg, thread), suspect);
    }

    /// For all but computations: the operands matter, and the results are defined.
    #[inline(never)]
    pub(super) fn consume(
        &mut self,
        operands: impl Iterator<Item = Operand>,
        results: &[Reg],
        lanes: Lanes,
        tally: &mut Tally,
    ) {
        for reg in operands.filter_map(Operand::reg) {
            for (warp, lanes) in warps_of(lanes) {
                threads_in(warp, lanes & self.lanes(reg, warp))
                    .for_each(|thread| self.suspects[&(reg, thread)].report(tally));
            }
        }
        results.iter().for_each(|&result| warps_of(lanes).for_each(|(warp, lanes)| self.define(result, warp, lanes)));
    }

    #[inline(never)]
    pub(super) fn compute(
        &mut self,
        (op, operands, result): (&Op, &[Operand], Reg),
        gang: Lanes,
        values: &impl Registers,
    ) {
        for (warp, lanes) in warps_of(gang) {
            let affected = operands.iter().filter_map(|it| it.reg()).fold(0, |all, reg| all | self.lanes(reg, warp));
            let passed_on = threads_in(warp, lanes & affected).filter_map(|thread| {
                let value = |operand| values.read(operand, thread - gang.first_warp * WARP_SIZE);
                Some((thread, self.passed_on(op, operands, thread, value)?.clone()))
            });
            let passed_on: Vec<_> = passed_on.collect();
            self.define(result, warp, lanes);
            passed_on.into_iter().for_each(|(thread, suspect)| self.set(result, thread, suspect));
        }
    }

    /// The read that the result depends on, unless a defined operand decides it alone.
    fn passed_on(
        &self,
        op: &Op,
        operands: &[Operand],
        thread: usize,
        value: impl Fn(Operand) -> u64,
    ) -> Option<&Suspect> {
        let suspect = |operand: Operand| self.suspects.get(&(operand.reg()?, thread));
        let any_is = |bits: u64| operands.iter().any(|&operand| suspect(operand).is_none() && value(operand) == bits);
        match (op.primitive().map(|primitive| primitive.kind), operands) {
            (Some(ops::Kind::Select), &[chosen, other, condition]) => {
                suspect(condition).or_else(|| suspect(if value(condition) != 0 { chosen } else { other }))
            }
            (Some(ops::Kind::And), _) if any_is(0) => None,
            (Some(ops::Kind::Or), _) if any_is(op.result_class().mask()) => None,
            _ => operands.iter().find_map(|&operand| suspect(operand)),
        }
    }

    fn lanes(&self, reg: Reg, warp: usize) -> u32 {
        self.holders.get(reg.index()).map_or(0, |threads| threads.warp(warp))
    }

    fn define(&mut self, reg: Reg, warp: usize, lanes: u32) {
        let lanes = lanes & self.lanes(reg, warp);
        if lanes != 0 {
            self.holders[reg.index()].remove(warp, lanes);
            threads_in(warp, lanes).for_each(|thread| _ = self.suspects.remove(&(reg, thread)));
        }
    }
}
