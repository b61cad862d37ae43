//! Handlers that run any instruction through its shared definition.

use bytemuck::{Zeroable, cast_slice, cast_slice_mut};

use super::SimdGang;
use super::affine::{self, Affine};
use super::registers::{RegisterFile, Slot, Source, Stored};
use super::step::Step;
use super::vectors::{Warp32, Warp64};
use crate::ir::Shape;
use crate::ops::{Class, MAX_OPERANDS, Op};
use crate::simt::thread::Thread;
use crate::simt::{BlockContext, Failure, Mask};

pub(super) fn thread_by_thread(gang: &SimdGang, step: &Step, context: &BlockContext) -> Result<(), Failure> {
    gang.registers.active.threads().try_for_each(|position| gang.run_thread(step, position, context))
}

impl SimdGang<'_> {
    #[cold]
    pub(super) fn run_thread(&self, step: &Step, position: usize, context: &BlockContext) -> Result<(), Failure> {
        let index = self.registers.geometry.first_thread + position;
        Thread { registers: &mut &*self, position, index }.execute(&step.instruction, context)
    }
}

fn op_of(step: &Step) -> &Op {
    match &step.instruction.shape {
        Shape::Compute { op, .. } => op,
        _ => unreachable!("only computations get these handlers"),
    }
}

/// Tries to compute the result without touching any lanes. The first `arity` operands are no predicates.
#[inline(always)]
pub(super) fn shortcut(registers: &RegisterFile, step: &Step, arity: usize) -> bool {
    registers.state(&step.operands[..arity]).is_affine() && affine_result(registers, step)
}

#[inline(never)]
fn affine_result(registers: &RegisterFile, step: &Step) -> bool {
    let [a, b, c] = [0, 1, 2].map(|position| registers.form(step.operands[position]));
    let by_rule = step.primitive.and_then(|primitive| affine::apply(primitive, [&a, &b, &c], &registers.geometry));
    let result = by_rule.or_else(|| uniform_result(registers, step).map(Affine::uniform));
    result.map(|form| registers.write_affine(step.result(), form)).is_some()
}

/// The operands are no predicates.
#[inline]
pub(super) fn uniform_result(registers: &RegisterFile, step: &Step) -> Option<u64> {
    let values = || std::array::from_fn(|position| registers.form(step.operands[position]).base);
    registers.state(&step.operands[..MAX_OPERANDS]).is_uniform().then(|| op_of(step).apply(values()))
}

enum AnySource<'r> {
    Predicate(Mask),
    Narrow(Source<'r, Warp32>),
    Wide(Source<'r, Warp64>),
}

/// Runs the operation's own lane loop, which the compiler has vectorised where it could.
pub(super) fn warp_by_warp(gang: &SimdGang, step: &Step, _: &BlockContext) -> Result<(), Failure> {
    let (registers, op) = (&gang.registers, op_of(step));
    let classes = op.operand_classes();
    if !classes.contains(&Class::Pred) {
        if op.result_class() != Class::Pred && shortcut(registers, step, classes.len()) {
            return Ok(());
        }
        if let Some(holds) = uniform_result(registers, step) {
            registers.set_predicate(step.result(), registers.active, Mask::all_if(holds != 0));
            return Ok(());
        }
    }
    let sources: [AnySource; MAX_OPERANDS] =
        std::array::from_fn(|position| match (classes.get(position), step.operands[position]) {
            (None, _) => AnySource::Predicate(Mask::NONE),
            (Some(Class::Pred), slot) => AnySource::Predicate(registers.predicate(slot)),
            (Some(Class::B32), slot) => AnySource::Narrow(registers.source(slot)),
            (Some(Class::B64), slot) => AnySource::Wide(registers.source(slot)),
        });
    let apply = |warp: usize, result: &mut [u32]| {
        let operands = sources.each_ref().map(|source| match source {
            AnySource::Predicate(mask) => std::slice::from_ref(&mask.words()[warp % mask.words().len()]),
            // SAFETY: the result goes to a buffer of its own, so no register is written while these are borrowed.
            AnySource::Narrow(source) => cast_slice(unsafe { source.borrow(warp) }),
            // SAFETY: as above.
            AnySource::Wide(source) => cast_slice(unsafe { source.borrow(warp) }),
        });
        op.apply_to_warp(operands, result);
    };
    match op.result_class() {
        Class::Pred => registers.write_predicate(step.result(), |warp| {
            let mut lanes = [0];
            apply(warp, &mut lanes);
            lanes[0]
        }),
        Class::B32 => write_through::<Warp32>(registers, step.result(), &apply),
        Class::B64 => write_through::<Warp64>(registers, step.result(), &apply),
    }
    Ok(())
}

#[inline(always)]
fn write_through<W: Stored>(registers: &RegisterFile, slot: Slot, apply: &impl Fn(usize, &mut [u32])) {
    registers.write(slot, |warp| {
        let mut result = [W::zeroed()];
        apply(warp, cast_slice_mut(&mut result));
        result[0]
    });
}
