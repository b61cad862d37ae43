//! Prepares a program for the interpreter: a handler and slots for each instruction.

use std::collections::HashSet;

use super::collective::TunedCollective;
use super::layout::Layout;
use super::memory::{self, AddressSlots};
use super::registers::{Slot, SlotSet};
use super::step::{Handler, MAX_ELEMENTS, Step};
use super::{Simd, arithmetic, fallback};
use crate::analysis::{Liveness, NanPayloads, Nesting, hoist_invariants};
use crate::ir::{BlockId, Instruction, Operand, Program, Reg, Shape, Special, Terminator};

pub(super) struct DecodedBlock {
    pub steps: Box<[Step]>,
    /// The slot of its branch's condition.
    pub condition: Slot,
    /// What lanes need that wait at the block's start, and at its terminator.
    pub live: [SlotSet; 2],
    pub collective: Option<Box<TunedCollective>>,
}

struct Decoder<'d> {
    layout: &'d Layout,
    payloads: NanPayloads,
    accesses: u32,
}

impl Simd {
    /// `program` is a verified kernel after [`simplify`](crate::analysis::simplify).
    pub(crate) fn new(mut program: Program, nesting: &Nesting) -> Simd {
        let payloads = NanPayloads::of(&program);
        let prologue = hoist_invariants(&mut program, nesting);
        let liveness = Liveness::of(&program);
        let layout = Layout::new(&program, &prologue, &liveness);
        let mut decoder = Decoder { layout: &layout, payloads, accesses: 0 };
        let blocks = program.block_ids().map(|id| decoder.block(&program, id, &liveness)).collect();
        let changes_with_block =
            |(operand, _): &(Operand, Slot)| matches!(operand, Operand::Special(Special::Block(_) | Special::Sm));
        let hoisted: HashSet<&Reg> = prologue.iter().flat_map(|instruction| instruction.shape.results()).collect();
        Simd {
            prologue: prologue.iter().map(|instruction| decoder.step(instruction)).collect(),
            blocks,
            block_inputs: layout.inputs().filter(changes_with_block).collect(),
            zeroed: liveness.at_start(Program::ENTRY).iter().filter(|reg| !hoisted.contains(reg)).copied().collect(),
            accesses: decoder.accesses,
            program,
            layout,
        }
    }
}

impl Decoder<'_> {
    fn block(&mut self, program: &Program, id: BlockId, liveness: &Liveness) -> DecodedBlock {
        let (block, layout) = (program.block(id), self.layout);
        let terminator = &block.terminator;
        let read_by_terminator = terminator.operands().into_iter().filter_map(Operand::reg);
        DecodedBlock {
            steps: block.instructions.iter().map(|instruction| self.step(instruction)).collect(),
            condition: match terminator {
                Terminator::Branch { condition, .. } => layout.slot(*condition),
                _ => Slot::default(),
            },
            live: match liveness.everywhere() {
                Some(_) => [SlotSet::MAX; 2],
                None => [
                    layout.set_of(program, liveness.at_start(id).iter().copied()),
                    layout.set_of(program, liveness.after(terminator).chain(read_by_terminator)),
                ],
            },
            collective: TunedCollective::of(terminator, layout).map(Box::new),
        }
    }

    fn step(&mut self, instruction: &Instruction) -> Step {
        let shape = &instruction.shape;
        let (handler, primitive): (Option<Handler>, _) = match shape {
            Shape::Compute { op, result, .. } => {
                (Some(arithmetic::handler(op, self.payloads.is_visible(*result))), op.primitive())
            }
            Shape::Load { .. } | Shape::Store { .. } | Shape::Atomic { .. } => (memory::handler(shape), None),
            Shape::Fence(_) => (Some(fallback::fence), None),
            Shape::Service { .. } => (None, None),
        };
        let address = shape.access().map(|access| {
            self.accesses += 1;
            AddressSlots::new(access, self.layout, self.accesses - 1)
        });
        let in_address = shape.access().map_or(0, |access| access.address.operands().count());
        Step {
            handler: handler.unwrap_or(fallback::thread_by_thread),
            operands: self.slots(shape.operands().skip(in_address)),
            results: self.slots(shape.results().iter().copied().map(Operand::Reg)),
            primitive,
            address: address.unwrap_or_default(),
            instruction: Box::new(instruction.clone()),
        }
    }

    fn slots(&self, operands: impl Iterator<Item = Operand>) -> [Slot; MAX_ELEMENTS] {
        let (mut slots, mut last) = (operands.map(|operand| self.layout.slot(operand)), Slot::default());
        std::array::from_fn(|_| {
            last = slots.next().unwrap_or(last);
            last
        })
    }
}
