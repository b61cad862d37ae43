//! Shuffles and votes wait for the lanes that they name, wherever those are.

use warpline::FaultKind;

use super::Case;

#[test]
fn lanes_meet_from_both_sides_of_a_branch() {
    let body = "and.b32 %i, %t, 1; setp.eq.u32 %p, %i, 0; add.u32 %z, %t, 1000; @%p bra EVEN;
        shfl.sync.bfly.b32 %x, %z, 1, 31, 0xffffffff; bra JOIN;
        EVEN: shfl.sync.bfly.b32 %y, %t, 3, 31, 0xffffffff; mov.u32 %x, %y;
        JOIN:";
    Case::new(1, 320, body).gives(|thread| if thread % 2 == 0 { (thread ^ 3) + 1000 } else { thread ^ 1 });
}

#[test]
fn lanes_that_skipped_a_branch_come_to_a_collective_inside_it() {
    let body = "setp.lt.u32 %p, %lane, 10; @%p bra JOIN;
        redux.sync.add.u32 %x, %lane, 0xffffffff; bra END;
        JOIN: add.u32 %i, %i, 1; setp.le.u32 %p, %i, %lane; @%p bra JOIN;
        redux.sync.add.u32 %x, 100, 0xffffffff;
        END:";
    Case::new(1, 64, body).gives(|_| 1000 + (10..32).sum::<u32>());
}

#[test]
fn tiles_of_one_warp_meet_apart_at_one_instruction() {
    let body = "and.b32 %y, %lane, 24; shl.b32 %y, 0xff, %y; redux.sync.add.u32 %x, %t, %y;";
    Case::new(1, 72, body).gives(|thread| (thread / 8 * 8..).take(8).sum());
}

#[test]
fn lanes_that_have_exited_or_never_existed_are_not_waited_for() {
    let body = "setp.lt.u32 %p, %lane, 4; @%p bra END;
        setp.ge.u32 %p, %lane, 28; @%p exit;
        vote.sync.ballot.b32 %x, !%p, 0xffffffff;
        END:";
    Case::new(1, 44, body).gives(|thread| match thread {
        4..28 => 0x0fff_fff0,
        36.. => 0xff0,
        _ => 0,
    });
}

#[test]
fn a_warp_barrier_orders_the_two_sides_of_a_branch() {
    for comparison in ["lt", "ge"] {
        let body = format!(
            "setp.{comparison}.u32 %p, %lane, 16; st.shared.u32 [tile], 0; bar.sync 0; @%p bra READ;
            st.shared.u32 [tile], 5; bar.warp.sync 0xffffffff; mov.u32 %x, 5; bra JOIN;
            READ: bar.warp.sync 0xffffffff; ld.shared.u32 %x, [tile];
            JOIN:"
        );
        Case::new(1, 32, &body).gives(|_| 5);
    }
}

#[test]
fn a_collective_whose_members_wait_at_a_barrier_is_a_deadlock() {
    let body = "setp.ge.u32 %p, %t, 5; @%p bra WAIT;
        shfl.sync.idx.b32 %x, %t, 0, 31, 0xffffffff; // here
        WAIT: barrier.sync 0;";
    Case::new(1, 64, body).faults(FaultKind::Deadlock, 0, 0, "5 for other lanes");
}
