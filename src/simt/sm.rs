//! Simulated SMs: rayon tasks that draw blocks from the grid in the order of their index.
//!
//! An SM runs one block at a time, to its end. Only when every SM's blocks are polling, so that they may be waiting for
//! blocks that have not started, does it take on more.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use crossbeam::utils::{Backoff, CachePadded};
use parking_lot::Mutex;
use rayon::ThreadPool;

use super::block::{Outcome, ResidentBlock, TIME_SLICE};
use super::shuffle::BlockShuffle;
use super::{Engine, Failure, Fault, Grid, Observer};
use crate::memory::OutOfMemory;

/// Threads that an SM draws at once: enough to make drawing cheap, and to let it stream through memory.
const CHUNK_THREADS: u64 = 1 << 16;
/// Below this many thread instructions, waking another host thread costs more than it gains.
const SMALL_LAUNCH: u64 = 1 << 18;
/// Turns that an SM still gives to blocks before one that has failed. They may fail too, or be waiting for it.
const GRACE_TURNS: u32 = 1 << 8;

/// Why a grid did not finish.
#[derive(Debug)]
pub(crate) enum Stop {
    Fault(Box<Fault>),
    OutOfMemory(OutOfMemory),
}

pub(crate) fn run_grid<'a, E: Engine, O: Observer>(
    engine: &'a E,
    grid: &'a Grid<'a>,
    observer: &O,
    pool: &ThreadPool,
) -> Result<(), Stop> {
    let is_serial = observer.needs_one_sm() || grid.schedule_seed.is_some();
    let threads = if is_serial { 1 } else { pool.current_num_threads() };
    let dispatcher = Dispatcher::new(grid, threads);
    let run_sm = || {
        let shuffle = grid.schedule_seed.map(|seed| BlockShuffle::new(seed, grid));
        // With no budget, the first instruction looks for the interruption.
        let budget = if grid.monitor.is_cancelled() { -1 } else { TIME_SLICE };
        let (dispatcher, grace) = (&dispatcher, GRACE_TURNS);
        Sm { engine, grid, observer, dispatcher, drawn: 0..0, shuffle, budget, grace, done: 0 }.run();
    };
    if dispatcher.sms == 1 {
        run_sm();
    } else {
        pool.in_place_scope(|scope| {
            (1..dispatcher.sms).for_each(|_| scope.spawn(|_| run_sm()));
            run_sm();
        });
    }
    match dispatcher.first_failure.into_inner() {
        None => Ok(()),
        Some((block, Ok(failure))) => Err(Stop::Fault(Box::new(failure.into_fault(grid, block)))),
        Some((_, Err(error))) => Err(Stop::OutOfMemory(error)),
    }
}

struct Dispatcher {
    blocks: u64,
    sms: usize,
    chunk: u64,
    next: CachePadded<AtomicU64>,
    /// SMs that hold blocks, and have not found them all stalled.
    working: AtomicUsize,
    /// Blocks resident beyond one for each SM.
    extra_blocks: AtomicU64,
    /// Blocks from this one on are not started. Earlier ones are, so that the same fault is reported on every run.
    failed_block: AtomicU64,
    first_failure: Mutex<Option<(u64, Result<Failure, OutOfMemory>)>>,
}

impl Dispatcher {
    fn new(grid: &Grid, threads: usize) -> Dispatcher {
        let (blocks, block_threads) = (grid.shape.blocks(), grid.shape.block_threads() as u64);
        grid.monitor.start(blocks);
        let is_straight = grid.control.nesting.loops.is_empty();
        let work = blocks.saturating_mul(block_threads.max(32)).saturating_mul(grid.program.sites.len() as u64);
        let sms = if is_straight && work < SMALL_LAUNCH { 1 } else { blocks.min(threads as u64) as usize };
        // Blocks that wait for their predecessors must not be held back in another SM's chunk.
        let chunk = if grid.control.polls() { 1 } else { CHUNK_THREADS / block_threads.max(32) };
        Dispatcher {
            blocks,
            sms,
            chunk,
            next: CachePadded::default(),
            working: AtomicUsize::new(0),
            extra_blocks: AtomicU64::new(0),
            failed_block: AtomicU64::new(u64::MAX),
            first_failure: Mutex::new(None),
        }
    }

    /// Chunks shrink towards the end of the grid, so that the SMs finish together.
    fn draw(&self) -> Range<u64> {
        let left = self.blocks.saturating_sub(self.next.load(Relaxed));
        let count = (left / (8 * self.sms as u64)).clamp(1, self.chunk).min(left);
        let start = self.next.fetch_add(count, Relaxed);
        start.min(self.blocks)..(start + count).min(self.blocks)
    }

