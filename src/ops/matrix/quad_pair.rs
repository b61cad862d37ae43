//! `mma.m8n8k4` on `f16`: four separate products, each among four lanes and the four that lie 16 above them.

use std::array::from_fn;

use super::Element;
use crate::ops::small_float::Format;
use crate::ops::{Lane, WARP_SIZE, WarpWords};

/// The elements of C or D in each lane.
const ELEMENTS: usize = 8;

#[derive(Clone, Copy)]
pub(super) struct QuadPairs {
    /// Whether A and B are row-major.
    pub by_rows: [bool; 2],
    pub c: Element,
    pub d: Element,
}

/// The product that a lane belongs to, and the row or column, from 0 to 7, that it stands for there.
fn place(lane: usize) -> (usize, usize) {
    (lane / 4 % 4, lane % 4 + lane / 16 * 4)
}

/// The row and the column of one of a lane's elements of C or D.
fn position(accumulator: Element, lane: usize, element: usize) -> (usize, usize) {
    match accumulator {
        Element::F16 => (place(lane).1, element),
        _ => (lane / 16 * 4 + (lane & 1) + (element & 2), (lane & 2) + (element & 5)),
    }
}

fn half_at(words: &[WarpWords], lane: usize, element: usize) -> f32 {
    Format::F16.widen(words[element / 2][lane] >> (16 * (element % 2)))
}

impl QuadPairs {
    pub(super) fn registers(accumulator: Element) -> usize {
        ELEMENTS * accumulator.bits() / 32
    }

    pub(super) fn multiply(&self, operands: &[WarpWords], d: &mut [WarpWords]) {
        let (a, b, c) = (&operands[..2], &operands[2..4], &operands[4..]);
        // A by rows and B by columns, each lane holding all four elements of one line or one element of four.
        let [a, b] = [(a, self.by_rows[0]), (b, !self.by_rows[1])].map(|(words, holds_line)| {
            let mut lines = [[[0f32; 4]; 8]; 4];
            for (lane, element) in (0..WARP_SIZE).flat_map(|lane| (0..4).map(move |element| (lane, element))) {
                let (product, own) = place(lane);
                let (line, k) = if holds_line { (own, element) } else { (own / 4 * 4 + element, own % 4) };
                lines[product][line][k] = half_at(words, lane, element);
            }
            lines
        });
        let mut sums = [[[0f32; 8]; 8]; 4];
        for (lane, element) in (0..WARP_SIZE).flat_map(|lane| (0..ELEMENTS).map(move |element| (lane, element))) {
            let (product, (row, column)) = (place(lane).0, position(self.c, lane, element));
            let start =
                if self.c == Element::F16 { half_at(c, lane, element) } else { f32::from_bits(c[element][lane]) };
            sums[product][row][column] = (0..4).fold(start, |sum, k| sum + a[product][row][k] * b[product][column][k]);
        }
        let sum = |lane, element| {
            let (row, column) = position(self.d, lane, element);
            sums[place(lane).0][row][column]
        };
        for (register, words) in d.iter_mut().enumerate() {
            *words = from_fn(|lane| match self.d {
                Element::F16 => {
                    Format::F16.nearest(sum(lane, 2 * register + 1)) << 16
                        | Format::F16.nearest(sum(lane, 2 * register))
                }
                _ => sum(lane, register).into_bits() as u32,
            });
        }
    }
}
