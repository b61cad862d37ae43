//! Inputs as functions of an element's index, so that they can be made in place and recomputed without a copy.

use bytemuck::Pod;
use rayon::prelude::*;

use crate::{Buffer, Device, Error};

/// Element `index` of an endless sequence of random bits. Each `stream` is another sequence.
pub(super) fn noise(stream: u32, index: usize) -> u32 {
    let mut bits = (index as u32).wrapping_add(stream.wrapping_mul(0x9e37_79b9));
    bits = (bits ^ (bits >> 16)).wrapping_mul(0x85eb_ca6b);
    bits = (bits ^ (bits >> 13)).wrapping_mul(0xc2b2_ae35);
    bits ^ (bits >> 16)
}

/// Noise spread evenly from `low` up to `high`.
pub(super) fn uniform(stream: u32, index: usize, low: f32, high: f32) -> f32 {
    low + (high - low) * ((noise(stream, index) >> 8) as f32 / (1 << 24) as f32)
}

/// Noise spread evenly from -1 up to 1.
pub(super) fn signed(stream: u32, index: usize) -> f32 {
    uniform(stream, index, -1.0, 1.0)
}

pub(super) fn fill<T: Pod + Send + Sync>(buffer: &mut Buffer<T>, element: impl Fn(usize) -> T + Sync) {
    buffer.write(|values| values.par_iter_mut().enumerate().for_each(|(index, value)| *value = element(index)));
}

pub(super) fn generate<T: Pod + Send + Sync>(
    device: &Device,
    len: usize,
    element: impl Fn(usize) -> T + Sync,
) -> Result<Buffer<T>, Error> {
    let mut buffer = device.zeroed(len)?;
    fill(&mut buffer, element);
    Ok(buffer)
}
