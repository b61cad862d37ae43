//! Runs a chain.

use bytemuck::{Zeroable, cast};
use wide::{f32x16, i32x16, u32x16};

use super::super::SimdGang;
use super::super::float::{Float, exp2, fused_down};
use super::super::registers::{RegisterFile, Storage};
use super::super::step::Step;
use super::super::vectors::{Warp, Warp32, lanes_where};
use super::Action;
use super::route::{Ending, Leg};
use crate::ops::{Rounding, WARP_SIZE};
use crate::simt::{BlockContext, Failure, GANG_WARPS, bits};

/// As many warps as fill eight of the CPU's vector registers.
const WARPS: usize = if cfg!(target_feature = "avx512f") {
    4
} else if cfg!(target_feature = "avx") {
    2
} else {
    1
};
/// One bit for the first warp of each set.
const FIRST_WARPS: u32 = ((1 << GANG_WARPS) - 1) / ((1 << WARPS) - 1);

/// The value in hand, for a set of warps.
type Hand<const N: usize> = [[f32x16; 2]; N];

pub(in super::super) fn run(gang: &SimdGang, step: &Step, _: &BlockContext) -> Result<(), Failure> {
    let (registers, Some(chain)) = (&gang.registers, &step.chain) else { return Ok(()) };
    let legs = gang.routes[chain.number].ready(chain, registers);
    // Idle warps are run too where that makes whole sets. Nothing that they need is changed.
    let warps = u32::from(registers.warp_set());
    let sets = (0..WARPS).fold(0, |sets, shift| sets | warps >> shift) & FIRST_WARPS;
    if 2 * warps.count_ones() > sets.count_ones() * WARPS as u32 {
        on_sets::<WARPS>(registers, &legs, sets);
    } else {
        on_sets::<1>(registers, &legs, warps);
    }
    chain.outputs.iter().for_each(|&slot| _ = registers.overwrite::<Warp32>(slot));
    Ok(())
}

/// Sets each vector in hand, from itself and from the same part of the leg's terms.
macro_rules! each {
    (($hand:ident, $leg:ident, $storage:ident, $first:ident), $vector:ty, |$a:pat_param $(, $term:ident)*| $result:expr) => {
        for (_warp, held) in $hand.iter_mut().enumerate() {
            $(let $term = $storage.row($leg.$term[$first + _warp]).get();)*
            for part in 0..2 {
                let $a: $vector = cast(held[part]);
                $(let $term: $vector = cast($term.0[part]);)*
                held[part] = cast($result);
            }
        }
    };
}

/// Runs `N` warps from each of `firsts` on.
#[inline(never)]
fn on_sets<const N: usize>(registers: &RegisterFile, legs: &[Leg], firsts: u32) {
    let (storage, mut hand) = (registers.storage(), Hand::<N>::zeroed());
    for first in bits(firsts) {
        let first = first % GANG_WARPS / N * N;
        for leg in legs {
            macro_rules! set {
                ($($rest:tt)*) => { each!((hand, leg, storage, first), $($rest)*) };
            }
            macro_rules! compare {
                ($method:ident) => {{
                    let words = registers.predicate_words(leg.predicate);
                    for (offset, a) in hand.iter().enumerate() {
                        let (warp, b): (_, [f32x16; 2]) =
                            (first + offset, cast(storage.row(leg.b[first + offset]).get()));
                        let holds = lanes_where(
                            #[inline(always)]
                            |part| a[part].$method(b[part]),
                        ) ^ leg.inverts;
                        words[warp].update(|word| word ^ (word ^ holds) & registers.active().warp(warp));
                    }
                }};
            }
            if leg.starts {
                set!(f32x16, |_, start| start);
            }
            match leg.action {
                Action::Keep => {}
                Action::Add => set!(f32x16, |a, b| a + b),
                Action::Double => set!(f32x16, |a| a + a),
                Action::Sub => set!(f32x16, |a, b| a - b),
                Action::SubFrom => set!(f32x16, |a, b| b - a),
                Action::Mul => set!(f32x16, |a, b| a * b),
                Action::Square => set!(f32x16, |a| a * a),
                Action::Div => set!(f32x16, |a, b| a / b),
                Action::DivInto => set!(f32x16, |a, b| b / a),
                Action::MulAdd => set!(f32x16, |a, b, c| a.fused(b, c)),
                Action::AddProduct => set!(f32x16, |a, b, c| b.fused(c, a)),
                Action::SquareAdd => set!(f32x16, |a, c| a.fused(a, c)),
                Action::Neg => set!(f32x16, |a| a ^ f32x16::splat(-0.0)),
                Action::Abs => set!(f32x16, |a| a.abs()),
                Action::Sqrt => set!(f32x16, |a| a.sqrt()),
                Action::Rcp => set!(f32x16, |a| f32x16::ONE / a),
                Action::Rsqrt => set!(f32x16, |a| f32x16::ONE / a.sqrt()),
                Action::Saturate => set!(f32x16, |a| a.saturated()),
                Action::Flush => set!(f32x16, |a| a.flushed()),
                Action::Canonical => set!(f32x16, |a| a.canonical()),
                Action::Equal => compare!(simd_eq),
                Action::Less => compare!(simd_lt),
                Action::Greater => compare!(simd_gt),
                Action::LessOrEqual => compare!(simd_le),
                Action::GreaterOrEqual => compare!(simd_ge),
                Action::IntegerAdd => set!(u32x16, |a, b| a + b),
                Action::IntegerSub => set!(u32x16, |a, b| a - b),
                Action::IntegerMul => set!(u32x16, |a, b| a * b),
                Action::And => set!(u32x16, |a, b| a & b),
                Action::Or => set!(u32x16, |a, b| a | b),
                Action::Xor => set!(u32x16, |a, b| a ^ b),
                Action::Shl => set!(u32x16, |a, b| a.unbounded_shl(b)),
                Action::Shr => set!(u32x16, |a, b| a.unbounded_shr(b)),
                Action::FromInteger => set!(i32x16, |a| a.round_float()),
                Action::Min | Action::Max | Action::Exp2 | Action::MulAddDown | Action::Select => {
                    let mut in_memory = hand;
                    roomy(&mut in_memory, leg, registers, first);
                    hand = in_memory;
                }
            }
            if leg.ending == Ending::Nothing {
                continue;
            }
            if leg.ending == Ending::Store {
                for (warp, &held) in hand.iter().enumerate() {
                    storage.row(leg.result[first + warp]).set(cast(held));
                }
            } else {
                std::hint::cold_path();
                let mut in_memory = hand;
                blend(&mut in_memory, leg, registers, first);
                hand = in_memory;
            }
        }
    }
}

