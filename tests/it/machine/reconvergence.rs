//! Split lanes meet again at the branch's immediate post-dominator. `activemask` shows who is there.

use super::Case;

const ALL: u32 = u32::MAX;
const EVEN: u32 = 0x5555_5555;

#[test]
fn each_side_of_a_branch_has_its_own_lanes() {
    let body = "and.b32 %y, %t, 1; setp.eq.u32 %p, %y, 0; @%p bra EVEN;
        activemask.b32 %x; bra JOIN;
        EVEN: activemask.b32 %x;
        JOIN:";
    let existing = |thread: u32| if thread < 288 { ALL } else { 0xfff };
    Case::new(1, 300, body).gives(|thread| EVEN << (thread % 2) & existing(thread));
}

#[test]
fn lanes_wait_for_a_side_that_takes_many_time_slices() {
    let body = "setp.ne.u32 %p, %t, 37; @%p bra JOIN;
        LOOP: ld.global.u32 %y, [%mem]; add.u32 %i, %i, %y; add.u32 %i, %i, 1;
        setp.lt.u32 %p, %i, 100000; @%p bra LOOP;
        JOIN: activemask.b32 %x;";
    Case::new(2, 96, body).gives(|_| ALL);
}

#[test]
fn atomics_and_volatile_loads_that_do_not_steer_a_loop_are_no_polling() {
    let body = ".reg .b32 %old, %seen; setp.ne.u32 %p, %lane, 5; @%p bra JOIN;
        LOOP: atom.global.add.u32 %old, [%mem], 1; ld.volatile.global.u32 %seen, [%mem]; add.u32 %old, %old, %seen;
        st.global.u32 [%own], %old; add.u32 %i, %i, 1; setp.lt.u32 %p, %i, 10000; @%p bra LOOP;
        JOIN: activemask.b32 %x;";
    Case::new(1, 64, body).gives(|_| ALL);
}

#[test]
fn an_inner_join_holds_while_another_warp_waits_at_a_barrier() {
    let body = "setp.lt.u32 %p, %t, 32; @%p bra OUTER;
        setp.ge.u32 %p, %lane, 16; @%p bra OUTER;
        setp.ne.u32 %p, %lane, 3; @%p bra INNER;
        LOOP: add.u32 %i, %i, 1; setp.lt.u32 %p, %i, 50000; @%p bra LOOP;
        INNER: activemask.b32 %y;
        OUTER: activemask.b32 %x; sub.u32 %x, %x, %y; bar.sync 0;";
    Case::new(1, 96, body).gives(|thread| if thread >= 32 && thread % 32 < 16 { 0xffff_0000 } else { ALL });
}

#[test]
fn lanes_that_leave_a_loop_wait_at_its_end() {
    let body = "LOOP: activemask.b32 %y; add.u32 %i, %i, 1; setp.le.u32 %p, %i, %lane; @%p bra LOOP;
        activemask.b32 %x; xor.b32 %x, %x, %y;";
    Case::new(1, 64, body).gives(|thread| !(ALL << (thread % 32)));
}

#[test]
fn lanes_that_continue_meet_the_others_in_every_trip() {
    let body = "LOOP: activemask.b32 %y; popc.b32 %y, %y; add.u32 %x, %x, %y;
        setp.lt.u32 %p, %lane, %i; @%p bra LATCH;
        activemask.b32 %y; popc.b32 %y, %y; mad.lo.u32 %x, %y, 1000, %x;
        LATCH: add.u32 %i, %i, 1; setp.lt.u32 %p, %i, 4; @%p bra LOOP;";
    Case::new(1, 32, body).gives(|lane| 4 * 32 + (0..=lane.min(3)).map(|trip| 1000 * (32 - trip)).sum::<u32>());
}

#[test]
fn a_switch_has_a_group_for_each_target_and_one_join() {
    let body = "and.b32 %i, %t, 3; TABLE: .branchtargets A, B, A, JOIN; brx.idx %i, TABLE;
        A: activemask.b32 %y; bra JOIN;
        B: activemask.b32 %y;
        JOIN: activemask.b32 %x; xor.b32 %x, %x, %y;";
    Case::new(1, 64, body).gives(|thread| ![EVEN, 0x2222_2222, EVEN, 0][thread as usize % 4]);
}

#[test]
fn lanes_that_exit_do_not_keep_the_others_apart() {
    for way_out in ["@%q ret;", "@%q exit;"] {
        let body = format!(
            "setp.lt.u32 %p, %lane, 16; @%p bra JOIN;
            setp.ge.u32 %q, %lane, 24; {way_out}
            add.u32 %y, %y, 1;
            JOIN: activemask.b32 %x;"
        );
        Case::new(1, 64, &body).gives(|thread| if thread % 32 < 24 { 0xff_ffff } else { 0 });
    }
}

#[test]
fn lanes_return_from_any_depth_to_meet_after_the_call() {
    let sum = ".func (.reg .b32 %sum) sum_to(.reg .b32 %n) {
        .reg .pred %p; .reg .b32 %less;
        mov.u32 %sum, 0; setp.eq.u32 %p, %n, 0; @%p ret;
        sub.u32 %less, %n, 1; call (%sum), sum_to, (%less); add.u32 %sum, %sum, %n; ret; }";
    let body = "call (%y), sum_to, (%lane); activemask.b32 %x; sub.u32 %x, %x, %y;";
    Case::new(1, 64, body).with(sum).gives(|thread| ALL - (0..=thread % 32).sum::<u32>());
}
