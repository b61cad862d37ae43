//! Engines that fuse instructions, or run a loop lane by lane, give what single steps give.

use std::fmt::Write;

use fastrand::Rng;
use warpline::FaultKind;

use super::Case;

/// `D` is the result, `A` mostly the last result, `B` and `C` any value, and `P` a predicate.
#[rustfmt::skip]
const COMPUTATIONS: &[&str] = &[
    "add.rn.f32 D, A, B", "add.rn.f32 D, B, A", "sub.rn.f32 D, A, B", "sub.rn.f32 D, B, A", "mul.rn.f32 D, B, A",
    "add.rn.f32 D, A, A", "mul.rn.f32 D, A, A", "div.rn.f32 D, A, B", "div.rn.f32 D, B, A", "fma.rn.f32 D, A, B, C", "fma.rn.f32 D, B, A, C",
    "fma.rn.f32 D, B, C, A", "fma.rn.f32 D, A, A, B", "fma.rn.f32 D, A, B, A", "fma.rm.f32 D, A, B, C",
    "fma.rm.f32 D, B, C, A", "fma.rm.f32 D, A, 0f437C0000, 0f4B400001", "fma.rm.f32 D, A, 0f00000003, 0f3F800000",
    "cvt.sat.f32.f32 D, A; fma.rm.f32 D, D, 0f437C0000, 0f4B400001", "min.f32 D, A, B", "max.f32 D, B, A",
    "neg.f32 D, A", "abs.ftz.f32 D, A", "sqrt.rn.f32 D, A", "rcp.rn.ftz.f32 D, A", "rsqrt.approx.f32 D, A",
    "ex2.approx.f32 D, A", "ex2.approx.ftz.f32 D, A", "mul.rn.ftz.f32 D, A, B", "mov.b32 D, A", "add.s32 D, B, A",
    "sub.s32 D, A, B", "sub.s32 D, B, A", "mul.lo.s32 D, A, B", "and.b32 D, A, B", "or.b32 D, B, A", "xor.b32 D, A, B",
    "shl.b32 D, A, 23", "shr.u32 D, A, %lane", "shr.s32 D, A, 3", "cvt.rn.f32.s32 D, A", "selp.f32 D, A, B, P",
    "selp.b32 D, B, A, P", "setp.lt.f32 P, A, B; add.rn.f32 D, A, C", "setp.geu.f32 P, B, A; selp.f32 D, A, C, P",
    "setp.le.f32 P, B, A; selp.f32 D, B, A, P", "setp.neu.f32 P, A, B; selp.f32 D, C, A, P", "ld.shared.b32 D, [%z]",
];
const EDGES: [u32; 10] =
    [0, 1 << 31, 1, 0x0080_0000, 0x3f80_0000, 0xbfc0_0000, 0x7f80_0000, 0xff80_0000, 0x7fa0_0001, 0xc2fd_0000];
const VALUES: usize = 6;

/// Folds every value into the output, so that no later operation hides a difference.
fn observe(body: &mut String) {
    (0..VALUES).for_each(|value| _ = writeln!(body, "mad.lo.u32 %x, %x, 31, %v{value};"));
}

