//! The rows of all families, and the search through them.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::recipe::Builder;
use super::{Form, Mismatch, Op, Recipe, Step, Syntax, Type, Unit, Written, explain};
use super::{approximate, bits, carry, compare, convert, float, half, integer, video, warp};

pub(super) struct Row {
    syntax: Syntax,
    unit: Option<Unit>,
    define: fn(&Form, &mut Builder),
}

impl Row {
    pub(super) fn new(syntax: &str, define: fn(&Form, &mut Builder)) -> Row {
        Row { syntax: Syntax::new(syntax), unit: None, define }
    }

    /// Without this, an instruction runs on the arithmetic unit of its last type.
    pub(super) fn on(self, unit: Unit) -> Row {
        Row { unit: Some(unit), ..self }
    }

    fn recipe(&self, form: &Form, written: &[Written]) -> Result<Recipe, Mismatch> {
        let unit = self.unit.unwrap_or(match form.types().last() {
            Some(ty) if ty.is_half() => Unit::Fp16,
            Some(Type::F32) => Unit::Fp32,
            Some(Type::F64) => Unit::Fp64,
            _ => Unit::Integer,
        });
        let mut builder = Builder::new(form, written, unit);
        (self.define)(form, &mut builder);
        builder.finish(form)
    }
}

/// Each family's title and rows.
static FAMILIES: LazyLock<Vec<(&str, Vec<Row>)>> = LazyLock::new(|| {
    vec![
        ("Integer arithmetic", integer::rows()),
        ("Carry chains", carry::rows()),
        ("Moves, logic and bits", bits::rows()),
        ("Comparison and selection", compare::rows()),
        ("Floating point", float::rows()),
        ("Approximate functions", approximate::rows()),
        ("16-bit floats", half::rows()),
        ("Conversions", convert::rows()),
        ("Video", video::rows()),
        ("Warp", warp::rows()),
    ]
});

#[cfg(test)]
pub(crate) fn families() -> impl Iterator<Item = (&'static str, Vec<&'static Syntax>)> {
    FAMILIES.iter().map(|(title, rows)| (*title, rows.iter().map(|row| &row.syntax).collect()))
}

static BY_OPCODE: LazyLock<HashMap<&str, Vec<&Row>>> = LazyLock::new(|| {
    let mut index: HashMap<_, Vec<_>> = HashMap::new();
    for row in FAMILIES.iter().flat_map(|(_, rows)| rows) {
        row.syntax.opcodes().for_each(|opcode| index.entry(opcode).or_default().push(row));
    }
    index
});

/// What an instruction computes. `written` describes all its operands, the destination first.
pub(crate) fn lookup(opcode: &str, modifiers: &[&str], written: &[Written]) -> Result<Recipe, Mismatch> {
    let rows = BY_OPCODE.get(opcode).ok_or(Mismatch::Unknown)?;
    rows.iter()
        .find_map(|row| Some(row.recipe(&row.syntax.matches(opcode, modifiers)?, written)))
        .unwrap_or_else(|| Err(explain(opcode, modifiers, rows.iter().map(|row| &row.syntax))))
}

/// The operation of an instruction that is exactly one, such as `add.u64`. Any other spelling is a bug, and panics.
pub(crate) fn spelled(spelling: &str) -> Op {
    let words: Vec<&str> = spelling.split('.').collect();
    match lookup(words[0], &words[1..], &[]).as_ref().map(|recipe| &recipe.steps[..]) {
        Ok([Step::Compute { op, .. }]) => op.clone(),
        other => panic!("`{spelling}` is not one operation: {other:?}"),
    }
}

/// Evaluates `$body` with `$T` as the Rust type that goes with the PTX type `$ty`. The last arm takes all other types.
macro_rules! by_type {
    ($ty:expr, $T:ident in [$($($variant:ident)|+: $rust:ty),*; $other:ty], $body:expr) => {
        match $ty {
            $($($crate::ops::Type::$variant)|+ => { type $T = $rust; $body })*
            _ => { type $T = $other; $body }
        }
    };
    ($ty:expr, $T:ident in integers, $body:expr) => {
        by_type!($ty, $T in [B16 | U16: u16, S16: i16, B32 | U32: u32, S32: i32, S64: i64; u64], $body)
    };
    ($ty:expr, $T:ident in floats, $body:expr) => {
        by_type!($ty, $T in [F32: f32; f64], $body)
    };
    // For operations whose low result bits depend on low operand bits alone.
    ($ty:expr, $T:ident in words, $body:expr) => {
        by_type!($ty, $T in [B64 | U64 | S64 | F64: u64; u32], $body)
    };
}

pub(super) use by_type;
