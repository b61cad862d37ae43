//! Runs a loop one lane after another, when too few lanes are left in it to pay for vectors.
//!
//! It takes loops of one basic block that only read memory, so the order cannot be seen. For the same reason it can
//! drop all that it has done if a lane meets anything unusual, and leave that to the ordinary steps.

use std::collections::HashMap;

use super::SimdGang;
use super::layout::Layout;
use super::memory::{AddressSlots, is_dense};
use super::registers::Slot;
use super::step::Step;
use crate::analysis::Liveness;
use crate::ir::{BlockId, Operand, Program, Reg, Shape, Space, Terminator};
use crate::memory::Region;
use crate::ops::{Class, Kind, Lane, MAX_OPERANDS, Op, Primitive, Type, WARP_SIZE};
use crate::simt::{BlockContext, Mask, Target};

/// An index into the values of one lane, which needs no bounds check.
type Local = u8;
type Locals = [u64; 1 << Local::BITS];
/// Operations in one call, after which the scheduler looks at the clock.
const MAX_WORK: usize = 1 << 16;
/// Even a loop without gathers is quicker this way when so few lanes are left in the average warp.
const FEW_LANES: usize = 2;
/// How many iterations are left to the ordinary steps after a try has been dropped, and after one that has not paid.
const PAUSES: [u32; 2] = [1 << 10, 1 << 5];
/// Starting a lane costs about as much as this many operations.
const LANE_START: usize = 20;

pub(super) struct LaneLoop {
    /// The position of its pause in each gang.
    number: usize,
    operations: Box<[Operation]>,
    inputs: Box<[Place]>,
    /// The registers that are written and read later, first those that the code after the loop needs.
    outputs: Box<[Place]>,
    final_outputs: usize,
    /// The inputs that are parts of addresses.
    addresses: Box<[Slot]>,
    condition: Place,
    /// What the condition is while the loop goes on.
    repeats_on: u64,
}

#[derive(Clone, Copy)]
struct Place {
    class: Class,
    slot: Slot,
    local: Local,
}

struct Operation {
    shape: Shape,
    slots: AddressSlots,
    operands: [Local; MAX_OPERANDS],
    result: Local,
}

/// An operation for one call. The commonest have cases of their own, which save a call and most of the address.
#[repr(u8)]
enum Ready<'c> {
    Add {
        result: Local,
        a: Local,
        b: Local,
        mask: u64,
    },
    Fma {
        result: Local,
        operands: [Local; MAX_OPERANDS],
    },
    Apply {
        result: Local,
        operands: [Local; MAX_OPERANDS],
        op: &'c Op,
    },
    /// Four bytes at a 64-bit address without an index, and with one.
    LoadWord {
        result: Local,
        base: Local,
        region: Region<'c>,
        slots: &'c AddressSlots,
        offset: u64,
    },
    LoadIndexed {
        result: Local,
        base: Local,
        index: Local,
        region: Region<'c>,
        slots: &'c AddressSlots,
    },
    Load {
        result: Local,
        base: Local,
        index: Local,
        region: Region<'c>,
        slots: &'c AddressSlots,
        mask: u64,
    },
}

impl LaneLoop {
    pub(super) fn of(
        number: usize,
        program: &Program,
        id: BlockId,
        steps: &[Step],
        layout: &Layout,
        liveness: &Liveness,
    ) -> Option<LaneLoop> {
        let terminator @ Terminator::Branch { condition, targets, .. } = &program.block(id).terminator else {
            return None;
        };
        let side = targets.iter().position(|&target| target == id)?;
        let (mut places, mut inputs, mut operations, mut written) =
            (HashMap::new(), Vec::new(), Vec::new(), Vec::new());
        let mut place = |operand: Operand, is_read: bool| {
            let new = Place {
                class: program.class_of(operand),
                slot: layout.slot(operand),
                local: places.len().try_into().ok()?,
            };
            Some(*places.entry(operand).or_insert_with(|| {
                inputs.extend(is_read.then_some((operand, new)));
                new
            }))
        };
        for step in steps {
            let shape = &step.instruction.shape;
            let is_suited = match shape {
                Shape::Load { access, signed, .. } => !signed && access.is_plain() && access.space != Space::Local,
                _ => matches!(shape, Shape::Compute { .. }),
            };
            let (&[reg], true) = (shape.results(), is_suited) else { return None };
            let mut operands = [place(Layout::ZERO, true)?.local; MAX_OPERANDS];
            for (local, operand) in operands.iter_mut().zip(shape.operands()) {
                *local = place(operand, true)?.local;
            }
            let result = place(Operand::Reg(reg), false)?;
            written.extend(written.iter().all(|&(known, _)| known != reg).then_some((reg, result)));
            operations.push(Operation { shape: shape.clone(), slots: step.address, operands, result: result.local });
        }
        let (condition, operations) = (place(*condition, true)?, by_depth(operations));
        let is_final = |reg: Reg| liveness.at_start(targets[1 - side]).binary_search(&reg).is_ok();
        written.retain(|&(reg, _)| liveness.is_live_after(terminator, reg));
        written.sort_by_key(|&(reg, _)| !is_final(reg));
        let accesses = || steps.iter().filter_map(|step| step.instruction.shape.access());
        let is_address =
            |operand: Operand| accesses().any(|access| access.address.operands().any(|part| part == operand));
        Some(LaneLoop {
            number,
            operations,
            addresses: inputs.iter().filter(|input| is_address(input.0)).map(|input| input.1.slot).collect(),
            inputs: inputs.into_iter().map(|input| input.1).collect(),
            final_outputs: written.iter().filter(|&&(reg, _)| is_final(reg)).count(),
            outputs: written.into_iter().map(|output| output.1).collect(),
            condition,
            repeats_on: (side == 0).into(),
        })
    }

