//! `y = A * x` for a sparse matrix. The two kernels share these twins.

use std::array::from_fn;

use rayon::prelude::*;

use super::Twin;
use super::vector::{F32s, I32s, LANES, load, mul_add};

/// Few enough that their products stay in the first-level cache.
const ROWS_PER_TASK: usize = 64;

/// Row `r` of the matrix has the entries `starts[r]..starts[r + 1]` of `columns` and `values`.
pub(crate) fn run(twin: Twin, starts: &[u32], columns: &[u32], values: &[f32], x: &[f32], y: &mut [f32]) {
    y.par_chunks_mut(ROWS_PER_TASK).enumerate().for_each_init(Vec::new, |products, (task, y)| {
        let starts = &starts[task * ROWS_PER_TASK..][..=y.len()];
        match twin {
            Twin::Scalar => scalar(starts, columns, values, x, y),
            Twin::Wide => {
                // All the products first: `wide` has no gather, but it can add up what plain loads have fetched.
                let entries = starts[0] as usize..starts[y.len()] as usize;
                let entries = columns[entries.clone()].iter().zip(&values[entries]);
                products.clear();
                products.extend(entries.map(|(&column, value)| value * x[column as usize]));
                products.extend([0.0; LANES]);
                sum_rows(starts, products, y);
            }
        }
    });
}

fn scalar(starts: &[u32], columns: &[u32], values: &[f32], x: &[f32], y: &mut [f32]) {
    for (y, ends) in y.iter_mut().zip(starts.windows(2)) {
        let entries = ends[0] as usize..ends[1] as usize;
        let entries = columns[entries.clone()].iter().zip(&values[entries]);
        *y = entries.fold(0.0, |sum, (&column, &value)| mul_add(value, x[column as usize], sum));
    }
}

/// A short row is one masked vector, whatever its length. `products` has a spare vector at its end.
fn sum_rows(starts: &[u32], products: &[f32], y: &mut [f32]) {
    let lanes = I32s::from(from_fn(|lane| lane as i32));
    for (y, ends) in y.iter_mut().zip(starts.windows(2)) {
        let (mut next, end) = ((ends[0] - starts[0]) as usize, (ends[1] - starts[0]) as usize);
        let mut sums = F32s::ZERO;
        while end - next > LANES {
            sums += load(&products[next..]);
            next += LANES;
        }
        let in_row: F32s = bytemuck::cast(lanes.simd_lt(I32s::splat((end - next) as i32)));
        *y = (sums + (load(&products[next..]) & in_row)).reduce_add();
    }
}
