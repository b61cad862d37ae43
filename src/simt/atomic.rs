//! The atomics of many lanes at once. A block's own memory needs no host atomics, and lanes at one address share one.

use crate::ir::AtomicKind;
use crate::memory::View;
use crate::ops::Op;

/// One atomic instruction, on elements of `BYTES` bytes.
pub(crate) struct Update<'o, F, const BYTES: usize> {
    op: &'o Op,
    is_sum: bool,
    operands_of: F,
}

impl<'o, F: Fn(usize) -> [u64; 2], const BYTES: usize> Update<'o, F, BYTES> {
    /// `operands_of` gives a thread's operands, without the old value.
    #[inline(always)]
    pub(crate) fn new(op: &'o Op, kind: AtomicKind, operands_of: F) -> Self {
        Update { op, is_sum: kind == AtomicKind::Add, operands_of }
    }

    #[inline(always)]
    fn apply(&self, old: u64, thread: usize) -> u64 {
        let [b, c] = (self.operands_of)(thread);
        if self.is_sum { old.wrapping_add(b) } else { self.op.apply([old, b, c, 0]) }
    }

    /// Runs one thread and gives the old value, unless the offset is outside the view.
    #[inline(always)]
    pub(crate) fn alone(&self, view: View, offset: u64, thread: usize, is_private: bool) -> Option<u64> {
        if is_private {
            let mut word = [0; 8];
            word[..BYTES].copy_from_slice(&view.get::<[u8; BYTES]>(offset)?);
            let old = u64::from_le_bytes(word);
            view.set(offset, *self.apply(old, thread).to_le_bytes().first_chunk::<BYTES>()?)?;
            Some(old)
        } else if self.is_sum {
            view.fetch_add(offset, BYTES as u8, self.apply(0, thread))
        } else {
            view.update(offset, BYTES as u8, |old| self.apply(old, thread))
        }
    }

    /// Runs the threads in turn on the start of the view, as one host atomic. `give` takes each one's old value.
    #[inline(always)]
    pub(crate) fn together<I: Iterator<Item = usize>>(
        &self,
        view: View,
        threads: impl Fn() -> I,
        give: Option<impl FnMut(usize, u64)>,
    ) {
        let first = match self.is_sum {
            true => {
                let sum = threads().fold(0, |sum: u64, thread| sum.wrapping_add((self.operands_of)(thread)[0]));
                view.fetch_add(0, BYTES as u8, sum)
            }
            false => view.update(0, BYTES as u8, |first| threads().fold(first, |old, thread| self.apply(old, thread))),
        };
        if let Some(mut give) = give {
            threads().fold(first.unwrap_or_default(), |old, thread| {
                let new = self.apply(old, thread);
                give(thread, old);
                new
            });
        }
    }
}
