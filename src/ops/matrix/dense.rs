//! The product of tiled matrices, on the host's SIMD units.
//!
//! Each element of D starts as that of C, to which the products are added in rising order of `k`, each sum rounded to
//! nearest in `f32`. Small integers take the same path, since their sums stay under 2^22.

use std::array::from_fn;

use bytemuck::{cast, cast_mut, cast_ref};
use half::f16;
use half::slice::{HalfBitsSliceExt, HalfFloatSliceExt};
use wide::f32x8;

use super::fragment::{LANES_PER_LINE, LINES};
use super::{Element, Fragment};
use crate::ops::approximate::whole_number;
use crate::ops::integer::field;
use crate::ops::small_float::Format;
use crate::ops::{Lane, Rounding, WARP_SIZE, WarpWords};

/// Eight consecutive elements of each line of a tile.
type Block = [[f32; 8]; LINES];

/// The lines of an accumulator's tile, with the columns in the order of [`COLUMNS`].
type Sums = [f32x8; LINES];

/// The first elements of the four lanes' runs, then their second ones.
const COLUMNS: [usize; 8] = [0, 2, 4, 6, 1, 3, 5, 7];

/// `m32n8k16` has the most lines.
const MAX_TILES_ACROSS: usize = 4;

#[derive(Clone, Copy)]
pub(super) struct Dense {
    pub d: Fragment,
    pub a: Fragment,
    pub b: Fragment,
    pub c: Fragment,
    pub saturate: bool,
    /// Single bits are combined by `xor` instead of `and`.
    pub xor: bool,
    pub rounding: Rounding,
}

impl Dense {
    /// `rest` starts with the words of B and C.
    pub(super) fn multiply(&self, a: &[WarpWords], rest: &[WarpWords], d: &mut [WarpWords]) {
        let (b, c) = rest.split_at(self.b.words());
        match self.a.element {
            Element::B1 => self.count_bits(a, b, c, d),
            Element::F64 => self.multiply_f64(a, b, c, d),
            Element::F16 => self.multiply_f32(a, b, c, d, |_, register, _| f16_block(register)),
            _ => self.multiply_f32(a, b, c, d, block),
        }
    }

    #[inline(always)]
    fn multiply_f32(
        &self,
        a: &[WarpWords],
        b: &[WarpWords],
        c: &[WarpWords],
        d: &mut [WarpWords],
        block: impl Fn(Element, &WarpWords, usize) -> Block,
    ) {
        let (across, along) = self.a.grid();
        let tile_length = LANES_PER_LINE * self.a.run();
        let (blocks, depth) = (tile_length.div_ceil(8), tile_length.min(8));
        for (n, b) in b.chunks_exact(along).enumerate() {
            let mut sums = [[f32x8::ZERO; LINES]; MAX_TILES_ACROSS];
            let sums = &mut sums[..across];
            for (m, sums) in sums.iter_mut().enumerate() {
                self.start(sums, c, n * across + m);
            }
            for (a, b) in a.chunks_exact(across).zip(b) {
                for part in 0..blocks {
                    let columns = block(self.b.element, b, part);
                    let rows = f32x8::transpose(from_fn(|column| columns[COLUMNS[column]].into()));
                    for (sums, a) in sums.iter_mut().zip(a) {
                        accumulate(sums, &block(self.a.element, a, part), &rows[..depth]);
                    }
                }
            }
            for (m, sums) in sums.iter().enumerate() {
                self.finish(sums, c, d, n * across + m);
            }
        }
    }

    #[inline(always)]
    fn start(&self, sums: &mut Sums, c: &[WarpWords], tile: usize) {
        match self.c.element {
            Element::F32 => {
                let [first, second]: [&[[u32; 4]; LINES]; 2] = [cast_ref(&c[2 * tile]), cast_ref(&c[2 * tile + 1])];
                for line in 0..LINES {
                    sums[line] = cast([first[line], second[line]]);
                }
            }
            Element::F16 => {
                for (sums, line) in sums.iter_mut().zip(f16_block(&c[tile])) {
                    *sums = from_fn::<_, 8, _>(|column| line[COLUMNS[column]]).into();
                }
            }
            _ => {}
        }
    }

    #[inline(always)]
    fn finish(&self, sums: &Sums, c: &[WarpWords], d: &mut [WarpWords], tile: usize) {
        let mut runs = [[0f32; WARP_SIZE]; 2];
        let quarters: &mut [[[f32; 4]; LINES]; 2] = cast_mut(&mut runs);
        for (line, &sums) in sums.iter().enumerate() {
            [quarters[0][line], quarters[1][line]] = cast(sums);
        }
        if self.d.element == Element::F16 {
            d[tile] = from_fn(|lane| Format::F16.nearest(runs[1][lane]) << 16 | Format::F16.nearest(runs[0][lane]));
            return;
        }
        for (word, values) in (2 * tile..).zip(&runs) {
            d[word] = match self.d.element {
                Element::F32 => from_fn(|lane| values[lane].into_bits() as u32),
                _ => from_fn(|lane| self.add_integer(c[word][lane], whole_number(values[lane]))),
            };
        }
    }

