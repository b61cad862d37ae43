//! Where split lanes meet again: each block's immediate post-dominator.
//!
//! Lanes that leave by a guarded `ret` or `exit`, trap, or enter an endless loop never come back, so those paths do
//! not keep the others apart.

use petgraph::graph::{DiGraph, NodeIndex};

use super::Nesting;
use super::dominators::immediate_dominators;
use crate::ir::{BlockId, Program, Terminator};

pub(super) fn joins(program: &Program, nesting: &Nesting) -> Vec<Option<BlockId>> {
    let node = |block: BlockId| NodeIndex::new(block.index());
    let end = NodeIndex::new(program.blocks.len());
    let mut reversed = DiGraph::<(), ()>::new();
    for _ in 0..=program.blocks.len() {
        reversed.add_node(());
    }
    let mut side_exits = vec![false; program.blocks.len()];
    for block in &program.blocks {
        if let Terminator::Branch { targets, .. } = block.terminator {
            for target in targets {
                side_exits[target.index()] = program.block(target).issues.is_empty()
                    && program.block(target).terminator_site == block.terminator_site;
            }
        }
    }
    for &id in &nesting.order {
        let terminator = &program.block(id).terminator;
        for &next in terminator.successors() {
            reversed.add_edge(node(next), node(id), ());
        }
        if matches!(terminator, Terminator::Exit | Terminator::Return) && !side_exits[id.index()] {
            reversed.add_edge(end, node(id), ());
        }
    }

    let ordinary = immediate_dominators(&reversed, end);
    let is_stranded = |block: BlockId| ordinary[block.index()].is_none();
    // A loop with no ordinary way out still reconverges inside, so its last block gets a way to the end.
    let latches = nesting.loops.iter().filter_map(|a_loop| nesting.blocks_of(a_loop).last().copied());
    let mut covered = vec![false; program.blocks.len()];
    for (a_loop, latch) in nesting.loops.iter().zip(latches) {
        if is_stranded(latch) && !covered[latch.index()] {
            reversed.add_edge(end, node(latch), ());
            nesting.blocks_of(a_loop).iter().for_each(|block| covered[block.index()] = true);
        }
    }
    // So does the last block of a function that ends in a trap or a guarded exit.
    if let Some(&last) = nesting.order.iter().filter(|&&block| is_stranded(block)).max() {
        reversed.add_edge(end, node(last), ());
    }
    let stranded = immediate_dominators(&reversed, end);

    let join = |block: BlockId| {
        let found = ordinary[block.index()].or(stranded[block.index()])?;
        (found != end).then(|| BlockId(found.index() as u32))
    };
    program.block_ids().map(join).collect()
}
