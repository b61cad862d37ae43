//! An instruction decoded for dispatch: a handler, and the slots that it works on.

use super::SimdGang;
use super::memory::AddressSlots;
use super::registers::{RegisterFile, Rows, Slot, Stored};
use crate::ir::Instruction;
use crate::ops::{MAX_OPERANDS, Primitive};
use crate::simt::{BlockContext, Failure};

/// Runs one step for all active warps of a gang.
pub(super) type Handler = for<'a> fn(&SimdGang<'a>, &Step, &BlockContext<'a>) -> Result<(), Failure>;

/// The most elements in one access.
pub(super) const MAX_ELEMENTS: usize = 8;

pub(super) struct Step {
    pub handler: Handler,
    /// Without those of the address. Unused ones repeat the last.
    pub operands: [Slot; MAX_ELEMENTS],
    pub results: [Slot; MAX_ELEMENTS],
    pub primitive: Option<Primitive>,
    pub address: AddressSlots,
    pub instruction: Box<Instruction>,
}

const _: () = assert!(MAX_OPERANDS <= MAX_ELEMENTS);

impl Step {
    #[inline(always)]
    pub(super) fn result(&self) -> Slot {
        self.results[0]
    }

    /// A result's lanes, for an access that writes them one by one. A result may have the slot of an address operand,
    /// which the lanes that come later must still find there.
    #[inline(always)]
    pub(super) fn destination<'r, W: Stored>(&self, registers: &'r RegisterFile, result: Slot) -> &'r Rows<W> {
        if self.address.reads(result) { registers.modify(result) } else { registers.destination(result) }
    }
}
