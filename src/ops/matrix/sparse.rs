//! `mma.sp`: A keeps two units of every four, and metadata says which. It is spread out and multiplied densely.

use super::Fragment;
use super::dense::Dense;
use super::fragment::LANES_PER_LINE;
use crate::ops::{WARP_SIZE, WarpWords};

/// Every sparse shape has 16 rows.
const TILES_ACROSS: usize = 2;
const MAX_DENSE_WORDS: usize = 8;

/// The bits of the units that one index places: a `tf32` is two of them, and one is two 4-bit elements.
fn unit_bits(a: Fragment) -> usize {
    a.element.bits().clamp(8, 16)
}

/// Of the four lanes that share two rows, how many hold those rows' metadata.
fn holders(a: Fragment) -> usize {
    a.words() * 4 / unit_bits(a)
}

/// How many values the sparsity selector can take.
pub(super) fn selectors(a: Fragment) -> usize {
    LANES_PER_LINE / holders(a)
}

/// The operands are the kept half of A, then B, C and the metadata.
pub(super) fn multiply(dense: &Dense, selector: usize, operands: &[WarpWords], results: &mut [WarpWords]) {
    let (kept, rest) = operands.split_at(dense.a.words() / 2);
    let metadata = &rest[rest.len() - 1];
    let (bits, first_holder) = (unit_bits(dense.a), selector * holders(dense.a));
    let mut spread = [[0; WARP_SIZE]; MAX_DENSE_WORDS];
    for (register, words) in kept.iter().enumerate() {
        let (m, k) = (register % TILES_ACROSS, register / TILES_ACROSS);
        for (lane, &word) in words.iter().enumerate() {
            let (line, offset) = (lane - lane % LANES_PER_LINE, lane % LANES_PER_LINE);
            let indices = match bits {
                16 => metadata[line + first_holder + k] >> (16 * m + 4 * offset),
                _ => metadata[line + first_holder + TILES_ACROSS * k + m] >> (8 * offset),
            };
            let pair = (0..32 / bits).fold(0, |pair, unit| {
                let position = unit / 2 * 4 + (indices >> (2 * unit)) as usize % 4;
                pair | u64::from(word >> (bits * unit) & ((1 << bits) - 1)) << (bits * position)
            });
            // The word has become two, and so its tile has too.
            let tile = &mut spread[(2 * k + offset / 2) * TILES_ACROSS + m];
            let at = line + 2 * (offset % 2);
            (tile[at], tile[at + 1]) = (pair as u32, (pair >> 32) as u32);
        }
    }
    dense.multiply(&spread[..dense.a.words()], rest, results);
}
