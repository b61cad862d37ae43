use super::*;

fn link(items: &str, body: &str, others: &[&str]) -> Result<[u32; 8], Error> {
    let others = others.iter().map(|items| format!("{HEADER}{items}"));
    let texts: Vec<_> = std::iter::once(module(items, body)).chain(others).collect();
    Ok(launch(&device(), &texts, 1, 0_u64.into())?.0[0])
}

#[test]
fn texts_share_their_visible_names_and_keep_the_others() {
    let items = ".extern .func (.reg .b32 y) get(); .extern .global .u32 open; .global .u32 own = 1;";
    let other = ".visible .global .u32 open = 2; .global .u32 own = 3;
        .visible .func (.reg .b32 y) get() { ld.global.u32 y, [own]; }";
    let body = "ld.global.u32 %r0, [own]; ld.global.u32 %r1, [open]; call (%r2), get;";
    assert_eq!(link(items, body, &[other]).unwrap()[..3], [1, 2, 3]);
    assert!(link(items, body, &[]).unwrap_err().to_string().contains("no linked module defines it"));
}

#[test]
fn a_strong_definition_beats_weak_ones_and_clashes_with_another() {
    let (weak, strong) = (".weak .global .u32 x = 1;", ".visible .global .u32 x = 2;");
    let body = "ld.global.u32 %r0, [x];";
    assert_eq!(link(weak, body, &[weak]).unwrap()[0], 1);
    assert_eq!(link(weak, body, &[strong, weak]).unwrap()[0], 2);
    assert!(link(strong, body, &[strong]).unwrap_err().to_string().contains("`x` is defined twice"));
}

#[test]
fn the_largest_common_variable_is_kept() {
    link(".common .global .u32 x[1];", "st.global.u32 [x+12], 1;", &[".common .global .u32 x[4];"]).unwrap();
}

#[test]
fn an_alias_calls_its_target() {
    let items = ".func (.reg .b32 y) real() { mov.u32 y, 6; } .func (.reg .b32 y) other(); .alias other, real;";
    gives(items, "call (%r0), other;", &[6]);
}