    /// Runs at least one iteration in each active lane, or else changes nothing and gives `None`.
    #[inline(always)]
    pub(super) fn try_run<'a>(&self, gang: &SimdGang<'a>, context: &BlockContext<'a>) -> Option<()> {
        let (registers, pause) = (&gang.registers, &gang.pauses[self.number]);
        if is_dense(*registers.active())
            || registers.active().count() > FEW_LANES * registers.warp_set().count_ones() as usize
                && registers.regularity(&self.addresses).is_affine()
        {
            return None;
        }
        if pause.replace(pause.get().saturating_sub(1)) > 0 {
            return None;
        }
        let work = self.run(gang, context);
        pause.set(
            work.map_or(PAUSES[0], |work| if work < LANE_START * registers.active().count() { PAUSES[1] } else { 0 }),
        );
        work.map(drop)
    }

    /// Gives the number of operations that it has run.
    #[inline(never)]
    fn run<'a>(&self, gang: &SimdGang<'a>, context: &BlockContext<'a>) -> Option<usize> {
        let (registers, mut locals) = (&gang.registers, [0; _]);
        let mut operations: Vec<Ready> = self.operations.iter().filter_map(|operation| operation.ready(gang)).collect();
        let mut own_inputs = Vec::with_capacity(self.inputs.len());
        for &input in &self.inputs {
            let is_written = || self.operations.iter().any(|operation| operation.result == input.local);
            match (input.class != Class::Pred).then(|| registers.uniform(input.slot)).flatten() {
                Some(value) if !is_written() => locals[usize::from(input.local)] = value,
                _ => own_inputs.push(input),
            }
        }
        let mut results = Vec::with_capacity(registers.active().count() * self.final_outputs);
        let (mut repeating, mut work) = (Mask::NONE, 0);
        for thread in registers.active().threads() {
            for &Place { class, slot, local } in &own_inputs {
                locals[usize::from(local)] = registers.value(class, slot, thread);
            }
            let goes_on = loop {
                iterate(&mut operations, &mut locals, gang, context)?;
                work += operations.len() + 1;
                let goes_on = locals[usize::from(self.condition.local)] == self.repeats_on;
                if !goes_on || work > MAX_WORK {
                    break goes_on;
                }
            };
            let needed = if goes_on { &self.outputs[..] } else { &self.outputs[..self.final_outputs] };
            for place in needed {
                results.push((thread, place, locals[usize::from(place.local)]));
            }
            repeating |= Mask::in_warp(thread / WARP_SIZE, u32::from(goes_on) << (thread % WARP_SIZE));
        }
        for (thread, place, value) in results {
            registers.set_value(place.class, place.slot, thread, value);
        }
        registers.write_predicate(self.condition.slot, repeating ^ Mask::all_if(self.repeats_on == 0));
        Some(work)
    }
}