/// The actions that need many registers. Inlined, they would push the value in hand to the stack for all others too.
#[inline(never)]
fn roomy<const N: usize>(hand: &mut Hand<N>, leg: &Leg, registers: &RegisterFile, first: usize) {
    let (storage, first) = (registers.storage(), first % GANG_WARPS / N * N);
    macro_rules! set {
        ($($rest:tt)*) => { each!((hand, leg, storage, first), $($rest)*) };
    }
    match leg.action {
        Action::Min => set!(f32x16, |a, b| a.pick::<true>(b)),
        Action::Max => set!(f32x16, |a, b| a.pick::<false>(b)),
        Action::Exp2 => set!(f32x16, |a| exp2(a)),
        Action::MulAddDown => {
            for (warp, held) in (first..).zip(hand) {
                let [b, c]: [[f32x16; 2]; 2] =
                    [cast(storage.row(leg.b[warp]).get()), cast(storage.row(leg.c[warp]).get())];
                let mut is_wrong = u32x16::ZERO;
                let near =
                    [fused_down(held[0], b[0], c[0], &mut is_wrong), fused_down(held[1], b[1], c[1], &mut is_wrong)];
                *held =
                    if is_wrong == u32x16::ZERO { near } else { fused_down_by_definition(held, leg, storage, warp) };
            }
        }
        Action::Select => {
            for (warp, held) in (first..).zip(hand) {
                let lanes = registers.predicate_words(leg.predicate)[warp].get() ^ leg.inverts;
                *held = cast(cast::<_, Warp32>(*held).where_set(lanes, storage.row(leg.b[warp]).get()));
            }
        }
        _ => {}
    }
}

#[inline(never)]
fn blend<const N: usize>(hand: &mut Hand<N>, leg: &Leg, registers: &RegisterFile, first: usize) {
    for (warp, &mut held) in (first..).zip(hand) {
        let row = registers.storage().row(leg.result[warp]);
        row.set(cast::<_, Warp32>(held).where_set(registers.active().warp(warp), row.get()));
    }
}

#[inline(never)]
fn fused_down_by_definition(a: &[f32x16; 2], leg: &Leg, storage: Storage, warp: usize) -> [f32x16; 2] {
    let [b, c] = [&leg.b, &leg.c].map(|rows| storage.row(rows[warp]).get());
    let [a, b, c]: [[f32; WARP_SIZE]; 3] = [cast(*a), cast(b), cast(c)];
    cast::<[f32; WARP_SIZE], _>(std::array::from_fn(|lane| Rounding::Down.fma_f32(a[lane], b[lane], c[lane])))
}
