//! Extended-precision arithmetic, written with ordinary sums and comparisons.

use super::recipe::Builder;
use super::table::Row;
use super::{Form, Type, Value};

pub(super) fn rows() -> Vec<Row> {
    vec![
        Row::new("add|sub cc u32|u64|s32|s64", chain),
        Row::new("addc|subc [cc] u32|u64|s32|s64", chain),
        Row::new("mad lo|hi cc u32|u64|s32|s64", chain),
        Row::new("madc lo|hi [cc] u32|u64|s32|s64", chain),
    ]
}

fn chain(form: &Form, recipe: &mut Builder) {
    let ty = form.ty(0);
    let unsigned = if ty.bits() == 64 { Type::U64 } else { Type::U32 };
    let [mut total, mut term] = recipe.take([ty; 2]);
    if let Some(half) = form.one_of("lo|hi") {
        total = recipe.run_as(&format!("mul.{half}"), ty, &[total, term]);
        [term] = recipe.take([ty]);
    }
    let mut terms = vec![term];
    if form.opcode.ends_with('c') {
        let [one, zero] = [1, 0].map(|bits| Value::Constant(ty.class(), bits));
        terms.push(recipe.run_as("selp", ty, &[one, zero, Value::Carry]));
    }
    let (operation, wrapped) = if form.opcode.starts_with("sub") { ("sub", "setp.gt") } else { ("add", "setp.lt") };
    let mut carries = vec![];
    for term in terms {
        let before = total;
        total = recipe.run_as(operation, ty, &[before, term]);
        if form.has("cc") {
            carries.push(recipe.run_as(wrapped, unsigned, &[total, before]));
        }
    }
    if let Some(carry) = carries.into_iter().reduce(|first, second| recipe.run("or.pred", &[first, second])) {
        recipe.give_carry(carry);
    }
    recipe.give(ty, total);
}
