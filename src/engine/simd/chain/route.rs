//! A chain with the place of every row worked out for one gang. That seldom changes from one run to the next.

use std::cell::{Cell, Ref, RefCell};

use super::super::registers::{RegisterFile, RowOffset, Slot};
use super::super::vectors::Warp32;
use super::{Action, Chain, Link, Term};
use crate::simt::GANG_WARPS;

pub(super) type Rows = [RowOffset; GANG_WARPS];

#[repr(C)]
pub(super) struct Leg {
    pub action: Action,
    pub starts: bool,
    pub ending: Ending,
    pub predicate: Slot,
    pub inverts: u32,
    pub start: Rows,
    pub b: Rows,
    pub c: Rows,
    pub result: Rows,
}

/// What becomes of a link's result, besides staying in hand.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending {
    Nothing,
    Store,
    /// Only the active lanes are stored.
    Blend,
}

#[derive(Default)]
pub(in super::super) struct Route {
    /// Which inputs have one row for all warps, and which outputs are protected, each after a leading one.
    made_for: [Cell<u64>; 2],
    legs: RefCell<Vec<Leg>>,
}

impl Route {
    /// Readies the chain's slots. The outputs' forms stay as they were, since an input may share a slot with one.
    #[inline(always)]
    pub(super) fn ready(&self, chain: &Chain, registers: &RegisterFile) -> Ref<'_, Vec<Leg>> {
        let [mut repeated, mut protected] = [1_u64; 2];
        if registers.protected() != 0 {
            for &slot in &chain.outputs {
                protected = protected << 1 | u64::from(registers.is_protected(slot));
                if protected & 1 != 0 {
                    registers.modify::<Warp32>(slot);
                }
            }
        }
        for &slot in &chain.inputs {
            repeated = repeated << 1 | u64::from(registers.source::<Warp32>(slot).is_repeated());
        }
        if self.made_for[0].replace(repeated) != repeated || self.made_for[1].get() != protected {
            self.made_for[1].set(protected);
            self.make(chain, registers);
        }
        self.legs.borrow()
    }

    #[cold]
    fn make(&self, chain: &Chain, registers: &RegisterFile) {
        let rows = |term: Option<Term>| {
            term.map_or([RowOffset::default(); GANG_WARPS], |Term { slot, is_input }| {
                registers.row_offsets(slot, is_input)
            })
        };
        let leg = |&link: &Link| Leg {
            action: link.action,
            starts: link.start.is_some(),
            ending: match link.result {
                Some(slot) if registers.is_protected(slot) => Ending::Blend,
                Some(_) => Ending::Store,
                None => Ending::Nothing,
            },
            predicate: link.predicate,
            inverts: link.inverts,
            start: rows(link.start),
            b: rows(link.b),
            c: rows(link.c),
            result: rows(link.result.map(|slot| Term { slot, is_input: false })),
        };
        *self.legs.borrow_mut() = chain.links.iter().map(leg).collect();
    }
}