/// Puts each operation as early as it can be, so that loads which miss the cache stand side by side and overlap.
fn by_depth(operations: Vec<Operation>) -> Box<[Operation]> {
    let [mut written, mut read]: [Locals; 2] = [[0; _]; 2];
    let with_depth = |operation: Operation| {
        let (operands, result) = (operation.operands.map(usize::from), usize::from(operation.result));
        let depth =
            operands.iter().fold(written[result].max(read[result]), |depth, &operand| depth.max(written[operand])) + 1;
        operands.into_iter().for_each(|operand| read[operand] = read[operand].max(depth));
        written[result] = depth;
        (depth, operation)
    };
    let mut operations: Vec<(u64, Operation)> = operations.into_iter().map(with_depth).collect();
    operations.sort_by_key(|&(depth, _)| depth);
    operations.into_iter().map(|(_, operation)| operation).collect()
}

impl Operation {
    fn ready<'c>(&'c self, gang: &SimdGang) -> Option<Ready<'c>> {
        let (&Operation { ref shape, ref slots, operands, result }, region) = (self, Region::EMPTY);
        let [a, b, ..] = operands;
        Some(match (shape, if let Shape::Compute { op, .. } = shape { op.primitive() } else { None }) {
            (Shape::Compute { op, .. }, Some(Primitive { kind: Kind::Add, ty, .. })) if ty.is_integer() => {
                Ready::Add { result, a, b, mask: op.result_class().mask() }
            }
            (_, Some(Primitive { kind: Kind::Mad, ty: Type::F32, ftz: false })) => Ready::Fma { result, operands },
            (Shape::Compute { op, .. }, _) => Ready::Apply { result, operands, op },
            (shape, _) => match (shape.access()?, gang.engine.program.class_of(shape.access()?.address.base)) {
                (access, Class::B64) if access.address.index.is_none() && access.bytes() == 4 => {
                    Ready::LoadWord { result, base: a, region, slots, offset: slots.displacement(0) }
                }
                (access, Class::B64) if access.bytes() == 4 => {
                    Ready::LoadIndexed { result, base: a, index: b, region, slots }
                }
                (_, class) => Ready::Load { result, base: a, index: b, region, slots, mask: class.mask() },
            },
        })
    }
}

#[inline(always)]
fn iterate<'c, 'a>(
    operations: &mut [Ready<'c>],
    locals: &mut Locals,
    gang: &SimdGang<'a>,
    context: &'c BlockContext<'a>,
) -> Option<()> {
    for operation in operations {
        let get = |local: Local| locals[usize::from(local)];
        let word = |region: &Region, address: u64| {
            region.view.get::<u32>(address.wrapping_sub(region.start)).filter(|_| address.is_multiple_of(4))
        };
        match *operation {
            Ready::Add { result, a, b, mask } => locals[usize::from(result)] = get(a).wrapping_add(get(b)) & mask,
            Ready::Fma { result, operands: [a, b, c, _] } => {
                let [a, b, c] = [a, b, c].map(|local| <f32 as Lane>::from_bits(get(local)));
                locals[usize::from(result)] = a.mul_add(b, c).into_bits();
            }
            Ready::Apply { result, operands, op } => locals[usize::from(result)] = op.apply(operands.map(get)),
            Ready::LoadWord { result, base, ref mut region, slots, offset } => {
                let address = get(base).wrapping_add(offset);
                let Some(value) = word(region, address) else {
                    locals[usize::from(result)] = load(region, slots, address, gang, context)?;
                    continue;
                };
                locals[usize::from(result)] = value.into();
            }
            Ready::LoadIndexed { result, base, index, ref mut region, slots } => {
                let address = get(base).wrapping_add(slots.displacement(get(index) as u32));
                let Some(value) = word(region, address) else {
                    locals[usize::from(result)] = load(region, slots, address, gang, context)?;
                    continue;
                };
                locals[usize::from(result)] = value.into();
            }
            Ready::Load { result, base, index, ref mut region, slots, mask } => {
                let address = get(base).wrapping_add(slots.displacement(get(index) as u32)) & mask;
                let quick = word(region, address).filter(|_| slots.bytes == 4).map(u64::from);
                locals[usize::from(result)] = quick.or_else(|| load(region, slots, address, gang, context))?;
            }
        }
    }
    Some(())
}

/// Any one element, unless it is misaligned, out of bounds or in a thread's own memory. Remembers where it was.
#[inline(never)]
fn load<'c, 'a>(
    region: &mut Region<'c>,
    slots: &AddressSlots,
    address: u64,
    gang: &SimdGang<'a>,
    context: &'c BlockContext<'a>,
) -> Option<u64> {
    let Target { start, view, thread_stride: 0, .. } = gang.target(slots, address, false, context) else { return None };
    *region = Region { start, view };
    view.load(address.wrapping_sub(start), slots.bytes).filter(|_| address.is_multiple_of(slots.bytes.into()))
}
