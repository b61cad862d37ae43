//! Gives a loop its own copy of each counter that is read after it.
//!
//! Lanes that leave at different times take different counts with them, but those still inside all have the same.

use std::collections::HashSet;

use super::{Liveness, Nesting};
use crate::ir::{BlockId, Instruction, Operand, Program, Reg, Shape};
use crate::ops::{Class, Kind, spelled};

pub(crate) fn split_counters(program: &mut Program, nesting: &Nesting) {
    let liveness = Liveness::of(program);
    for blocks in nesting.loops.iter().map(|found| nesting.blocks_of(found)) {
        let inside: HashSet<BlockId> = blocks.iter().copied().collect();
        let successors = |id: BlockId| program.block(id).terminator.successors().iter().copied();
        let enters = |&id: &BlockId| !inside.contains(&id) && successors(id).any(|next| inside.contains(&next));
        let [before] = program.block_ids().filter(enters).collect::<Vec<_>>()[..] else { continue };
        let exits: Vec<BlockId> =
            blocks.iter().copied().flat_map(successors).filter(|next| !inside.contains(next)).collect();
        let is_read_after = |reg: Reg| exits.iter().any(|&exit| liveness.at_start(exit).binary_search(&reg).is_ok());
        let counters = program.block(before).instructions.iter().filter_map(|instruction| match instruction.shape {
            Shape::Compute { result, .. } if is_read_after(result) && only_counts(program, blocks, result) => {
                Some(result)
            }
            _ => None,
        });
        for counter in counters.collect::<Vec<Reg>>() {
            split(program, before, blocks, counter);
        }
    }
}

/// Whether the loop changes the register, and only by adding constants.
fn only_counts(program: &Program, blocks: &[BlockId], reg: Reg) -> bool {
    let blocks = || blocks.iter().map(|&id| program.block(id));
    let shapes = blocks().flat_map(|block| &block.instructions).map(|instruction| &instruction.shape);
    let mut writes = shapes.filter(|shape| shape.results().contains(&reg)).peekable();
    let counts = |shape: &Shape| {
        matches!(shape, Shape::Compute { op, operands, .. }
            if op.primitive().is_some_and(|primitive| primitive.kind == Kind::Add && primitive.ty.is_integer())
                && matches!(operands[..], [Operand::Reg(own), Operand::Constant(..)] if own == reg))
    };
    writes.peek().is_some() && writes.all(counts) && !blocks().any(|block| block.terminator.results().contains(&reg))
}

fn split(program: &mut Program, before: BlockId, blocks: &[BlockId], counter: Reg) {
    let (class, own) = (program.registers[counter.index()], Reg(program.registers.len() as u32));
    let op = spelled(if class == Class::B64 { "mov.b64" } else { "mov.b32" });
    let copy = |site, result, from| Instruction {
        site,
        shape: Shape::Compute { op: op.clone(), result, operands: vec![Operand::Reg(from)] },
    };
    let entering = &mut program.blocks[before.index()];
    if entering.terminator.results().contains(&counter) {
        return;
    }
    entering.instructions.push(copy(entering.terminator_site, own, counter));
    program.registers.push(class);
    let rename = |operand: &mut Operand| {
        if *operand == Operand::Reg(counter) {
            *operand = Operand::Reg(own);
        }
    };
    for id in blocks {
        let block = &mut program.blocks[id.index()];
        block.terminator.operands_mut().into_iter().for_each(rename);
        for mut instruction in std::mem::take(&mut block.instructions) {
            instruction.shape.operands_mut().for_each(rename);
            let (site, counts) = (instruction.site, instruction.shape.results() == [counter]);
            if counts {
                instruction.shape.parts_mut().2[0] = own;
            }
            block.instructions.push(instruction);
            block.instructions.extend(counts.then(|| copy(site, counter, own)));
        }
    }
}
