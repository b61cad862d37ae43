//! Where a gang's threads lie in their block.

use crate::ops::WARP_SIZE;
use crate::simt::{Coordinates, GANG_THREADS, LaunchShape};

/// The fewest consecutive threads that are worth one vector access.
pub(super) const MIN_ROW: usize = 8;

#[repr(C, align(64))]
pub(super) struct Geometry {
    /// Threads that do not exist are at zero.
    pub coordinates: Coordinates,
    /// The least `%tid` on each axis.
    pub origin: [u32; 3],
    /// The greatest coordinate on each axis.
    pub extents: [i64; 3],
    /// The gang falls into rows of this many threads, along which only x changes. It is a power of two, at most 32.
    pub row: usize,
    /// The linear index of the gang's first thread.
    pub first_thread: usize,
    pub threads: usize,
}

impl Geometry {
    pub(super) fn new(shape: &LaunchShape, first_warp: usize) -> Geometry {
        let first_thread = first_warp * WARP_SIZE;
        let threads = (shape.block_threads() - first_thread).min(GANG_THREADS);
        let [width, height, _] = shape.block;
        let mut coordinates = [[0; GANG_THREADS]; 3];
        let mut index = shape.thread_index(first_thread);
        for thread in 0..threads {
            coordinates.iter_mut().zip(index).for_each(|(along, position)| along[thread] = position);
            index = match index {
                [x, y, z] if x + 1 < width => [x + 1, y, z],
                [_, y, z] if y + 1 < height => [0, y + 1, z],
                [_, _, z] => [0, 0, z + 1],
            };
        }
        let origin = coordinates.each_ref().map(|axis| axis[..threads].iter().copied().min().unwrap_or(0));
        for (axis, least) in coordinates.iter_mut().zip(origin) {
            axis[..threads].iter_mut().for_each(|coordinate| *coordinate -= least);
        }
        let extents = coordinates.each_ref().map(|axis| axis.iter().copied().max().unwrap_or(0).into());
        let row = (1 << if extents[1..] == [0, 0] { threads } else { width as usize }.trailing_zeros()).min(WARP_SIZE);
        Geometry { coordinates, origin, extents, row, first_thread, threads }
    }

    /// One axis's coordinates for a warp.
    #[inline(always)]
    pub(super) fn of_warp(&self, axis: usize, warp: usize) -> &[u32; WARP_SIZE] {
        let warps = self.coordinates[axis].as_chunks().0;
        &warps[warp % warps.len()]
    }
}
