//! Handlers whose result is a predicate.

use wide::{f32x16, f64x8, i32x16, i64x8, u32x16, u64x8};

use super::affine;
use super::arithmetic::sources;
use super::fallback::uniform_result;
use super::registers::{RegisterFile, Stored};
use super::step::{Handler, Step};
use super::vectors::{Vector, lanes_where};
use crate::ops::{Comparison, Kind, Primitive, Type};
use crate::simt::Mask;

/// Every comparison of integers, and all but four of floats, is one of three tests with its operands in some order, or
/// the opposite of one.
#[derive(Clone, Copy)]
enum Test {
    Equal,
    Less,
    LessOrEqual,
}

/// The test, whether the operands swap, and whether the result is inverted.
fn reduce(comparison: Comparison, is_integer: bool) -> Option<(Test, bool, bool)> {
    let Comparison { less, equal, greater, unordered } = comparison;
    let inverted = unordered || (is_integer && u8::from(less) + u8::from(equal) + u8::from(greater) == 2);
    let (test, swapped) = match (less != inverted, equal != inverted, greater != inverted) {
        (false, true, false) => (Test::Equal, false),
        (less, false, greater) if less != greater => (Test::Less, greater),
        (less, true, greater) if less != greater => (Test::LessOrEqual, greater),
        _ => return None,
    };
    Some((test, swapped, inverted))
}

pub(super) fn handler(comparison: Comparison, ty: Type) -> Option<Handler> {
    let (test, ..) = reduce(comparison, ty.is_integer())?;
    macro_rules! by_test {
        ($vector:ty, $view:expr, $($test:ident: $method:ident),*) => {
            match test {
                $(Test::$test => Some(|gang, step, _| {
                    Ok(compare(&gang.registers, step, #[inline(always)] |a: $vector, b| $view(a).$method($view(b))))
                }),)*
                #[allow(unreachable_patterns)]
                _ => None,
            }
        };
    }
    use std::convert::identity as whole;
    match ty {
        Type::F32 => by_test!(f32x16, whole::<f32x16>, Equal: simd_eq, Less: simd_lt, LessOrEqual: simd_le),
        Type::F64 => by_test!(f64x8, whole::<f64x8>, Equal: simd_eq, Less: simd_lt, LessOrEqual: simd_le),
        Type::S32 => by_test!(i32x16, whole::<i32x16>, Equal: simd_eq, Less: simd_lt),
        Type::U32 | Type::B32 => by_test!(u32x16, whole::<u32x16>, Equal: simd_eq, Less: simd_lt),
        Type::S64 => by_test!(i64x8, whole::<i64x8>, Equal: simd_eq, Less: simd_lt),
        Type::U64 | Type::B64 => by_test!(u64x8, whole::<u64x8>, Equal: simd_eq, Less: simd_lt),
        Type::S16 => by_test!(i32x16, (|a: i32x16| a << 16_u32), Equal: simd_eq, Less: simd_lt),
        Type::U16 | Type::B16 => by_test!(u32x16, (|a: u32x16| a << 16_u32), Equal: simd_eq, Less: simd_lt),
        _ => None,
    }
}

#[inline(always)]
fn compare<V: Vector<Warp: Stored>>(registers: &RegisterFile, step: &Step, test: impl Fn(V, V) -> V) {
    if registers.state(&step.operands[..2]).is_affine() && decide_for_all(registers, step) {
        return;
    }
    let Some(Primitive { kind: Kind::Compare(comparison), ty, .. }) = step.primitive else { return };
    let Some((_, swapped, inverted)) = reduce(comparison, ty.is_integer()) else { return };
    let [a, b] = sources::<V::Warp, 2>(registers, step);
    let (a, b) = if swapped { (b, a) } else { (a, b) };
    let flip = u32::from(inverted).wrapping_neg();
    registers.write_predicate(
        step.result(),
        #[inline(always)]
        |warp| {
            lanes_where(
                #[inline(always)]
                |part| test(V::part_of(&a.warp(warp), part), V::part_of(&b.warp(warp), part)),
            ) ^ flip
        },
    );
}

#[inline(never)]
fn decide_for_all(registers: &RegisterFile, step: &Step) -> bool {
    let Some(Primitive { kind: Kind::Compare(test), ty, .. }) = step.primitive else { return false };
    let [a, b] = [0, 1].map(|position| registers.form(step.operands[position]));
    let by_bounds = match ty {
        Type::S32 => affine::compare(test, Type::S32, &a, &b, &registers.geometry),
        _ if ty.is_integer() => affine::compare(test, ty, &a, &b, &registers.geometry),
        _ => None,
    };
    let holds = by_bounds.or_else(|| uniform_result(registers, step).map(|holds| holds != 0));
    holds.map(|holds| registers.set_predicate(step.result(), registers.active, Mask::all_if(holds))).is_some()
}

/// Operations on predicates, which take one vector instruction for the whole gang.
pub(super) fn logic(kind: Kind) -> Option<Handler> {
    macro_rules! masks {
        (|$($operand:ident),*| $result:expr) => {
            Some(|gang, step, _| {
                let (registers, [$($operand,)* ..]) = (&gang.registers, step.operands);
                $(let $operand = registers.predicate($operand);)*
                Ok(registers.set_predicate(step.result(), registers.active, $result))
            })
        };
    }
    match kind {
        Kind::Move => masks!(|a| a),
        Kind::Not => masks!(|a| !a),
        Kind::And => masks!(|a, b| a & b),
        Kind::Or => masks!(|a, b| a | b),
        Kind::Xor => masks!(|a, b| a ^ b),
        _ => None,
    }
}
