//! The `cp.async` copies that have not been waited for. Until then they are ordered before nothing, even in their thread.

use std::collections::VecDeque;

use super::shadow::{Operation, WarpAccess};
use super::stamp::Time;
use crate::ops::WARP_SIZE;
use crate::simt::bits;

/// A warp's oldest copy counts as finished when it has more than this in flight.
const MAX_IN_FLIGHT: usize = 4096;

/// One warp's copies.
#[derive(Default)]
pub(super) struct Copies {
    /// The groups that each lane has closed.
    committed: [u32; WARP_SIZE],
    in_flight: VecDeque<Half>,
}

/// The read or the write of a copy.
struct Half {
    operation: Operation,
    issued: Time,
    lanes: u32,
    addresses: [u64; WARP_SIZE],
    groups: [u32; WARP_SIZE],
}

impl Half {
    fn end(&self, warp: usize, lanes: u32) -> WarpAccess<'_> {
        let (operation, issued) = (self.operation, Some(self.issued));
        WarpAccess { operation, warp, lanes, addresses: &self.addresses, stored: &[], issued }
    }
}

impl Copies {
    pub(super) fn is_idle(&self) -> bool {
        self.in_flight.is_empty()
    }

    pub(super) fn issue(&mut self, access: &WarpAccess, issued: Time, finish: impl FnOnce(&WarpAccess)) {
        let &WarpAccess { operation, warp, lanes, addresses, .. } = access;
        if self.in_flight.len() == MAX_IN_FLIGHT
            && let Some(oldest) = self.in_flight.pop_front()
        {
            finish(&oldest.end(warp, oldest.lanes));
        }
        self.in_flight.push_back(Half { operation, issued, lanes, addresses: *addresses, groups: self.committed });
    }

    pub(super) fn commit(&mut self, lanes: u32) {
        bits(lanes).for_each(|lane| self.committed[lane] = self.committed[lane].wrapping_add(1));
    }

    /// Finishes the lanes' copies, but for those of the open group and of the newest `spared` closed ones.
    pub(super) fn wait(&mut self, (warp, lanes): (usize, u32), spared: u32, mut finish: impl FnMut(&WarpAccess)) {
        self.in_flight.retain_mut(|half| {
            let is_due = |&lane: &usize| self.committed[lane].wrapping_sub(half.groups[lane]) > spared;
            let due = bits(half.lanes & lanes).filter(is_due).fold(0, |due, lane| due | 1 << lane);
            if due != 0 {
                finish(&half.end(warp, due));
            }
            half.lanes &= !due;
            half.lanes != 0
        });
    }
}
