//! Block barriers wait for the threads that they name, and for none that has exited.

use warpline::FaultKind;

use super::Case;

/// Writes the thread's index to its word of `tile`.
const PUBLISH: &str = "mov.u32 %y, tile; mad.lo.u32 %y, %t, 4, %y; st.shared.u32 [%y], %t;";
/// Reads word `%z` of `tile`.
const FETCH: &str = "mov.u32 %y, tile; mad.lo.u32 %y, %z, 4, %y; ld.shared.u32 %x, [%y];";

#[test]
fn a_barrier_holds_every_warp_of_a_block_of_any_size() {
    for threads in [1, 33, 256, 257, 1024] {
        let body = format!("{PUBLISH} bar.sync 0; sub.u32 %z, {}, %t; {FETCH}", threads - 1);
        Case::new(3, threads, &body).gives(|thread| threads - 1 - thread % threads);
    }
}

#[test]
fn threads_that_exit_early_or_late_are_not_waited_for() {
    let late = "setp.lt.u32 %p, %t, 45; @%p bra STAY;
        DAWDLE: add.u32 %i, %i, 1; setp.lt.u32 %p, %i, %t; @%p bra DAWDLE; exit; STAY:";
    for leave in ["setp.ge.u32 %p, %t, 45; @%p ret;", late, "setp.ge.u32 %p, %t, 45; @%p bra END;"] {
        let body = format!("{PUBLISH} {leave} bar.sync 0; sub.u32 %z, 299, %t; {FETCH} bar.sync 0; END:");
        Case::new(1, 300, &body).gives(|thread| if thread < 45 { 299 - thread } else { 0 });
    }
}

#[test]
fn lanes_of_one_warp_may_arrive_from_different_instructions() {
    let body = format!(
        "and.b32 %i, %t, 1; setp.eq.u32 %p, %i, 0; xor.b32 %z, %t, 33; @%p bra EVEN;
        {PUBLISH} barrier.sync 0; {FETCH} bra JOIN;
        EVEN: {PUBLISH} barrier.sync 0; {FETCH}
        JOIN:"
    );
    Case::new(1, 320, &body).gives(|thread| thread ^ 33);
}

#[test]
fn pairs_of_warps_use_named_barriers_of_their_own() {
    let body = format!(
        "shr.u32 %i, %t, 6; add.u32 %i, %i, 1; mov.u32 %z, %i;
        AGAIN: bar.sync %i, 64; sub.u32 %z, %z, 1; setp.ne.u32 %p, %z, 0; @%p bra AGAIN;
        {PUBLISH} bar.sync %i, 64; xor.b32 %z, %t, 32; {FETCH}"
    );
    Case::new(2, 384, &body).gives(|thread| (thread % 384) ^ 32);
}

#[test]
fn a_producer_arrives_without_waiting() {
    let body = "setp.lt.u32 %p, %t, 32; @%p bra CONSUME;
        PRODUCE: add.u32 %i, %i, 1; st.shared.u32 [tile], %i; bar.arrive 1, 64; bar.sync 2, 64;
        setp.lt.u32 %p, %i, 10; @%p bra PRODUCE; ret;
        CONSUME: bar.sync 1, 64; ld.shared.u32 %y, [tile]; bar.arrive 2, 64; add.u32 %x, %x, %y;
        setp.lt.u32 %p, %y, 10; @%p bra CONSUME;";
    Case::new(2, 64, body).gives(|thread| if thread % 64 < 32 { 55 } else { 0 });
}

#[test]
fn a_barrier_counts_the_votes_of_live_threads() {
    let body = "setp.ge.u32 %p, %t, 290; @%p ret;
        setp.ge.u32 %p, %t, 20; bar.red.popc.u32 %x, 0, %p;
        bar.red.and.pred %q, 0, %p; @%q add.u32 %x, %x, 1000;
        bar.red.or.pred %q, 0, !%p; @%q add.u32 %x, %x, 2000;
        setp.lt.u32 %p, %t, 290; bar.red.and.pred %q, 0, %p; @%q add.u32 %x, %x, 4000;";
    Case::new(2, 330, body).gives(|thread| if thread % 330 < 290 { 6270 } else { 0 });
}

#[test]
fn warps_at_different_barriers_are_a_deadlock() {
    let body = "setp.lt.u32 %p, %t, 64; setp.eq.and.u32 %p, %b, 2, %p; @!%p bra OTHER;
        bar.sync 1; // here
        OTHER: bar.sync 0;";
    Case::new(4, 300, body).faults(FaultKind::Deadlock, 2, 0, "236 at barrier 0");
}

#[test]
fn a_barrier_that_does_not_exist_is_a_fault() {
    let body = "shr.u32 %i, %t, 5; shl.b32 %i, %i, 4;
        bar.sync %i; // here";
    Case::new(1, 64, body).faults(FaultKind::IllegalOperand, 0, 32, "under 16");
}