    #[cold]
    fn fail(&self, block: u64, failure: Result<Failure, OutOfMemory>) {
        let mut first = self.first_failure.lock();
        if self.failed_block.fetch_min(block, Relaxed) > block {
            *first = Some((block, failure));
        }
    }
}

struct Sm<'a, 's, E, O> {
    engine: &'a E,
    grid: &'a Grid<'a>,
    observer: &'s O,
    dispatcher: &'s Dispatcher,
    drawn: Range<u64>,
    shuffle: Option<BlockShuffle>,
    budget: i32,
    grace: u32,
    /// Finished blocks that the monitor has not been told of.
    done: u64,
}

type Place<'a, E, O> = ResidentBlock<'a, E, <O as Observer>::Watcher>;

impl<'a, E: Engine, O: Observer> Sm<'a, '_, E, O> {
    fn run(mut self) {
        self.dispatcher.working.fetch_add(1, Relaxed);
        let mut places = Vec::new();
        self.admit(&mut places);
        let (backoff, mut is_working) = (Backoff::new(), true);
        while !places.is_empty() {
            let mut is_stalled = true;
            let finished = places.extract_if(.., |place| {
                let outcome = self.run_place(place, &mut is_stalled);
                outcome == Outcome::Finished || self.abandons(place.context.linear_index)
            });
            let finished: Vec<_> = finished.collect();
            finished.into_iter().for_each(|place| self.observer.collect(place.watcher));
            if is_working == is_stalled {
                is_working = !is_stalled;
                let working = &self.dispatcher.working;
                if is_working {
                    working.fetch_add(1, Relaxed)
                } else {
                    working.fetch_sub(1, Relaxed)
                };
            }
            let is_everyone_stalled = || backoff.is_completed() && self.dispatcher.working.load(Relaxed) == 0;
            if !is_stalled || is_everyone_stalled() && self.admit_more(&mut places) {
                backoff.reset();
            } else {
                backoff.snooze();
            }
        }
        self.dispatcher.working.fetch_sub(usize::from(is_working), Relaxed);
        self.grid.monitor.advance(self.done);
    }

    /// Whether a failure ends this unfinished block.
    fn abandons(&mut self, block: u64) -> bool {
        let failed_block = self.dispatcher.failed_block.load(Relaxed);
        self.grace = self.grace.saturating_sub((failed_block != u64::MAX).into());
        block >= failed_block || self.grace == 0
    }

    /// Runs blocks in one place until none is left or one does not finish.
    fn run_place(&mut self, place: &mut Place<'a, E, O>, is_stalled: &mut bool) -> Outcome {
        loop {
            let outcome = place.run(&mut self.budget).unwrap_or_else(|failure| {
                self.dispatcher.fail(place.context.linear_index, Ok(failure));
                Outcome::Unfinished
            });
            *is_stalled &= outcome == Outcome::Stalled;
            if outcome != Outcome::Finished {
                return outcome;
            }
            self.done += 1;
            let Some(block) = self.next_block() else { return outcome };
            place.start(block);
        }
    }

    #[inline]
    fn next_block(&mut self) -> Option<u64> {
        if self.drawn.is_empty() {
            self.grid.monitor.advance(std::mem::take(&mut self.done));
            self.drawn = self.dispatcher.draw();
        }
        let position = self.drawn.next()?;
        let block = self.shuffle.as_mut().map_or(position, |shuffle| shuffle.block_at(position));
        Some(block).filter(|&block| block < self.dispatcher.failed_block.load(Relaxed))
    }

    /// Starts a block in a new place.
    fn admit(&mut self, places: &mut Vec<Place<'a, E, O>>) -> bool {
        let Some(block) = self.next_block() else { return false };
        match ResidentBlock::new(self.engine, self.grid, self.observer.watcher()) {
            Ok(mut place) => {
                place.start(block);
                places.push(place);
                true
            }
            Err(error) => {
                self.dispatcher.fail(block, Err(error));
                false
            }
        }
    }

    /// Doubles this SM's blocks, as far as the GPU model could hold them.
    fn admit_more(&mut self, places: &mut Vec<Place<'a, E, O>>) -> bool {
        let (before, extra) = (places.len(), &self.dispatcher.extra_blocks);
        let has_room =
            || extra.try_update(Relaxed, Relaxed, |n| (n < self.grid.machine.resident_blocks).then_some(n + 1)).is_ok();
        while places.len() < 2 * before && has_room() && self.admit(places) {}
        places.len() > before
    }
}
