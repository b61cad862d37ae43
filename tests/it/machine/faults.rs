//! A fault names its kind, block, thread and line, and reads the same on every engine.

use warpline::FaultKind::{self, Misaligned, OutOfBounds, ReadOnly};

use super::Case;
use crate::engines::Setup;

/// Makes `%p` true in thread 277 of block 2 alone.
const CULPRIT: &str = "setp.eq.u32 %p, %t, 277; setp.eq.and.u32 %p, %b, 2, %p;";

#[test]
fn one_stray_address_among_good_ones_is_found() {
    for (base, offset, access, kind, phrase) in [
        ("%mem", 4096_i64, "ld.global.u32 %x, [%at]", OutOfBounds, "offset 4096 of `memory`"),
        ("%mem", -1, "st.global.u8 [%at], %t", OutOfBounds, "offset -1 of `memory`"),
        ("%mem", 1 << 32, "st.u32 [%at], %t", OutOfBounds, "offset 4294967296"),
        ("%mem", 4096, "red.global.add.u32 [%at], 1", OutOfBounds, "write"),
        ("%mem", 8, "ld.global.v4.u32 {%x, %y, %z, %i}, [%at]", Misaligned, "16-byte read"),
        ("%mem", 2, "atom.global.exch.b32 %x, [%at], 1", Misaligned, "offset 2"),
        ("tile", 4096, "st.shared.u32 [%at], %t", OutOfBounds, "the block's 4096 bytes"),
        ("tile", 1, "ld.shared.u16 %x, [%at]", Misaligned, "shared"),
        ("stack", 1 << 20, "st.local.u32 [%at], %t", OutOfBounds, "local"),
        ("table", 64, "ld.const.u32 %x, [%at]", OutOfBounds, "const"),
    ] {
        let body = format!(
            "{CULPRIT} mov.u64 %at, {base}; @%p add.s64 %at, %at, {offset};
            {access}; // here"
        );
        Case::new(4, 300, &body).with(".const .b32 table[16];").faults(kind, 2, 277, phrase);
    }
}

#[test]
fn a_regular_access_faults_in_the_first_thread_that_leaves_the_buffer() {
    for (start, stride, access, thread) in [
        (3000, 4, "ld.global.u32 %x, [%at]", 274),
        (3000, 4, "st.global.u32 [%at], %t", 274),
        (4059, 1, "ld.global.s8 %x, [%at]", 37),
        (160, -4, "ld.global.u32 %x, [%at]", 41),
        (0, 16, "st.global.v4.u32 [%at], {%t, %t, %t, %t}", 256),
        (0, 40, "ld.u64 %at, [%at]", 103),
        (4096, 0, "ld.global.u32 %x, [%at]", 0),
    ] {
        let body = format!("mad.wide.s32 %at, %t, {stride}, %mem; add.s64 %at, %at, {start};\n{access}; // here");
        Case::new(1, 300, &body).faults(OutOfBounds, 0, thread, "memory");
    }
}

#[test]
fn a_load_faults_even_if_nothing_uses_its_value() {
    Case::new(1, 32, "mov.u64 %at, 0; ld.global.u32 %y, [%at]; // here").faults(OutOfBounds, 0, 0, "in no buffer");
}

#[test]
fn lanes_that_are_switched_off_never_fault() {
    let body = "setp.lt.u32 %p, %t, 10; mad.wide.u32 %at, %t, 4, %mem; add.u32 %y, %t, 1;
        @%p st.global.u32 [%at+4056], %y; @%p ld.global.u32 %x, [%at+4056];
        setp.gt.u32 %q, %t, 300; mov.u64 %at, 1; @%q ld.global.u32 %x, [%at]; @%q trap;";
    Case::new(1, 300, body).gives(|thread| if thread < 10 { thread + 1 } else { 0 });
}

