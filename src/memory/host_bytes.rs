//! Zeroed host memory, and the recycling of it between blocks and launches.

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

use bytemuck::Zeroable;
use crossbeam::queue::ArrayQueue;
use crossbeam::utils::CachePadded;
use memmap2::{MmapOptions, MmapRaw};

use super::{OutOfMemory, View};

/// Whole cache lines, so that two SMs never write to the same one.
type Line = CachePadded<[u8; LINE_BYTES]>;
const LINE_BYTES: usize = 128;
/// From this size on, pages come straight from the system, which zeroes them only when they are touched.
const MAPPED_BYTES: u64 = 256 << 10;

/// Zeros, or a refusal where an ordinary allocation would abort.
pub(crate) fn zeroed_vec<T: Zeroable>(len: usize) -> Result<Vec<T>, OutOfMemory> {
    bytemuck::try_zeroed_vec(len).map_err(|()| OutOfMemory((len as u64).saturating_mul(size_of::<T>() as u64)))
}

/// Bytes that are reached through [`View`]s.
#[derive(Debug)]
pub(crate) struct HostBytes {
    start: NonNull<u8>,
    len: u64,
    _owner: Owner,
}

/// Held to be dropped.
#[derive(Debug)]
#[allow(dead_code, reason = "the contents are never read")]
enum Owner {
    Lines(Vec<Line>),
    Pages(MmapRaw),
    PartOf(Arc<MmapRaw>),
    /// The caller of [`HostBytes::borrowed`].
    Lender,
}

// SAFETY: the bytes belong to no thread, and `View` says what happens when threads share them.
unsafe impl Send for HostBytes {}
// SAFETY: as for `Send`.
unsafe impl Sync for HostBytes {}

impl HostBytes {
    pub(crate) fn zeroed(len: u64) -> Result<HostBytes, OutOfMemory> {
        if len >= MAPPED_BYTES {
            return HostBytes::in_pages(len, 0);
        }
        let mut lines = vec![Line::new([0; LINE_BYTES]); (len as usize).div_ceil(LINE_BYTES)];
        let start = NonNull::new(lines.as_mut_ptr().cast()).ok_or(OutOfMemory(len))?;
        Ok(HostBytes { start, len, _owner: Owner::Lines(lines) })
    }

    /// Zeroed bytes at the start of a page, with `spare` more after them that nothing else is given.
    pub(super) fn in_pages(len: u64, spare: u64) -> Result<HostBytes, OutOfMemory> {
        let size = usize::try_from(len.saturating_add(spare)).map_err(|_| OutOfMemory(len))?;
        let pages = MmapRaw::from(MmapOptions::new().len(size).map_anon().map_err(|_| OutOfMemory(len))?);
        let start = NonNull::new(pages.as_mut_ptr()).ok_or(OutOfMemory(len))?;
        Ok(HostBytes { start, len, _owner: Owner::Pages(pages) })
    }

    /// Those bytes of a writable mapping that lie at these offsets.
    pub(super) fn part_of(pages: &Arc<MmapRaw>, offsets: Range<u64>) -> HostBytes {
        let end = offsets.end.min(pages.len() as u64);
        let len = end.saturating_sub(offsets.start);
        let start = NonNull::new(pages.as_mut_ptr().wrapping_add((end - len) as usize)).unwrap_or(NonNull::dangling());
        HostBytes { start, len, _owner: Owner::PartOf(pages.clone()) }
    }

    /// # Safety
    ///
    /// The `len` bytes at `start` stay valid for as long as anything reaches them through the result.
    pub(super) unsafe fn borrowed(start: NonNull<u8>, len: u64) -> HostBytes {
        HostBytes { start, len, _owner: Owner::Lender }
    }

    /// Asks for large pages, which make sweeps and gathers over big buffers faster. A refusal is harmless.
    pub(super) fn prefer_large_pages(&self) {
        #[cfg(target_os = "linux")]
        if let Owner::Pages(pages) = &self._owner {
            let _ = pages.advise(memmap2::Advice::HugePage);
        }
    }

    #[inline(always)]
    pub(crate) fn view(&self) -> View<'_> {
        // SAFETY: `self` owns the bytes and hands out no reference to them.
        unsafe { View::new(self.start, self.len) }
    }
}

/// Spare arenas for shared and local memory. They are not cleared, as a GPU's are not.
#[derive(Debug)]
pub(crate) struct Arenas(ArrayQueue<HostBytes>);

impl Arenas {
    /// Larger arenas go back to the system.
    const KEPT_BYTES: u64 = 16 << 20;

    pub(crate) fn new(capacity: usize) -> Arenas {
        Arenas(ArrayQueue::new(capacity.max(1)))
    }

    /// An arena of at least `len` bytes.
    pub(crate) fn take(&self, len: u64) -> Result<HostBytes, OutOfMemory> {
        self.0.pop().filter(|arena| arena.len >= len).map_or_else(|| HostBytes::zeroed(len), Ok)
    }

    pub(crate) fn give_back(&self, arena: HostBytes) {
        if arena.len <= Self::KEPT_BYTES {
            self.0.force_push(arena);
        }
    }
}
