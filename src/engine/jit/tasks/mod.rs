//! What compiled code leaves to Rust: rare operations, irregular accesses, and all that can end a launch.
//!
//! Each runs the definitions that the other engines use, so results and faults are theirs.

mod access;
mod addresses;
mod collective;
mod thread;

use std::cell::Cell;

pub(super) use access::{Load, Reach, Store, Update};
pub(super) use addresses::{ADDRESS_ROWS, Addresses};
pub(super) use collective::{Debt, Meet, Owe};
pub(super) use thread::EachThread;

use super::frame::{Scratch, rows_of};
use crate::ir::{SiteId, Trap};
use crate::memory::{Region, View};
use crate::ops::{MAX_OPERANDS, Op, WARP_SIZE};
use crate::simt::{BlockContext, Failure, Turn};

/// The first row of a value in the [`Scratch`], and its class.
pub(super) type Spot = (usize, crate::ops::Class);

/// What a task may use while a region runs.
pub(super) struct Call<'c, 'a, 't> {
    pub context: &'c BlockContext<'a>,
    pub frame: View<'c>,
    pub turn: &'c mut Turn<'t>,
    /// What each access found last.
    pub regions: &'c [Cell<Region<'a>>],
    pub debts: &'c mut Vec<Debt>,
    /// Why the code has stopped; none if the block is abandoned.
    pub failure: Option<Failure>,
}

/// The active lanes of one warp, of which there is at least one.
#[derive(Clone, Copy)]
pub(super) struct Active {
    pub warp: usize,
    pub lanes: u32,
}

impl Active {
    fn first_lane(self) -> usize {
        self.lanes.trailing_zeros() as usize % WARP_SIZE
    }

    fn thread(self, lane: usize) -> usize {
        self.warp * WARP_SIZE + lane
    }
}

pub(super) trait Task: Send + Sync + 'static {
    /// An error without a failure abandons the block.
    fn run(&self, active: Active, scratch: &mut Scratch, call: &mut Call) -> Result<(), Option<Failure>>;
}

/// Gives zero unless the code must return.
///
/// # Safety
///
/// The task is alive, and the other two are what the running region was given.
pub(super) unsafe extern "C" fn enter<T: Task>(
    task: *const T,
    scratch: *mut Scratch,
    call: *mut Call,
    warp: u32,
    lanes: u32,
) -> u32 {
    // SAFETY: the caller's promise, and nothing else uses the two until this returns.
    let (task, scratch, call) = unsafe { (&*task, &mut *scratch, &mut *call) };
    let result = task.run(Active { warp: warp as usize, lanes }, scratch, call);
    result.map_err(|failure| call.failure = failure).is_err().into()
}

/// An operation on values that are the same in all lanes.
///
/// # Safety
///
/// The operation is alive.
pub(super) unsafe extern "C" fn apply(op: *const Op, a: u64, b: u64, c: u64, d: u64) -> u64 {
    // SAFETY: the caller's promise.
    unsafe { &*op }.apply([a, b, c, d])
}

/// An operation's own lane loop. The result comes first in the scratch, and a predicate is one word of bits.
pub(super) struct Compute(pub Op);

impl Compute {
    pub(super) fn row_of_operand(position: usize) -> usize {
        2 + 2 * position
    }
}

impl Task for Compute {
    fn run(&self, _: Active, scratch: &mut Scratch, _: &mut Call) -> Result<(), Option<Failure>> {
        let (result, rest) = scratch.0.split_at_mut(Compute::row_of_operand(0));
        let operands: [&[u32]; MAX_OPERANDS] = std::array::from_fn(|position| rest[2 * position..].as_flattened());
        self.0.apply_to_warp(operands, result[..rows_of(self.0.result_class())].as_flattened_mut());
        Ok(())
    }
}

/// The end of a time slice.
pub(super) struct Tick(pub SiteId);

impl Task for Tick {
    fn run(&self, active: Active, _: &mut Scratch, call: &mut Call) -> Result<(), Option<Failure>> {
        if let Some((kind, detail)) = call.context.grid.interruption() {
            return Err(Some(Failure::new(kind, detail, self.0, active.thread(active.first_lane()))));
        }
        if call.turn.abandons(call.context.linear_index) { Err(None) } else { Ok(()) }
    }
}

pub(super) struct Raise(pub Trap, pub SiteId);

impl Task for Raise {
    fn run(&self, active: Active, _: &mut Scratch, _: &mut Call) -> Result<(), Option<Failure>> {
        Err(Some(Failure::trap(self.0, self.1, active.thread(active.first_lane()))))
    }
}

/// Copies to the first lane of each run of `run` lanes what an active lane of that run holds.
fn spread(scratch: &mut Scratch, spot: Spot, run: usize, lanes: u32) {
    for first in (0..WARP_SIZE).step_by(run).filter(|&first| lanes >> first != 0) {
        scratch.set(spot, first, scratch.get(spot, first + (lanes >> first).trailing_zeros() as usize));
    }
}
