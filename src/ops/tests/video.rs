use super::{Instruction, check, edge_words, integer, tuples};
use crate::ops::Type;

#[test]
fn whole_words_are_exact_before_they_are_clamped() {
    let edges = edge_words();
    let signed = |value: i128| value.clamp(i32::MIN.into(), i32::MAX.into());
    let unsigned = |value: i128| value.clamp(0, u32::MAX.into());
    Instruction::new("vadd.s32.u32.s32.sat").check_formula(&edges, |[a, b]| signed(a + b));
    Instruction::new("vsub.u32.s32.u32.sat.max").check_formula(&edges, |[a, b, c]| unsigned(a - b).max(c));
    Instruction::new("vabsdiff.s32.s32.s32.add").check_formula(&edges, |[a, b, c]| (a - b).abs() + c);
    Instruction::new("vmin.s32.u32.s32.min").check_formula(&edges, |[a, b, c]| a.min(b).min(c));
    Instruction::new("vshl.u32.u32.u32.sat.clamp").check_formula(&edges, |[a, b]| unsigned(a << b.min(32)));
    Instruction::new("vshl.s32.s32.u32.wrap.add").check_formula(&edges, |[a, b, c]| (a << (b % 32)) + c);
    Instruction::new("vshr.s32.s32.u32.clamp").check_formula(&edges, |[a, b]| a >> b.min(32));
    Instruction::new("vset.s32.u32.lt.add").check_formula(&edges, |[a, b, c]| i128::from(a < b) + c);
    Instruction::new("vmad.u32.u32.u32.po.sat.shr7").check_formula(&edges, |[a, b, c]| unsigned((a * b + c + 1) >> 7));
    Instruction::new("vmad.s32.u32.u32.sat d, -a").check_formula(&edges, |[a, b, c]| signed(c - a * b));
    Instruction::new("vmad.s32.s32.s32.shr15 d, -a, -b, -c").check_formula(&edges, |[a, b, c]| (a * b - c) >> 15);
}

#[test]
fn selectors_pick_and_merge_parts() {
    let operands = [0x80ff_7f01, 0x1234_8002, 0xaabb_ccdd];
    check("vadd.s32.s32.u32 d, a.b3, b.h0", &operands, 0x8002 - 128);
    check("vadd.s32.u32.u32.sat d.b2, a.b1, b.b0", &operands, 0xaa7f_ccdd);
    check("vsub.u32.u32.u32 d.h1, a.b0, b.b0", &operands, 0xffff_ccdd);
    check("vset.s32.s32.gt d.b0, a.h0, b.h0", &operands, 0xaabb_cc01);
    check("vmad.u32.u32.u32 d, a.b2, b.b0", &operands, 0xaabb_ccdd + 510);
    check("vadd4.u32.u32.u32 d.b20, a.b0123, b.b4444", &operands, 0xaa81_cc82);
    check("vmax2.s32.s32.s32 d.h1, a.h03, b.h12", &operands, 0x7f01_ccdd);
    check("vabsdiff4.u32.u32.u32.add", &operands, 0xaabb_ccdd + 1 + 1 + 0xcb + 0x6e);
    check("vset4.u32.u32.gt.add d.b321", &operands, 0xaabb_ccdd + 2);
    check("vset2.s32.s32.gt", &operands, 0x0000_0001);
}

#[test]
fn every_pair_of_bytes() {
    type Formula = fn(i128, i128) -> i128;
    let operations: [(_, Formula); 6] = [
        ("vadd4", |a, b| a + b),
        ("vsub4", |a, b| a - b),
        ("vavrg4", |a, b| (a + b + (a + b).signum()) / 2),
        ("vabsdiff4", |a, b| (a - b).abs()),
        ("vmin4", i128::min),
        ("vmax4", i128::max),
    ];
    let bytes = Vec::from_iter(0..256);
    for (opcode, exact) in operations {
        for (name, ty, least, greatest) in [("u32", Type::U8, 0, 255), ("s32", Type::S8, -128, 127)] {
            let instruction = Instruction::new(&format!("{opcode}.{name}.{name}.{name}.sat"));
            for [a, b] in tuples(&bytes) {
                let result = exact(integer(a, ty), integer(b, ty)).clamp(least, greatest) as u8;
                instruction.check(&[a * 0x0101_0101, b * 0x0101_0101, 0], u64::from(result) * 0x0101_0101);
            }
        }
    }
}
