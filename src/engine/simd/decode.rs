//! Prepares a program for the interpreter: a handler and slots for each instruction.

use std::collections::{HashMap, HashSet};

use super::chain::{Chain, Chaining, Leading, MAX_LEADING};
use super::collective::TunedCollective;
use super::lane_loop::LaneLoop;
use super::layout::Layout;
use super::memory::{self, AddressSlots};
use super::registers::{Slot, SlotSet};
use super::step::{Handler, MAX_ELEMENTS, Step};
use super::{Simd, arithmetic, fallback};
use crate::analysis::{ControlFlow, Dependence, Liveness, NanPayloads, hoist_invariants};
use crate::ir::{Block, BlockId, Instruction, Operand, Program, Reg, Shape, Terminator};

pub(super) struct DecodedBlock {
    pub steps: Box<[Step]>,
    /// The slot of its branch's condition.
    pub condition: Slot,
    /// What lanes need that wait at the block's start, and at its terminator.
    pub live: [SlotSet; 2],
    pub collective: Option<Box<TunedCollective>>,
    pub lane_loop: Option<Box<LaneLoop>>,
}

struct Decoder<'d> {
    layout: &'d Layout,
    payloads: NanPayloads,
    chaining: Chaining,
    accesses: u32,
    chains: usize,
    lane_loops: usize,
    /// What the prologue computes.
    hoisted: HashSet<Reg>,
}

impl Simd {
    /// `program` is a verified kernel after [`simplify`](crate::analysis::simplify).
    pub(crate) fn new(mut program: Program, control: &ControlFlow) -> Simd {
        let (payloads, chaining) = (NanPayloads::of(&program), Chaining(Dependence::of(&program, control)));
        let prologue = hoist_invariants(&mut program, &control.nesting);
        program.blocks.iter_mut().for_each(|block| chaining.gather(&mut block.instructions));
        let liveness = Liveness::of(&program);
        let layout = Layout::new(&program, &prologue, &liveness);
        let hoisted = prologue.iter().flat_map(|instruction| instruction.shape.results()).copied().collect();
        let mut decoder =
            Decoder { layout: &layout, payloads, chaining, accesses: 0, chains: 0, lane_loops: 0, hoisted };
        let blocks = program.block_ids().map(|id| decoder.block(&program, id, &liveness)).collect();
        Simd {
            prologue: prologue.iter().map(|instruction| decoder.step(instruction)).collect(),
            blocks,
            block_inputs: layout.inputs().filter(|(operand, _)| operand.changes_with_block()).collect(),
            zeroed: liveness
                .at_start(Program::ENTRY)
                .iter()
                .filter(|reg| !decoder.hoisted.contains(reg))
                .copied()
                .collect(),
            accesses: decoder.accesses,
            chains: decoder.chains,
            lane_loops: decoder.lane_loops,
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
        let steps: Vec<Step> = block.instructions.iter().map(|instruction| self.step(instruction)).collect();
        let lane_loop = LaneLoop::of(self.lane_loops, program, id, &steps, layout, liveness);
        self.lane_loops += usize::from(lane_loop.is_some());
        let is_live_after = |reg: Reg| liveness.is_live_after(terminator, reg);
        DecodedBlock {
            lane_loop: lane_loop.map(Box::new),
            steps: self.chained(steps, block, is_live_after),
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
            collective: TunedCollective::of(terminator, program, layout).map(Box::new),
        }
    }

    /// Replaces each run of steps that can be a chain by one step.
    fn chained(&mut self, steps: Vec<Step>, block: &Block, is_live_after: impl Fn(Reg) -> bool) -> Box<[Step]> {
        let (mut last_read, count) = (HashMap::new(), steps.len());
        for (position, instruction) in block.instructions.iter().enumerate() {
            last_read.extend(instruction.shape.operands().map(|operand| (operand, position)));
        }
        last_read.extend(block.terminator.operands().into_iter().map(|operand| (operand, count)));
        let (mut rest, mut chained) = (steps.into_iter(), Vec::new());
        while let instructions @ [first, ..] = &block.instructions[count - rest.len()..] {
            let members: Vec<Step> = rest.by_ref().take(self.chaining.length(instructions).max(1)).collect();
            if members.len() == 1 {
                chained.extend(members);
                continue;
            }
            let end = count - rest.len();
            let is_needed =
                |reg: Reg| is_live_after(reg) || last_read.get(&Operand::Reg(reg)).is_some_and(|&read| read >= end);
            let leading = self.take_leading(&mut chained, &members, is_needed);
            let chain = Box::new(Chain::new(self.chains, leading, members, (self.layout, &self.payloads), is_needed));
            self.chains += 1;
            chained.push(Step { handler: chain.handler(), chain: Some(chain), ..self.step(first) });
        }
        chained.into()
    }

    /// Takes the last steps, from the first load on that the chain of `members` might read in place.
    fn take_leading(&self, steps: &mut Vec<Step>, members: &[Step], is_needed: impl Fn(Reg) -> bool) -> Leading {
        let reads =
            |step: &Step, reg: Reg| step.instruction.shape.operands().any(|operand| operand == Operand::Reg(reg));
        let mut lendable = Vec::new();
        for (position, step) in steps.iter().enumerate().rev().take(MAX_LEADING) {
            match &step.instruction.shape {
                Shape::Load { access, results, .. } => {
                    let &[reg] = &results[..] else { continue };
                    let is_untouched =
                        |later: &Step| !reads(later, reg) && !later.instruction.shape.results().contains(&reg);
                    if memory::is_fixed(access, |operand| self.is_invariant(operand))
                        && !is_needed(reg)
                        && steps[position + 1..].iter().all(is_untouched)
                        && members.iter().any(|member| reads(member, reg))
                    {
                        lendable.push(position);
                    }
                }
                Shape::Compute { .. } if step.chain.is_none() => {}
                _ => break,
            }
        }
        let Some(&first) = lendable.last() else { return Leading::default() };
        Leading {
            steps: steps.split_off(first),
            lendable: lendable.iter().map(|position| 1 << (position - first)).sum(),
        }
    }

    /// Whether each thread finds the same value there in every block.
    fn is_invariant(&self, operand: Operand) -> bool {
        operand.reg().map_or(!operand.changes_with_block(), |reg| self.hoisted.contains(&reg))
    }

    fn step(&mut self, instruction: &Instruction) -> Step {
        let shape = &instruction.shape;
        let (handler, primitive): (Option<Handler>, _) = match shape {
            Shape::Compute { op, result, .. } => {
                (Some(arithmetic::handler(op, self.payloads.is_visible(*result))), op.primitive())
            }
            Shape::Load { .. } | Shape::Store { .. } | Shape::Atomic { .. } => {
                (memory::handler(shape, |operand| self.is_invariant(operand)), None)
            }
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
            chain: None,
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
