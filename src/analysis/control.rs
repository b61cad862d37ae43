//! What the scheduler must know about each block.

use super::{Nesting, polling, reconvergence};
use crate::ir::{BlockId, Program, Terminator};

#[derive(Debug)]
pub(crate) struct ControlFlow {
    pub nesting: Nesting,
    blocks: Vec<BlockFacts>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct BlockFacts {
    /// Where lanes that part at the end of this block meet again.
    pub join: Option<BlockId>,
    /// The block heads a loop that may be waiting for another thread.
    pub polls: bool,
    /// The side of its branch that is one block, which then jumps to the other side. Every guard is such a detour.
    pub detour: Option<u8>,
    /// Its share of a time slice.
    pub cost: i32,
}

impl ControlFlow {
    pub(crate) fn of(program: &Program) -> ControlFlow {
        let callees = program.blocks.iter().filter_map(|block| match block.terminator {
            Terminator::Call { callee, .. } => Some(callee),
            _ => None,
        });
        let roots: Vec<BlockId> = [Program::ENTRY].into_iter().chain(callees).collect();
        let nesting = Nesting::of(&roots, |block| program.block(block).terminator.successors());
        let joins = reconvergence::joins(program, &nesting);
        let polling = polling::headers(program, &nesting, &joins);
        let facts = |id: BlockId| BlockFacts {
            join: joins[id.index()],
            polls: polling[id.index()],
            detour: detour(program, id, joins[id.index()]),
            cost: program.block(id).instructions.len().min(1 << 20) as i32 + 1,
        };
        ControlFlow { blocks: program.block_ids().map(facts).collect(), nesting }
    }

    #[inline(always)]
    pub(crate) fn block(&self, id: BlockId) -> BlockFacts {
        self.blocks[id.index()]
    }

    pub(crate) fn polls(&self) -> bool {
        self.blocks.iter().any(|block| block.polls)
    }
}

fn detour(program: &Program, id: BlockId, join: Option<BlockId>) -> Option<u8> {
    let Terminator::Branch { targets, .. } = program.block(id).terminator else { return None };
    let is_detour = |&side: &u8| {
        let (own, other) = (targets[usize::from(side)], targets[usize::from(1 - side)]);
        join == Some(other)
            && own != other
            && matches!(program.block(own).terminator, Terminator::Jump(next) if next == other)
    };
    (0..2).find(is_detour)
}
