//! Drops computations and moves that nothing needs.

use std::collections::HashMap;

use crate::analysis::Liveness;
use crate::ir::{Block, Operand, Program, Reg, Shape};
use crate::ops::Kind;

pub(super) fn remove(program: &mut Program) {
    let mut sources = vec![Vec::new(); program.registers.len()];
    let mut pending = Vec::new();
    for block in &program.blocks {
        for instruction in &block.instructions {
            let operands = instruction.shape.operands().filter_map(Operand::reg);
            match &instruction.shape {
                Shape::Compute { result, .. } => sources[result.index()].extend(operands),
                _ => pending.extend(operands),
            }
        }
        pending.extend(block.terminator.operands().into_iter().filter_map(Operand::reg));
    }
    let mut needed = vec![false; program.registers.len()];
    while let Some(reg) = pending.pop() {
        needed[reg.index()] = true;
        pending.append(&mut sources[reg.index()]);
    }
    for block in &mut program.blocks {
        block.instructions.retain_mut(|instruction| match &mut instruction.shape {
            Shape::Compute { result, .. } => needed[result.index()],
            Shape::Atomic { result, .. } => {
                result.take_if(|reg| !needed[reg.index()]);
                true
            }
            _ => true,
        });
    }
}

/// Turns `t = f(..); ..; x = t` into `x = f(..); ..`, as compilers leave it at the end of a loop.
pub(super) fn coalesce_moves(program: &mut Program, liveness: &Liveness) {
    for block in &mut program.blocks {
        let renames = find_renames(block, liveness);
        for Rename { from, to, definition, the_move } in renames {
            for (position, instruction) in (definition..).zip(&mut block.instructions[definition..=the_move]) {
                let shape = &mut instruction.shape;
                if position == definition {
                    shape.parts_mut().2.iter_mut().filter(|reg| **reg == from).for_each(|reg| *reg = to);
                } else {
                    shape.operands_mut().filter(|o| o.reg() == Some(from)).for_each(|o| *o = Operand::Reg(to));
                }
            }
        }
        block.instructions.retain(|instruction| moved(&instruction.shape).is_none_or(|(from, to)| from != to));
    }
}

struct Rename {
    from: Reg,
    to: Reg,
    definition: usize,
    the_move: usize,
}

/// A move further than this from the definition stays, which keeps the time linear.
const MAX_DISTANCE: usize = 256;

fn find_renames(block: &Block, liveness: &Liveness) -> Vec<Rename> {
    let mut last_read: HashMap<Reg, usize> = HashMap::new();
    for (position, instruction) in block.instructions.iter().enumerate() {
        last_read.extend(instruction.shape.operands().filter_map(Operand::reg).map(|reg| (reg, position)));
    }
    last_read.extend(block.terminator.operands().into_iter().filter_map(Operand::reg).map(|reg| (reg, usize::MAX)));

    let (mut written_at, mut read_at) = (HashMap::<Reg, usize>::new(), HashMap::<Reg, usize>::new());
    let mut renames = Vec::new();
    for (position, instruction) in block.instructions.iter().enumerate() {
        if let Some((from, to)) = moved(&instruction.shape)
            && let Some(&definition) = written_at.get(&from)
            && position - definition <= MAX_DISTANCE
            && moved(&block.instructions[definition].shape).is_none()
            && last_read[&from] == position
            && !liveness.is_live_after(&block.terminator, from)
            && read_at.get(&to).is_none_or(|&at| at <= definition)
            && written_at.get(&to).is_none_or(|&at| at < definition)
        {
            renames.push(Rename { from, to, definition, the_move: position });
        }
        read_at.extend(instruction.shape.operands().filter_map(Operand::reg).map(|reg| (reg, position)));
        written_at.extend(instruction.shape.results().iter().map(|&reg| (reg, position)));
    }
    renames
}

/// The source and the result of a move between registers.
fn moved(shape: &Shape) -> Option<(Reg, Reg)> {
    match shape {
        Shape::Compute { op, result, operands } if op.primitive()?.kind == Kind::Move => {
            Some((operands[0].reg()?, *result))
        }
        _ => None,
    }
}
