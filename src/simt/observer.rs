//! The events through which the profiler and the checker see a launch. No engine knows them by name.

use super::{GANG_THREADS, Mask};
use crate::ir::{Barrier, BlockId, Collective, Instruction, SiteId};
use crate::ops::WARP_SIZE;

/// Sees a whole launch. It is a generic parameter, so an unobserved launch has no trace of it.
pub(crate) trait Observer: Sync {
    type Watcher: Watcher;

    /// A watcher for one place on an SM, which holds one block after another.
    fn watcher(&self) -> Self::Watcher;

    /// Takes a watcher back at the end of the launch, also after a fault.
    fn collect(&self, watcher: Self::Watcher);
}

/// Sees the blocks of one place on an SM, in the order in which things happen there.
///
/// How warps are bundled into events, and how they interleave, depends on the engine. Each warp's own events do not.
#[allow(unused_variables)]
pub(crate) trait Watcher {
    /// False if the engines need not work out what to report.
    const WATCHES: bool = true;

    fn start_block(&mut self, linear_index: u64) {}
    fn end_block(&mut self) {}

    /// The lanes issue the basic block's sites.
    fn enter(&mut self, block: BlockId, lanes: Lanes) {}
    /// Of the lanes that end `block`, `taken` take the first target of its branch. A switch reports one target after
    /// another, each time with the lanes that are left.
    fn branch(&mut self, block: BlockId, lanes: Lanes, taken: Mask) {}
    fn exit(&mut self, site: SiteId, lanes: Lanes) {}

    /// Comes before a load, store or atomic, even one that will fault. Only the instruction's site, shape and kind of
    /// access are those of the grid's program: an engine may have rewritten its operands.
    fn access(&mut self, instruction: &Instruction, lanes: Lanes, addresses: &Addresses) {}
    /// Comes before a fence or a service.
    fn effect(&mut self, instruction: &Instruction, lanes: Lanes) {}

    fn arrive_at_barrier(&mut self, site: SiteId, barrier: &Barrier, id: usize, lanes: Lanes) {}
    /// The barrier is complete, with one bit for each warp of the block that it counted.
    fn release_barrier(&mut self, id: usize, generation: u32, warps: u32) {}

    /// `lanes` of a warp meet, each having named `members`. `site` is that of the lowest lane.
    fn collective(&mut self, site: SiteId, collective: &Collective, warp: usize, lanes: u32, members: u32) {}
}

/// Some lanes of a gang.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Lanes {
    /// The position in the block of the mask's first warp.
    pub first_warp: usize,
    pub mask: Mask,
}

/// The addresses of an access, in the access's own space, by position in the gang.
pub(crate) enum Addresses<'a> {
    /// `base` plus the product of `strides` and the thread's coordinates, wrapping at 64 bits. A gang's coordinates
    /// stay the same for the whole launch.
    Affine { base: u64, strides: [u64; 3], coordinates: &'a Coordinates },
    /// Only the entries of active lanes mean anything.
    Listed(&'a [[u64; WARP_SIZE]]),
}

/// For each axis, each thread's `%tid` less the gang's least.
pub(crate) type Coordinates = [[u32; GANG_THREADS]; 3];

impl Addresses<'_> {
    /// The addresses of one of the gang's warps.
    #[inline]
    pub(crate) fn of_warp(&self, warp: usize) -> [u64; WARP_SIZE] {
        match *self {
            Addresses::Affine { base, strides, coordinates } => std::array::from_fn(|lane| {
                let term = |axis: usize| strides[axis].wrapping_mul(coordinates[axis][warp * WARP_SIZE + lane].into());
                base.wrapping_add(term(0)).wrapping_add(term(1)).wrapping_add(term(2))
            }),
            Addresses::Listed(warps) => warps[warp],
        }
    }
}

pub(crate) struct Unobserved;

impl Observer for Unobserved {
    type Watcher = Unobserved;

    fn watcher(&self) -> Unobserved {
        Unobserved
    }

    fn collect(&self, _: Unobserved) {}
}

impl Watcher for Unobserved {
    const WATCHES: bool = false;
}
