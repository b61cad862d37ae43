//! Chains: consecutive 32-bit computations that run as one step, a few warps at a time.
//!
//! Each result stays in the CPU's registers for the next operation, and goes to its slot only if something else reads
//! it. That saves most of the loads and stores, which are what limits a single operation.

mod route;
mod run;
mod schedule;

use std::collections::HashSet;

pub(super) use route::Route;
pub(super) use run::run;
pub(super) use schedule::gather_chains;

use super::compare::{Test, reduced};
use super::layout::Layout;
use super::registers::Slot;
use super::step::Step;
use crate::analysis::NanPayloads;
use crate::ir::{Instruction, Operand, Reg, Shape};
use crate::ops::{Kind, Primitive, Rounding, Type};

pub(super) struct Chain {
    /// The position of its route in each gang.
    number: usize,
    links: Box<[Link]>,
    /// Slots that are read as they were before the chain, but for those that never change.
    inputs: Box<[Slot]>,
    outputs: Box<[Slot]>,
    /// The same computations, for a watcher that must see each.
    pub steps: Box<[Step]>,
}

/// Replaces the value in hand.
#[derive(Clone, Copy)]
struct Link {
    /// What to take in hand first.
    start: Option<Term>,
    action: Action,
    b: Option<Term>,
    c: Option<Term>,
    /// What a selection reads or a comparison writes, and all ones if that is the opposite.
    predicate: Slot,
    inverts: u32,
    result: Option<Slot>,
}

#[derive(Clone, Copy)]
struct Term {
    slot: Slot,
    /// No earlier link has written the slot.
    is_input: bool,
}

/// What is done with `a`, the value in hand, and the link's terms.
#[derive(Clone, Copy, PartialEq)]
enum Action {
    Keep,
    Add,
    Double,
    Sub,
    /// `b - a`.
    SubFrom,
    Mul,
    Square,
    Div,
    /// `b / a`.
    DivInto,
    /// `a * b + c`.
    MulAdd,
    /// `b * c + a`.
    AddProduct,
    /// `a * a + c`.
    SquareAdd,
    /// `a * b + c`, rounded down.
    MulAddDown,
    Min,
    Max,
    Neg,
    Abs,
    Sqrt,
    Rcp,
    Rsqrt,
    Saturate,
    Exp2,
    Flush,
    Canonical,
    IntegerAdd,
    IntegerSub,
    IntegerMul,
    And,
    Or,
    Xor,
    Shl,
    Shr,
    FromInteger,
    /// `a` where the predicate holds, and else `b`.
    Select,
    // These write the predicate, and keep `a`.
    Equal,
    Less,
    Greater,
    LessOrEqual,
    GreaterOrEqual,
}

/// The action for when the operand at `held` is in hand, and the positions of the operands that are `b` and `c`.
fn action(Primitive { kind, ty, ftz }: Primitive, held: usize) -> Option<(Action, [Option<usize>; 2])> {
    use Action::*;
    let other = [1_usize.checked_sub(held), None];
    let (unary, either) = (|action| Some((action, [None; 2])), |action| Some((action, other)));
    match (kind, ty) {
        _ if ty.bits() != 32 => None,
        (Kind::Move, _) => unary(Keep),
        (Kind::Select, _) if held < 2 => either(Select),
        (Kind::Neg, Type::F32) => unary(Neg),
        (Kind::Abs, Type::F32) => unary(Abs),
        (Kind::Sqrt, Type::F32) => unary(Sqrt),
        (Kind::Rcp, Type::F32) => unary(Rcp),
        (Kind::Rsqrt, Type::F32) => unary(Rsqrt),
        (Kind::Exp2, Type::F32) => unary(Exp2),
        _ if ftz => None,
        (Kind::Add, Type::F32) => either(Add),
        (Kind::Sub, Type::F32) => either([Sub, SubFrom][held]),
        (Kind::Mul, Type::F32) => either(Mul),
        (Kind::Div, Type::F32) => either([Div, DivInto][held]),
        (Kind::Min, Type::F32) => either(Min),
        (Kind::Max, Type::F32) => either(Max),
        (Kind::Saturate, Type::F32) => unary(Saturate),
        (Kind::Mad, Type::F32) if held == 2 => Some((AddProduct, [Some(0), Some(1)])),
        (Kind::Mad, Type::F32) => Some((MulAdd, [other[0], Some(2)])),
        (Kind::MadRounded(Rounding::Down), Type::F32) if held < 2 => Some((MulAddDown, [other[0], Some(2)])),
        (Kind::Compare(comparison), Type::F32) => {
            let (test, swapped, _) = reduced(comparison, ty)?;
            either(match (test, swapped != (held == 1)) {
                (Test::Equal, _) => Equal,
                (Test::Less, false) => Less,
                (Test::Less, true) => Greater,
                (Test::LessOrEqual, false) => LessOrEqual,
                (Test::LessOrEqual, true) => GreaterOrEqual,
            })
        }
        _ if !ty.is_integer() => None,
        (Kind::Add, _) => either(IntegerAdd),
        (Kind::Sub, _) if held == 0 => either(IntegerSub),
        (Kind::Mul, _) => either(IntegerMul),
        (Kind::And, _) => either(And),
        (Kind::Or, _) => either(Or),
        (Kind::Xor, _) => either(Xor),
        (Kind::Shl, _) if held == 0 => either(Shl),
        (Kind::Shr, Type::U32 | Type::B32) if held == 0 => either(Shr),
        (Kind::Convert(Type::F32), Type::S32) => unary(FromInteger),
        _ => None,
    }
}