fn random_computations(rng: &mut Rng) -> String {
    let mut body =
        format!(".reg .b32 %v<{VALUES}>; mov.u32 %z, tile; mad.lo.u32 %z, %t, 4, %z; st.shared.b32 [%z], %t;\n");
    body += "setp.lt.u32 %p, %lane, 9; setp.lt.u32 %q, %t, 70;\n";
    for round in 0..6 {
        for value in 0..VALUES {
            let (edge, factor) = (EDGES[rng.usize(..EDGES.len())], rng.u32(..) | 1);
            _ = match rng.u8(..4) {
                0 => writeln!(body, "mov.b32 %v{value}, {edge};"),
                1 => writeln!(body, "mad.lo.u32 %v{value}, %t, {factor}, {edge};"),
                _ => {
                    writeln!(body, "mul.lo.u32 %y, %t, {factor}; shr.u32 %y, %y, 6; add.u32 %v{value}, %y, 0x3e000000;")
                }
            };
        }
        // Some lanes and whole warps skip the round, and keep their values.
        let (skipped, least) = (rng.choice(["%lane", "%t"]).unwrap(), rng.choice([0, 0, 5, 32, 100, 170]).unwrap());
        _ = writeln!(
            body,
            "{{ .reg .pred %skips; setp.lt.u32 %skips, {skipped}, {least}; @%skips bra after{round}; }}"
        );
        let mut last = 0;
        for _ in 0..rng.usize(2..14) {
            let (a, result) = (if rng.u8(..4) > 0 { last } else { rng.usize(..VALUES) }, rng.usize(..VALUES));
            let names = [(" D", result), (" A", a), (" B", rng.usize(..VALUES)), (" C", rng.usize(..VALUES))];
            let template = rng.choice(COMPUTATIONS).unwrap().replace(" P", rng.choice([" %p", " %q"]).unwrap());
            body += &names.iter().fold(template, |text, (name, value)| text.replace(name, &format!(" %v{value}")));
            (body, last) = (body + ";\n", result);
        }
        _ = writeln!(body, "after{round}:");
        observe(&mut body);
    }
    body
}

#[test]
fn runs_of_computations_give_the_same_bits_as_single_ones() {
    for seed in 0..40 {
        let mut rng = Rng::with_seed(seed);
        let case = Case::new(2, rng.choice([32, 100, 256, 288]).unwrap(), &random_computations(&mut rng));
        let mut outputs = case.outputs();
        let (_, expected) = outputs.next().unwrap();
        outputs.for_each(|(setup, found)| assert!(found == expected, "{}\nseed {seed}, {setup:?}", case.ptx));
    }
}

/// Word `n` of `%mem` becomes `3 * n`.
const FILL: &str = "mov.u32 %i, %t;
    fill: mul.lo.u32 %y, %i, 3; mad.wide.u32 %at, %i, 4, %mem; st.global.u32 [%at], %y;
    add.u32 %i, %i, 64; setp.lt.u32 %p, %i, 1024; @%p bra fill; bar.sync 0;\n";

/// Each thread adds up `%z` words, a step of `%t` apart, with indices that are cut by `mask`.
fn gather(count: &str, mask: u32) -> Case {
    let body = format!(
        "{FILL}{count} mov.u32 %i, 0; mov.u32 %y, 0;
        again: add.u32 %y, %y, %t; and.b32 %y, %y, {mask}; mad.wide.u32 %at, %y, 4, %mem;
        ld.global.u32 %b, [%at]; // here
        add.u32 %x, %x, %b; add.u32 %i, %i, 1; setp.lt.u32 %p, %i, %z; @%p bra again;
        mad.lo.u32 %x, %i, 7, %x;"
    );
    Case::new(1, 64, &body)
}

#[test]
fn lanes_that_stay_long_in_a_loop_get_their_own_results() {
    let count = |thread: u32| if thread % 19 == 3 { 40_000 + thread } else { 1 + thread % 5 };
    let ptx =
        "rem.u32 %z, %t, 19; setp.eq.u32 %p, %z, 3; rem.u32 %z, %t, 5; add.u32 %z, %z, 1; @%p add.u32 %z, %t, 40000;";
    gather(ptx, 1023).gives(|thread| (1..=count(thread)).map(|step| step * thread % 1024 * 3 + 7).sum());
}

#[test]
fn the_lane_that_strays_in_the_earliest_iteration_is_reported() {
    let ptx = "setp.eq.u32 %p, %t, 2; setp.eq.or.u32 %p, %t, 9, %p; selp.u32 %z, 1000, 3, %p;";
    gather(ptx, 4095).faults(FaultKind::OutOfBounds, 0, 9, "offset 4104 of `memory`");
}
