//! `y = a * x + y`.

use rayon::prelude::*;

use super::vector::{F32s, LANES, load, mul_add, store};
use super::{CHUNK, Twin};

/// Elements per turn of the unrolled loop.
const STEP: usize = 4 * LANES;

pub(crate) fn run(twin: Twin, a: f32, x: &[f32], y: &mut [f32]) {
    y.par_chunks_mut(CHUNK).zip(x.par_chunks(CHUNK)).for_each(|(y, x)| match twin {
        Twin::Scalar => scalar(a, x, y),
        Twin::Wide => wide(a, x, y),
    });
}

fn scalar(a: f32, x: &[f32], y: &mut [f32]) {
    for (y, &x) in y.iter_mut().zip(x) {
        *y = mul_add(a, x, *y);
    }
}

fn wide(a: f32, x: &[f32], y: &mut [f32]) {
    let ((x, x_rest), (y, y_rest)) = (x.as_chunks::<STEP>(), y.as_chunks_mut::<STEP>());
    for (y, x) in y.iter_mut().zip(x) {
        for i in (0..STEP).step_by(LANES) {
            store(F32s::splat(a).mul_add(load(&x[i..]), load(&y[i..])), &mut y[i..]);
        }
    }
    scalar(a, x_rest, y_rest);
}
