//! `wide` handlers for the common operations. Each is tested against the operation's own definition.

use wide::{f32x16, f64x8, i32x16, i64x8, u32x16, u64x8};

use super::compare;
use super::fallback::{self, shortcut};
use super::registers::{RegisterFile, Source, Stored};
use super::step::{Handler, Step};
use super::vectors::{Vector, Warp, Warp32, Warp64, assemble};
use crate::ops::{Class, F32_NAN, F64_NAN, Kind, Op, Primitive, Type};

/// A handler that applies a function to whole vectors of one type.
macro_rules! vectors {
    ($vector:ty, |$($operand:ident),*| $result:expr) => {
        Some(|gang, step, _| {
            lanewise(&gang.registers, step, #[inline(always)] |[$($operand),*]: [$vector; _]| $result);
            Ok(())
        })
    };
}

/// A handler that changes the width, as a loop over the lanes for the compiler to vectorise.
macro_rules! lanes {
    ($from:ty => $to:ty, |$($operand:ident),*| $result:expr) => {
        Some(|gang, step, _| {
            converting::<$from, $to, _>(&gang.registers, step, #[inline(always)] |[$($operand),*]| $result as u64);
            Ok(())
        })
    };
}

pub(super) fn handler(op: &Op) -> Handler {
    op.primitive().and_then(tuned).unwrap_or(fallback::warp_by_warp)
}

fn tuned(primitive: Primitive) -> Option<Handler> {
    let Primitive { kind, ty, ftz } = primitive;
    match (kind, ty) {
        (Kind::Compare(test), _) if !ftz => compare::handler(test, ty),
        (_, Type::Pred) => compare::logic(kind),
        (Kind::Move, _) if ty.class() == Class::B32 => {
            Some(|gang, step, _| Ok(gang.registers.copy::<Warp32>(step.result(), step.operands[0])))
        }
        (Kind::Move, _) => Some(|gang, step, _| Ok(gang.registers.copy::<Warp64>(step.result(), step.operands[0]))),
        (Kind::Select, _) if ty.class() == Class::B32 => {
            Some(|gang, step, _| Ok(select::<Warp32>(&gang.registers, step)))
        }
        (Kind::Select, _) => Some(|gang, step, _| Ok(select::<Warp64>(&gang.registers, step))),
        (_, Type::F32) if ftz => float32::<true>(kind),
        (_, Type::F32) => float32::<false>(kind),
        (_, Type::F64) => float64(kind),
        (_, Type::B32 | Type::U32 | Type::S32) => integer32(kind, ty.is_signed()),
        (_, Type::B64 | Type::U64 | Type::S64) => integer64(kind, ty.is_signed()),
        (Kind::MulWide, Type::U16) => {
            vectors!(u32x16, |a, b| (a & u32x16::splat(0xffff)) * (b & u32x16::splat(0xffff)))
        }
        (Kind::Convert(Type::U32 | Type::S32), Type::U16) => vectors!(u32x16, |a| a & u32x16::splat(0xffff)),
        (Kind::Convert(Type::F32), Type::U16) => lanes!(Warp32 => Warp32, |a| f32::from(a as u16).to_bits()),
        _ => None,
    }
}

/// The operations that are the same at both widths.
macro_rules! integer {
    ($kind:expr, $signed:expr, $unsigned_vector:ty, $signed_vector:ty, $rest:expr) => {
        match ($kind, $signed) {
            (Kind::Add, _) => vectors!($unsigned_vector, |a, b| a + b),
            (Kind::Sub, _) => vectors!($unsigned_vector, |a, b| a - b),
            (Kind::Mul, _) => vectors!($unsigned_vector, |a, b| a * b),
            (Kind::Mad, _) => vectors!($unsigned_vector, |a, b, c| a * b + c),
            (Kind::And, _) => vectors!($unsigned_vector, |a, b| a & b),
            (Kind::Or, _) => vectors!($unsigned_vector, |a, b| a | b),
            (Kind::Xor, _) => vectors!($unsigned_vector, |a, b| a ^ b),
            (Kind::Not, _) => vectors!($unsigned_vector, |a| !a),
            (Kind::Neg, _) => vectors!($unsigned_vector, |a| <$unsigned_vector>::ZERO - a),
            (Kind::Min, true) => vectors!($signed_vector, |a, b| a.min(b)),
            (Kind::Max, true) => vectors!($signed_vector, |a, b| a.max(b)),
            _ => $rest,
        }
    };
}

fn integer32(kind: Kind, signed: bool) -> Option<Handler> {
    integer!(
        kind,
        signed,
        u32x16,
        i32x16,
        match (kind, signed) {
            (Kind::Min, false) => vectors!(u32x16, |a, b| a.min(b)),
            (Kind::Max, false) => vectors!(u32x16, |a, b| a.max(b)),
            (Kind::Abs, _) => vectors!(i32x16, |a| a.abs()),
            (Kind::Shl, _) => vectors!(u32x16, |a, b| a.unbounded_shl(b)),
            (Kind::Shr, false) => vectors!(u32x16, |a, b| a.unbounded_shr(b)),
            (Kind::Shr, true) => vectors!(i32x16, |a, b| a.unbounded_shr(b.cast_unsigned())),
            (Kind::MulWide, true) => lanes!(Warp32 => Warp64, |a, b| i64::from(a as i32) * i64::from(b as i32)),
            (Kind::MulWide, false) => lanes!(Warp32 => Warp64, |a, b| u64::from(a) * u64::from(b)),
            (Kind::Convert(Type::S64 | Type::U64), true) => lanes!(Warp32 => Warp64, |a| a as i32),
            (Kind::Convert(Type::S64 | Type::U64), false) => lanes!(Warp32 => Warp64, |a| a),
            (Kind::Convert(Type::F32), true) => lanes!(Warp32 => Warp32, |a| (a as i32 as f32).to_bits()),
            _ => None,
        }
    )
}

fn integer64(kind: Kind, signed: bool) -> Option<Handler> {
    integer!(
        kind,
        signed,
        u64x8,
        i64x8,
        match (kind, signed) {
            (Kind::Shl, _) => Some(|gang, step, context| shift64(&gang.registers, step, u64x8::unbounded_shl_scalar)
                .map_or_else(|| fallback::warp_by_warp(gang, step, context), Ok)),
            (Kind::Shr, false) =>
                Some(|gang, step, context| shift64(&gang.registers, step, u64x8::unbounded_shr_scalar)
                    .map_or_else(|| fallback::warp_by_warp(gang, step, context), Ok)),
            (Kind::Convert(Type::U32 | Type::S32), _) => lanes!(Warp64 => Warp32, |a| a),
            _ => None,
        }
    )
}

/// Vectors of floats, with PTX's rules where they differ from the host's.
trait Float: Vector {
    /// Every NaN becomes the type's one NaN.
    fn canonical(self) -> Self;
    /// Rounds once, also where `wide` would not.
    fn fused(self, b: Self, c: Self) -> Self;
    /// PTX's `min` or `max`: a NaN loses, and the two zeros differ.
    fn pick<const LEAST: bool>(self, other: Self) -> Self;
}

macro_rules! float {
    ($vector:ty, $scalar:ty, $nan:expr) => {
        impl Float for $vector {
            #[inline(always)]
            fn canonical(self) -> Self {
                self.is_nan().select(Self::splat(<$scalar>::from_bits($nan)), self)
            }

            #[inline(always)]
            fn fused(self, b: Self, c: Self) -> Self {
                if cfg!(any(target_feature = "fma", target_arch = "aarch64")) {
                    return self.mul_add(b, c);
                }
                let [a, b, c] = [self, b, c].map(Self::to_array);
                Self::from_array(std::array::from_fn(|lane| a[lane].mul_add(b[lane], c[lane])))
            }

            #[inline(always)]
            fn pick<const LEAST: bool>(self, other: Self) -> Self {
                let (wins, tie) =
                    if LEAST { (self.simd_lt(other), self | other) } else { (self.simd_gt(other), self & other) };
                self.simd_eq(other).select(tie, (wins | other.is_nan()).select(self, other))
            }
        }
    };
}

float!(f32x16, f32, F32_NAN);
float!(f64x8, f64, F64_NAN);

/// The operations that are the same for both float types. `$flush` is applied to operands and results.
macro_rules! floating {
    ($kind:expr, $vector:ty, $flush:expr, $rest:expr) => {
        match $kind {
            Kind::Add => vectors!($vector, |a, b| $flush($flush(a) + $flush(b)).canonical()),
            Kind::Sub => vectors!($vector, |a, b| $flush($flush(a) - $flush(b)).canonical()),
            Kind::Mul => vectors!($vector, |a, b| $flush($flush(a) * $flush(b)).canonical()),
            Kind::Div => vectors!($vector, |a, b| $flush($flush(a) / $flush(b)).canonical()),
            Kind::Mad => vectors!($vector, |a, b, c| $flush($flush(a).fused($flush(b), $flush(c))).canonical()),
            Kind::Min => vectors!($vector, |a, b| $flush(a).pick::<true>($flush(b)).canonical()),
            Kind::Max => vectors!($vector, |a, b| $flush(a).pick::<false>($flush(b)).canonical()),
            Kind::Neg => vectors!($vector, |a| $flush(a) ^ <$vector>::splat(-0.0)),
            Kind::Abs => vectors!($vector, |a| $flush(a).abs()),
            Kind::Sqrt => vectors!($vector, |a| $flush(a).sqrt().canonical()),
            Kind::Rcp => vectors!($vector, |a| $flush(<$vector>::ONE / $flush(a)).canonical()),
            Kind::Rsqrt => vectors!($vector, |a| (<$vector>::ONE / $flush(a).sqrt()).canonical()),
            _ => $rest,
        }
    };
}

#[inline(always)]
fn flush<const FTZ: bool>(a: f32x16) -> f32x16 {
    if FTZ { a.abs().simd_lt(f32x16::splat(f32::MIN_POSITIVE)).select(a & f32x16::splat(-0.0), a) } else { a }
}

fn float32<const FTZ: bool>(kind: Kind) -> Option<Handler> {
    floating!(
        kind,
        f32x16,
        flush::<FTZ>,
        match kind {
            Kind::Saturate if !FTZ => vectors!(f32x16, |a| a.simd_gt(f32x16::ZERO) & a.fast_min(f32x16::ONE)),
            _ => None,
        }
    )
}

fn float64(kind: Kind) -> Option<Handler> {
    floating!(kind, f64x8, std::convert::identity::<f64x8>, None)
}

#[inline(always)]
pub(super) fn sources<'r, W: Stored, const N: usize>(registers: &'r RegisterFile, step: &Step) -> [Source<'r, W>; N] {
    let mut sources = [registers.source(step.operands[0]); N];
    for position in 1..N {
        sources[position] = registers.source(step.operands[position]);
    }
    sources
}

#[inline(always)]
fn lanewise<V: Vector<Warp: Stored>, const N: usize>(
    registers: &RegisterFile,
    step: &Step,
    function: impl Fn([V; N]) -> V,
) {
    if !shortcut(registers, step, N) {
        let sources = sources::<V::Warp, N>(registers, step);
        registers.write(
            step.result(),
            #[inline(always)]
            |warp| {
                assemble(
                    #[inline(always)]
                    |part| {
                        let mut operands = [V::zeroed(); N];
                        for position in 0..N {
                            operands[position] = V::part_of(&sources[position].warp(warp), part);
                        }
                        function(operands)
                    },
                )
            },
        );
    }
}

#[inline(always)]
fn converting<From: Stored, To: Stored, const N: usize>(
    registers: &RegisterFile,
    step: &Step,
    function: impl Fn([From::Word; N]) -> u64,
) {
    if !shortcut(registers, step, N) {
        let sources = sources::<From, N>(registers, step);
        registers.write(
            step.result(),
            #[inline(always)]
            |warp| {
                let operands = sources.map(
                    #[inline(always)]
                    |source| source.words(warp),
                );
                To::from_fn(
                    #[inline(always)]
                    |lane| {
                        function(operands.map(
                            #[inline(always)]
                            |words| words[lane].get(),
                        ))
                    },
                )
            },
        );
    }
}

/// Only handles an amount that is the same in all lanes.
#[inline(always)]
fn shift64(registers: &RegisterFile, step: &Step, shift: impl Fn(u64x8, u32) -> u64x8) -> Option<()> {
    let amount = registers.affine(step.operands[1]).filter(|amount| amount.is_uniform())?.base as u32;
    Some(lanewise(
        registers,
        step,
        #[inline(always)]
        |[a]: [u64x8; 1]| shift(a, amount),
    ))
}

fn select<W: Stored>(registers: &RegisterFile, step: &Step) {
    let chosen = registers.predicate(step.operands[2]) & registers.active;
    if chosen == registers.active || chosen.is_empty() {
        return registers.copy::<W>(step.result(), step.operands[usize::from(chosen.is_empty())]);
    }
    let [a, b] = sources::<W, 2>(registers, step);
    registers.write(
        step.result(),
        #[inline(always)]
        |warp| a.warp(warp).where_set(chosen.warp(warp), b.warp(warp)),
    );
}