    #[inline(always)]
    fn add_integer(&self, c: u32, sum: i32) -> u32 {
        if self.saturate { (c as i32).saturating_add(sum) as u32 } else { c.wrapping_add_signed(sum) }
    }

    /// The tile of A, the tile of B and the lanes that hold each step's part of an element of D, in rising order of `k`.
    fn steps(&self, element: usize, lane: usize) -> impl Iterator<Item = [(usize, usize); 2]> {
        let (across, along) = self.a.grid();
        let (tile, row, column) = (element / 2, lane / LANES_PER_LINE, 2 * (lane % LANES_PER_LINE) + element % 2);
        (0..along * LANES_PER_LINE).map(move |step| {
            let (k, offset) = (step / LANES_PER_LINE, step % LANES_PER_LINE);
            [(k * across + tile, LANES_PER_LINE * row + offset), (k, LANES_PER_LINE * column + offset)]
        })
    }

    fn count_bits(&self, a: &[WarpWords], b: &[WarpWords], c: &[WarpWords], d: &mut [WarpWords]) {
        let count = |[(a_tile, a_lane), (b_tile, b_lane)]: [(usize, usize); 2]| {
            let (a, b) = (a[a_tile][a_lane], b[b_tile][b_lane]);
            if self.xor { a ^ b } else { a & b }.count_ones()
        };
        for (element, (d, c)) in d.iter_mut().zip(c).enumerate() {
            *d = from_fn(|lane| self.steps(element, lane).map(count).fold(c[lane], u32::wrapping_add));
        }
    }

    fn multiply_f64(&self, a: &[WarpWords], b: &[WarpWords], c: &[WarpWords], d: &mut [WarpWords]) {
        let read = |words: &[WarpWords], (register, lane): (usize, usize)| -> f64 {
            cast([words[2 * register][lane], words[2 * register + 1][lane]])
        };
        let fma = |sum: f64, [from_a, from_b]: [(usize, usize); 2]| match (read(a, from_a), read(b, from_b)) {
            (a, b) if self.rounding == Rounding::NearestEven => a.mul_add(b, sum),
            (a, b) => self.rounding.fma_f64(a, b, sum),
        };
        for (element, [low, high]) in d.as_chunks_mut().0.iter_mut().enumerate() {
            for lane in 0..WARP_SIZE {
                let sum = self.steps(element, lane).fold(read(c, (element, lane)), fma);
                [low[lane], high[lane]] = cast(sum.into_bits());
            }
        }
    }
}

/// The products are exact short of overflow and underflow, so fusing would change nothing but what a host must offer.
#[inline(always)]
fn accumulate(sums: &mut Sums, a: &Block, b: &[f32x8]) {
    let mut lines = *sums;
    for (k, &b) in b.iter().enumerate().take(8) {
        for (sum, a) in lines.iter_mut().zip(a) {
            *sum += f32x8::splat(a[k]) * b;
        }
    }
    *sums = lines;
}

#[inline(always)]
fn f16_block(register: &WarpWords) -> Block {
    let mut block = [0f32; 8 * LINES];
    cast_ref::<_, [u16; 8 * LINES]>(register).reinterpret_cast::<f16>().convert_to_f32_slice(&mut block);
    cast(block)
}

/// One of the blocks that a register's tile is made of.
#[inline(always)]
fn block(element: Element, register: &WarpWords, part: usize) -> Block {
    let words: &[[u32; LANES_PER_LINE]; LINES] = cast_ref(register);
    let halves: &[[u16; 8]; LINES] = cast_ref(register);
    let bytes: &[[[u8; 8]; 2]; LINES] = cast_ref(register);
    let byte = |line: usize, k: usize| u32::from(bytes[line][part % 2][k]);
    match element {
        Element::Bf16 => filled(|line, k| Format::BF16.widen(halves[line][k].into())),
        // This tile fills only half a block.
        Element::Tf32 => filled(|line, k| {
            words[line].get(k).map_or(0.0, |word| Format::TF32.widen(word >> Format::TF32.dropped_bits()))
        }),
        Element::E4m3 => filled(|line, k| Format::E4M3.widen(byte(line, k))),
        Element::E5m2 => filled(|line, k| Format::E5M2.widen(byte(line, k))),
        Element::U8 | Element::S8 => filled(|line, k| field(byte(line, k), 8, 0, element == Element::S8) as f32),
        _ => filled(|line, k| field(words[line][part % LANES_PER_LINE], 4, k as u32, element == Element::S4) as f32),
    }
}

#[inline(always)]
fn filled(value_at: impl Fn(usize, usize) -> f32) -> Block {
    let mut block = Block::default();
    for (line, values) in block.iter_mut().enumerate() {
        for (k, value) in values.iter_mut().enumerate() {
            *value = value_at(line, k);
        }
    }
    block
}