/// Whether an instruction can join a chain that has written `produced`.
///
/// Integers often have an affine form, which is cheaper still, so they only join if they depend on the chain.
fn can_join(instruction: &Instruction, produced: &HashSet<Reg>) -> bool {
    let Shape::Compute { op, operands, .. } = &instruction.shape else { return false };
    let depends = operands.iter().filter_map(|operand| operand.reg()).any(|reg| produced.contains(&reg));
    op.primitive().is_some_and(|primitive| {
        let is_float = primitive.ty == Type::F32 && !matches!(primitive.kind, Kind::Move | Kind::Select);
        (is_float || depends) && action(primitive, 0).is_some()
    })
}

/// How many of the first instructions form a chain.
pub(super) fn length(instructions: &[Instruction]) -> usize {
    let (mut produced, mut inputs) = (HashSet::new(), HashSet::new());
    let joins = |instruction: &&Instruction| {
        let joins = can_join(instruction, &produced);
        inputs.extend(
            instruction.shape.operands().filter(|operand| operand.reg().is_none_or(|reg| !produced.contains(&reg))),
        );
        produced.extend(instruction.shape.results());
        // A route has one bit for each input.
        joins && inputs.len() < u64::BITS as usize
    };
    instructions.iter().take(schedule::MAX_LENGTH).take_while(joins).count()
}

impl Chain {
    /// `is_needed` says whether a register is read after the chain.
    pub(super) fn new(
        number: usize,
        steps: Vec<Step>,
        layout: &Layout,
        payloads: &NanPayloads,
        is_needed: impl Fn(Reg) -> bool,
    ) -> Chain {
        let (mut links, mut inputs) = (Vec::<Link>::new(), Vec::new());
        // The link that ends each register's latest computation, and the register that is in hand.
        let (mut made, mut in_hand) = (Vec::<(Reg, usize)>::new(), None);
        for step in &steps {
            let (Shape::Compute { result, operands, .. }, Some(primitive)) = (&step.instruction.shape, step.primitive)
            else {
                continue;
            };
            let is_held = |position: usize| in_hand == Some(operands[position]);
            let held = (0..operands.len()).find(|&position| is_held(position) && action(primitive, position).is_some());
            let Some((mut chosen, mut positions)) = action(primitive, held.unwrap_or(0)) else { continue };
            let takes_itself = positions[0].is_some_and(|other| operands[other] == operands[held.unwrap_or(0)]);
            let of_itself =
                [(Action::Add, Action::Double), (Action::Mul, Action::Square), (Action::MulAdd, Action::SquareAdd)];
            if let Some((_, own)) = of_itself.into_iter().find(|&(general, _)| takes_itself && general == chosen) {
                (chosen, positions[0]) = (own, None);
            }
            let mut term = |position: usize| {
                let slot = layout.slot(operands[position]);
                let maker = made.iter().rfind(|&&(reg, _)| Operand::Reg(reg) == operands[position]);
                match maker {
                    Some(&(_, link)) => links[link].result = Some(slot),
                    None if inputs.contains(&slot)
                        || matches!(operands[position], Operand::Constant(..) | Operand::Parameter(..)) => {}
                    None => inputs.push(slot),
                }
                Term { slot, is_input: maker.is_none() }
            };
            let start = held.is_none().then(|| term(0));
            let [b, c] = positions.map(|position| position.map(&mut term));
            let (predicate, is_inverted) = match primitive.kind {
                Kind::Select => (layout.slot(operands[2]), held == Some(1)),
                Kind::Compare(test) => {
                    (step.result(), reduced(test, primitive.ty).is_some_and(|(.., inverted)| inverted))
                }
                _ => (Slot::default(), false),
            };
            let (inverts, is_comparison) =
                (u32::from(is_inverted).wrapping_neg(), matches!(primitive.kind, Kind::Compare(_)));
            let is_arithmetic = primitive.ty == Type::F32
                && !matches!(primitive.kind, Kind::Move | Kind::Select | Kind::Neg | Kind::Abs);
            let actions = [
                // `exp2` gives 1 for a subnormal either way.
                (primitive.ftz && chosen != Action::Exp2).then_some(Action::Flush),
                Some(chosen),
                primitive.ftz.then_some(Action::Flush),
                (is_arithmetic && !is_comparison && payloads.is_visible(*result)).then_some(Action::Canonical),
            ];
            let mut start = start;
            links.extend(actions.into_iter().flatten().map(|action| Link {
                start: start.take(),
                action,
                b,
                c,
                predicate,
                inverts,
                result: None,
            }));
            if is_comparison {
                in_hand = Some(operands[held.unwrap_or(0)]);
            } else {
                made.retain(|(reg, _)| reg != result);
                made.push((*result, links.len() - 1));
                in_hand = Some(Operand::Reg(*result));
            }
        }
        let mut outputs = Vec::new();
        for &(reg, link) in made.iter().filter(|&&(reg, _)| is_needed(reg)) {
            links[link].result = Some(layout.slot(Operand::Reg(reg)));
        }
        for slot in links.iter().filter_map(|link| link.result) {
            outputs.extend((!outputs.contains(&slot)).then_some(slot));
        }
        Chain { number, links: links.into(), inputs: inputs.into(), outputs: outputs.into(), steps: steps.into() }
    }
}
