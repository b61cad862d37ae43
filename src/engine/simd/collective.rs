//! The commonest collectives, run for a whole gang at once.

use super::SimdGang;
use super::vectors::{Warp, Warp32};
use crate::ir::Collective;
use crate::ops::{ShuffleMode, WARP_SIZE, WarpPrimitive};
use crate::simt::{Gang, Mask};

impl SimdGang<'_> {
    /// Gives `None`, having done nothing, where the operation's own definition is needed.
    pub(super) fn tuned_collective(&self, collective: &Collective) -> Option<()> {
        let Collective { op, operands, results, .. } = collective;
        let (registers, layout) = (&self.registers, &self.engine.layout);
        match op.primitive()? {
            WarpPrimitive::Sync => {}
            WarpPrimitive::Ballot => {
                let votes = registers.predicate(layout.slot(operands[0])) & registers.active;
                registers.write(self.place(results[0]).1, |warp| Warp32::splat(votes.warp(warp).into()));
            }
            WarpPrimitive::Shuffle(mode) => self.shuffle(mode, collective)?,
            WarpPrimitive::ActiveMask => return None,
        }
        Some(())
    }

    /// Handles whole warps with one pattern of source lanes.
    fn shuffle(&self, mode: ShuffleMode, Collective { operands, results, .. }: &Collective) -> Option<()> {
        let registers = &self.registers;
        let (b, c) = (self.uniform(operands[1])? as u32, self.uniform(operands[2])? as u32);
        if registers.active != Mask::whole_warps(registers.warps) {
            return None;
        }
        let (mut from, mut in_range) = ([0_u32; WARP_SIZE], 0);
        for (lane, from) in (0..).zip(&mut from) {
            let source = mode.source(lane, b, c);
            *from = source.unwrap_or(lane);
            in_range |= u32::from(source.is_some()) << lane;
        }
        let value = registers.source::<Warp32>(self.engine.layout.slot(operands[0]));
        registers.write(self.place(results[0]).1, |warp| {
            let words = value.words(warp);
            Warp32::from_fn(|lane| words[from[lane] as usize % WARP_SIZE].get().into())
        });
        registers.set_predicate(self.place(results[1]).1, registers.active, Mask::in_each_warp(in_range));
        Some(())
    }
}
