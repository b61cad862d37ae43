//! Removes the work that no result depends on. Blocks, sites and memory accesses all stay, so that faults and
//! profiles are those of the PTX as written.

mod addresses;
mod dead_code;
mod definitions;

use super::{Liveness, Nesting};
use crate::ir::{Program, Terminator};
use definitions::Definitions;

pub(crate) fn simplify(program: &Program, nesting: &Nesting) -> Program {
    let mut program = program.clone();
    let liveness = Liveness::of(&program);
    dead_code::coalesce_moves(&mut program, &liveness);
    forward_definitions(&mut program, nesting, &liveness);
    dead_code::remove(&mut program);
    debug_assert_eq!(program.verify(), Ok(()));
    program
}

/// Replaces copies by their originals, and folds address arithmetic into the accesses.
fn forward_definitions(program: &mut Program, nesting: &Nesting, liveness: &Liveness) {
    let mut definitions = Definitions::new(liveness.written_once(program));
    let Program { blocks, registers, .. } = program;
    let mut edges_into = vec![0_usize; blocks.len()];
    blocks.iter().flat_map(|block| block.terminator.successors()).for_each(|next| edges_into[next.index()] += 1);
    let mut follows = Vec::new();
    for id in &nesting.order {
        let block = &mut blocks[id.index()];
        // A block that is only reached from the one before it is as good as a part of that.
        if edges_into[id.index()] != 1 || !follows.contains(id) {
            definitions.start_block();
        }
        follows = match block.terminator {
            Terminator::Jump(_) | Terminator::Branch { .. } => block.terminator.successors().to_vec(),
            _ => Vec::new(),
        };
        for instruction in &mut block.instructions {
            instruction.shape.operands_mut().for_each(|operand| *operand = definitions.original(*operand));
            if let (Some(address), ..) = instruction.shape.parts_mut() {
                addresses::fold(address, &definitions, registers);
            }
            definitions.record(&instruction.shape);
        }
        block.terminator.operands_mut().into_iter().for_each(|operand| *operand = definitions.original(*operand));
    }
}