#[test]
fn constant_memory_cannot_be_written_through_a_generic_address() {
    let body = format!("{CULPRIT} mov.u64 %at, table; cvta.const.u64 %at, %at;\n@%p st.u32 [%at], %t; // here");
    Case::new(4, 300, &body).with(".const .b32 table[16];").faults(ReadOnly, 2, 277, "write");
}

#[test]
fn a_trap_ends_threads_that_wait_for_the_one_that_ran_it() {
    let wait = "WAIT: ld.volatile.global.u32 %x, [%mem]; setp.eq.u32 %q, %x, 0; @%q bra WAIT;";
    for waiting in ["bar.sync 0;", wait] {
        Case::new(4, 300, &format!("{CULPRIT}\n@%p trap; // here\n{waiting}")).faults(FaultKind::Trap, 2, 277, "trap");
    }
}

#[test]
fn a_failed_assertion_gives_its_text() {
    let declarations = ".global .b8 text[] = {110, 32, 62, 32, 48, 0};
        .extern .func __assertfail(.param .b64 a, .param .b64 b, .param .b32 c, .param .b64 d, .param .b64 e);";
    let body = format!(
        "{CULPRIT} @!%p bra FINE; mov.u64 %at, text; cvta.global.u64 %at, %at;
        {{ .param .b64 a; .param .b64 b; .param .b32 c; .param .b64 d; .param .b64 e;
        st.param.b64 [a], %at; st.param.b64 [b], %at; st.param.b32 [c], 12; st.param.b64 [d], %at; st.param.b64 [e], 1;
        call.uni __assertfail, (a, b, c, d, e); // here
        }} FINE:"
    );
    Case::new(4, 300, &body).with(declarations).faults(FaultKind::Assert, 2, 277, "n > 0");
}

#[test]
fn a_branch_index_outside_its_table_is_a_fault() {
    let body =
        format!("{CULPRIT} selp.u32 %i, 2, 1, %p; TABLE: .branchtargets A, B;\nbrx.idx %i, TABLE; // here\nA: B:");
    Case::new(4, 300, &body).faults(FaultKind::IllegalOperand, 2, 277, "leads nowhere");
}

#[test]
fn endless_recursion_overflows_the_stack() {
    let function = ".func again() { call again; ret; } // here";
    let body = format!("{CULPRIT} @%p call again;");
    Case::new(4, 300, &body).with(function).faults(FaultKind::StackOverflow, 2, 277, "stack");
}

#[test]
fn the_lowest_block_that_faults_is_reported_even_if_another_faults_sooner() {
    let body = "setp.ne.u32 %p, %b, 0; @%p trap;
        LOOP: add.u32 %i, %i, 1; setp.lt.u32 %p, %i, 200000; @%p bra LOOP;
        trap; // here";
    Case::new(2, 1, body).faults(FaultKind::Trap, 0, 0, "trap");
}

#[test]
fn a_fault_ends_earlier_blocks_that_would_never_finish() {
    let case = Case::new(2, 1, "setp.eq.u32 %p, %b, 1; @%p trap; LOOP: bra LOOP;");
    for setup in Setup::all().filter(|setup| setup.threads > 1) {
        assert_eq!(case.fault(&setup.device()).kind, FaultKind::Trap, "{setup:?}");
    }
}

#[test]
fn a_fault_gives_its_place_in_three_dimensions() {
    let body = "mov.u32 %y, %ctaid.y; mov.u32 %z, %ctaid.z; mad.lo.u32 %y, %y, 10, %b; mad.lo.u32 %y, %z, 100, %y;
        setp.eq.u32 %p, %y, 321; setp.eq.and.u32 %p, %t, 293, %p; @%p trap; ret;";
    let case = Case { grid: [2, 3, 4], block: [5, 7, 9], ..Case::new(1, 1, body) };
    for setup in Setup::all() {
        let fault = case.fault(&setup.device());
        assert_eq!((fault.block, fault.thread, fault.instruction.as_str()), ([1, 2, 3], [3, 2, 8], "@%p trap;"));
    }
}
