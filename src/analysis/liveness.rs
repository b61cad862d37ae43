//! Which registers still matter at the start of each block.

use crate::ir::{BlockId, Operand, Program, Reg, Terminator};

#[derive(Debug)]
pub(crate) struct Liveness {
    /// Sorted, for each block. One more entry stands for "a function has returned".
    live_in: Vec<Vec<Reg>>,
}

impl Liveness {
    /// Walks back from each use, so the time is in line with the size of the answer.
    pub(crate) fn of(program: &Program) -> Liveness {
        let returned = program.blocks.len();
        let mut predecessors = vec![Vec::new(); returned + 1];
        let mut read_in = vec![Vec::new(); program.registers.len()];
        let mut written_in = vec![Vec::new(); program.registers.len()];
        for (index, block) in program.blocks.iter().enumerate() {
            let mut step = |operands: &mut dyn Iterator<Item = Operand>, results: &[Reg]| {
                for reg in operands.filter_map(Operand::reg) {
                    if written_in[reg.index()].last() != Some(&index) {
                        read_in[reg.index()].push(index);
                    }
                }
                results.iter().for_each(|reg| written_in[reg.index()].push(index));
            };
            for instruction in &block.instructions {
                step(&mut instruction.shape.operands(), instruction.shape.results());
            }
            step(&mut block.terminator.operands().into_iter(), block.terminator.results());
            followers(&block.terminator, returned).for_each(|next| predecessors[next].push(index));
            if let Terminator::Call { next, .. } = block.terminator {
                predecessors[next.index()].push(returned);
            }
        }

        let mut live_in = vec![Vec::new(); returned + 1];
        let mut last_written = vec![None; returned + 1];
        for (reg, (mut pending, writers)) in (0..).map(Reg).zip(read_in.into_iter().zip(written_in)) {
            writers.into_iter().for_each(|block| last_written[block] = Some(reg));
            while let Some(block) = pending.pop() {
                if live_in[block].last() != Some(&reg) {
                    live_in[block].push(reg);
                    pending.extend(predecessors[block].iter().filter(|&&before| last_written[before] != Some(reg)));
                }
            }
        }
        Liveness { live_in }
    }

    pub(crate) fn at_start(&self, block: BlockId) -> &[Reg] {
        &self.live_in[block.index()]
    }

    /// For each register, whether it is written in one place, which every path to a use passes.
    pub(crate) fn written_once(&self, program: &Program) -> Vec<bool> {
        let mut writes = vec![0_usize; program.registers.len()];
        let by_instructions = program.instructions().flat_map(|instruction| instruction.shape.results());
        let by_terminators = program.blocks.iter().flat_map(|block| block.terminator.results());
        let by_default = self.at_start(Program::ENTRY);
        by_instructions.chain(by_terminators).chain(by_default).for_each(|reg| writes[reg.index()] += 1);
        writes.into_iter().map(|writes| writes == 1).collect()
    }

    /// The registers that matter after the terminator, some of them more than once.
    pub(crate) fn after<'a>(&'a self, terminator: &'a Terminator) -> impl Iterator<Item = Reg> + 'a {
        followers(terminator, self.live_in.len() - 1).flat_map(|next| self.live_in[next].iter().copied())
    }

    pub(crate) fn is_live_after(&self, terminator: &Terminator, reg: Reg) -> bool {
        followers(terminator, self.live_in.len() - 1).any(|next| self.live_in[next].binary_search(&reg).is_ok())
    }
}

/// Where control really goes next. A return may lead to any call's continuation.
fn followers(terminator: &Terminator, returned: usize) -> impl Iterator<Item = usize> {
    let (blocks, other) = match terminator {
        Terminator::Call { callee, .. } => (&[][..], Some(callee.index())),
        Terminator::Return => (&[][..], Some(returned)),
        _ => (terminator.successors(), None),
    };
    blocks.iter().map(|block| block.index()).chain(other)
}
