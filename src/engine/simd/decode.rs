//! Prepares a program for the interpreter: slots for registers and constants, and a handler for each instruction.

use std::collections::HashMap;
use std::ops::Range;

use super::memory::{self, AddressSlots};
use super::registers::{Slot, SlotCount, SlotSet};
use super::step::{Handler, MAX_ELEMENTS, Step};
use super::{Simd, arithmetic, fallback};
use crate::analysis::{Liveness, Slots};
use crate::ir::{BlockId, Instruction, Operand, Program, Reg, Shape, Special, Terminator};
use crate::ops::Class;
use crate::simt::thread::host_fence;

pub(super) struct DecodedBlock {
    pub steps: Range<usize>,
    /// The slot of its branch's condition.
    pub condition: Slot,
    /// What lanes need that wait at the block's start, and at its terminator.
    pub live: [SlotSet; 2],
}

/// The slot of every operand. In each class the registers come first, then a scratch slot, then the inputs that differ
/// between threads, and last those that do not.
pub(super) struct Layout {
    registers: Vec<Slot>,
    scratch: [Slot; 3],
    inputs: HashMap<Operand, Slot>,
    pub counts: [SlotCount; 3],
}

const THREAD_INPUTS: [Special; 5] =
    [Special::Thread(0), Special::Thread(1), Special::Thread(2), Special::Lane, Special::Warp];

impl Layout {
    fn new(program: &Program, liveness: &Liveness) -> Layout {
        let slots = Slots::assign(program, liveness);
        let classes = [Class::Pred, Class::B32, Class::B64];
        let mut layout = Layout {
            registers: (0..)
                .zip(&program.registers)
                .map(|(reg, &class)| Slot::new(class, slots.of(Reg(reg))))
                .collect(),
            scratch: classes.map(|class| Slot::new(class, slots.count(class))),
            inputs: HashMap::new(),
            counts: classes.map(|class| SlotCount { varying: 0, all: slots.count(class) + 1 }),
        };
        let by_instructions = program.instructions().flat_map(|instruction| instruction.shape.operands());
        let by_terminators = program.blocks.iter().flat_map(|block| block.terminator.operands());
        let inputs = by_instructions.chain(by_terminators).filter(|operand| operand.reg().is_none());
        let (varying, uniform): (Vec<Operand>, Vec<Operand>) =
            inputs.partition(|operand| matches!(operand, Operand::Special(special) if THREAD_INPUTS.contains(special)));
        layout.add_inputs(program, varying);
        layout.counts.iter_mut().for_each(|count| count.varying = count.all);
        layout.add_inputs(program, uniform.into_iter().chain([Self::ZERO]));
        layout
    }

    /// Stands in for the index of an address that has none.
    pub(super) const ZERO: Operand = Operand::Constant(Class::B32, 0);

    fn add_inputs(&mut self, program: &Program, operands: impl IntoIterator<Item = Operand>) {
        for operand in operands {
            self.inputs.entry(operand).or_insert_with(|| {
                let class = program.class_of(operand);
                let count = &mut self.counts[class as usize].all;
                *count += 1;
                Slot::new(class, *count - 1)
            });
        }
    }

    #[inline]
    pub(super) fn slot(&self, operand: Operand) -> Slot {
        match operand {
            Operand::Reg(reg) => self.registers[reg.index()],
            _ => self.inputs[&operand],
        }
    }

    #[inline(always)]
    pub(super) fn scratch(&self, class: Class) -> Slot {
        self.scratch[class as usize]
    }

    pub(super) fn inputs(&self) -> impl Iterator<Item = (Operand, Slot)> {
        self.inputs.iter().map(|(&operand, &slot)| (operand, slot))
    }

    fn set_of(&self, program: &Program, registers: impl Iterator<Item = Reg>) -> SlotSet {
        let mut set = SlotSet::default();
        let has_lanes = |reg: &Reg| program.registers[reg.index()] != Class::Pred;
        registers.filter(has_lanes).for_each(|reg| set.insert(self.registers[reg.index()]));
        set
    }

    fn list(&self, operands: impl Iterator<Item = Operand>) -> [Slot; MAX_ELEMENTS] {
        let (mut slots, mut last) = (operands.map(|operand| self.slot(operand)), Slot::default());
        std::array::from_fn(|_| {
            last = slots.next().unwrap_or(last);
            last
        })
    }
}

impl Simd {
    /// `program` is a kernel after [`simplify`](crate::analysis::simplify).
    pub(crate) fn new(program: Program) -> Simd {
        let liveness = Liveness::of(&program);
        let layout = Layout::new(&program, &liveness);
        let (mut steps, mut accesses) = (Vec::new(), 0);
        let mut decode_block = |id: BlockId| {
            let (block, first_step) = (program.block(id), steps.len());
            steps.extend(block.instructions.iter().map(|instruction| decode(instruction, &layout, &mut accesses)));
            let terminator = &block.terminator;
            let read_by_terminator = terminator.operands().into_iter().filter_map(Operand::reg);
            DecodedBlock {
                steps: first_step..steps.len(),
                condition: match terminator {
                    Terminator::Branch { condition, .. } => layout.slot(*condition),
                    _ => Slot::default(),
                },
                live: [
                    layout.set_of(&program, liveness.at_start(id).iter().copied()),
                    layout.set_of(&program, liveness.after(terminator).chain(read_by_terminator)),
                ],
            }
        };
        let blocks = program.block_ids().map(&mut decode_block).collect();
        let changes_with_block =
            |(operand, _): &(Operand, Slot)| matches!(operand, Operand::Special(Special::Block(_) | Special::Sm));
        let block_inputs = layout.inputs().filter(changes_with_block).collect();
        let zeroed = liveness.at_start(Program::ENTRY).to_vec();
        Simd { program, layout, steps, blocks, block_inputs, zeroed, accesses }
    }
}

fn decode(instruction: &Instruction, layout: &Layout, accesses: &mut u32) -> Step {
    let shape = &instruction.shape;
    let (handler, primitive): (Option<Handler>, _) = match shape {
        Shape::Compute { op, .. } => (Some(arithmetic::handler(op)), op.primitive()),
        Shape::Load { .. } | Shape::Store { .. } | Shape::Atomic { .. } => (memory::handler(shape), None),
        Shape::Fence(_) => (
            Some(|_, step, _| {
                if let Shape::Fence(kind) = step.instruction.shape {
                    host_fence(kind);
                }
                Ok(())
            }),
            None,
        ),
        Shape::Service { .. } => (None, None),
    };
    let address = shape.access().map(|access| {
        *accesses += 1;
        AddressSlots::new(access, layout, *accesses - 1)
    });
    let in_address = shape.access().map_or(0, |access| access.address.operands().count());
    Step {
        handler: handler.unwrap_or(fallback::thread_by_thread),
        operands: layout.list(shape.operands().skip(in_address)),
        results: layout.list(shape.results().iter().copied().map(Operand::Reg)),
        primitive,
        address: address.unwrap_or_default(),
        instruction: Box::new(instruction.clone()),
    }
}
