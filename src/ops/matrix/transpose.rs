//! Moving 8 by 8 matrices of 16-bit elements between lanes.

use std::array::from_fn;

use bytemuck::cast;
use wide::i16x8;

use super::fragment::LANES_PER_LINE;
use super::product::whole_warp;
use crate::ops::{WarpOp, WarpWords};

#[inline(always)]
fn transposed(tile: WarpWords) -> WarpWords {
    cast(i16x8::transpose(cast(tile)))
}

/// `movmatrix`.
pub(crate) fn transpose() -> WarpOp {
    whole_warp("movmatrix", |operands, results| results[0] = transposed(operands[0]))
}

/// The second half of `ldmatrix`. The four operands of lane `8 * i + j` are row `j` of the tile that becomes result `i`.
pub(crate) fn distribute_rows(tiles: usize, transpose: bool) -> WarpOp {
    let name = format!("ldmatrix.x{tiles}{}", if transpose { ".trans" } else { "" });
    whole_warp(&name, move |operands, results| {
        let [first, second, third, fourth] = operands else { return };
        let rows: [[u32; LANES_PER_LINE]; 32] = from_fn(|lane| [first[lane], second[lane], third[lane], fourth[lane]]);
        for (result, tile) in results.iter_mut().zip(cast::<_, [WarpWords; 4]>(rows)) {
            *result = if transpose { transposed(tile) } else { tile };
        }
    })
}
