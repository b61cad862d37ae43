//! Makes chains longer, by putting off their computations past the instructions that do not touch them.

use std::collections::HashSet;

use super::can_join;
use crate::ir::{Instruction, Operand, Reg, Shape};
use crate::ops::{Kind, Primitive, Type};

/// Longer chains gain nothing, and their routes crowd the cache.
pub(super) const MAX_LENGTH: usize = 40;
/// Registers that are written early. Each takes a slot for longer, and the slots should stay in the L1 cache.
const MAX_OVERTAKING: usize = 16;

/// The other instructions keep their order, so faults and watchers see no change.
pub(in super::super) fn gather_chains(instructions: &mut Vec<Instruction>) {
    // A loop's last copies often follow the logic of its condition, which would end the chain before them.
    for position in 1..instructions.len() {
        let [before, own] = [position - 1, position].map(|position| primitive_of(&instructions[position]));
        if before.is_some_and(|before| before.ty == Type::Pred)
            && own.is_some_and(|own| own.kind == Kind::Move && own.ty != Type::Pred)
        {
            instructions.swap(position - 1, position);
        }
    }
    let mut waiting: Vec<Instruction> = Vec::new();
    let (mut read, mut written, mut overtaking) = (HashSet::<Reg>::new(), HashSet::<Reg>::new(), 0);
    for instruction in std::mem::take(instructions) {
        let (operands, results) =
            (|| instruction.shape.operands().filter_map(Operand::reg), instruction.shape.results());
        let joins = can_join(&instruction, &written);
        let conflicts = operands().chain(results.iter().copied()).any(|reg| written.contains(&reg))
            || results.iter().any(|reg| read.contains(reg));
        overtaking += if joins || waiting.is_empty() { 0 } else { results.len() };
        if waiting.len() == MAX_LENGTH || !joins && (conflicts || overtaking > MAX_OVERTAKING) {
            instructions.append(&mut waiting);
            (read, written, overtaking) = Default::default();
        }
        if joins {
            read.extend(operands());
            written.extend(results);
            waiting.push(instruction);
        } else {
            instructions.push(instruction);
        }
    }
    instructions.append(&mut waiting);
}

fn primitive_of(instruction: &Instruction) -> Option<Primitive> {
    if let Shape::Compute { op, .. } = &instruction.shape { op.primitive() } else { None }
}
