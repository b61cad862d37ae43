//! Finds the computations that give each thread the same result in every block, such as those on `%tid` alone.

use std::collections::HashSet;

use super::{Liveness, Nesting};
use crate::ir::{Instruction, Operand, Program, Reg, Shape};

/// Each keeps a register for the whole launch.
const MAX_HOISTED: usize = 192;

/// Takes them out of the program, and gives them in an order in which they can run once, before any block.
pub(crate) fn hoist_invariants(program: &mut Program, nesting: &Nesting) -> Vec<Instruction> {
    let written_once = Liveness::of(program).written_once(program);
    let (mut hoisted, mut invariant) = (Vec::new(), HashSet::<Reg>::new());
    for id in &nesting.order {
        hoisted.extend(program.blocks[id.index()].instructions.extract_if(.., |instruction| {
            let Shape::Compute { result, operands, .. } = &instruction.shape else { return false };
            let is_invariant = |operand: &Operand| match operand {
                Operand::Reg(reg) => invariant.contains(reg),
                _ => !operand.changes_with_block(),
            };
            written_once[result.index()]
                && invariant.len() < MAX_HOISTED
                && operands.iter().all(is_invariant)
                && invariant.insert(*result)
        }));
    }
    hoisted
}
