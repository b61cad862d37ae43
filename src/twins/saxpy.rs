//! `y = a * x + y`.

use rayon::prelude::*;

use super::vector::{F32s, LANES, mul_add};
use super::{CHUNK, Twin};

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
    let ((x, x_rest), (y, y_rest)) = (x.as_chunks::<LANES>(), y.as_chunks_mut::<LANES>());
    for (y, &x) in y.iter_mut().zip(x) {
        *y = F32s::splat(a).mul_add(x.into(), (*y).into()).to_array();
    }
    scalar(a, x_rest, y_rest);
}
