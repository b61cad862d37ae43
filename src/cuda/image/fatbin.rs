//! Fatbins: containers of PTX and cubins for several architectures, each plain or compressed.

use std::borrow::Cow;
use std::io::Read;

use bytemuck::{Pod, Zeroable};

use super::{ImageError, cubin, until_nul, within_limit};

pub(super) const MAGIC: [u8; 4] = 0xba55_ed50_u32.to_le_bytes();
pub(super) const HEADER_BYTES: u64 = size_of::<Header>() as u64;

pub(super) const PTX: u16 = 1;
pub(super) const CUBIN: u16 = 2;
pub(super) const LZ4: u64 = 0x2000;
pub(super) const ZSTD: u64 = 0x8000;
/// No LZ4 block grows by more than this.
const LZ4_MAX_RATIO: usize = 255;

const CUT_SHORT: ImageError = ImageError::Damaged("its fatbin is cut short");
const BAD_COMPRESSION: ImageError = ImageError::Damaged("its fatbin does not decompress to the size that it claims");

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Header {
    pub magic: [u8; 4],
    pub version: u16,
    pub header_bytes: u16,
    pub entries_bytes: u64,
}

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct EntryHeader {
    pub kind: u16,
    pub _version: u16,
    pub header_bytes: u32,
    pub padded_bytes: u64,
    pub compressed_bytes: u32,
    pub _options_and_isa_version: [u32; 2],
    pub architecture: u32,
    pub _name: u64,
    pub flags: u64,
    pub _reserved: u64,
    pub decompressed_bytes: u64,
}

struct Entry<'a> {
    header: EntryHeader,
    payload: &'a [u8],
}

/// The length of the container that starts with this header.
pub(super) fn length(bytes: &[u8]) -> Result<u64, ImageError> {
    let header: Header = leading(bytes)?;
    Ok(header.entries_bytes.saturating_add(header.header_bytes.into()))
}

/// The newest PTX that is not newer than `architecture`, or else the oldest; or, failing both, that inside a cubin.
pub(super) fn ptx(bytes: &[u8], architecture: u32) -> Result<String, ImageError> {
    let entries = entries(bytes)?;
    let best = |kind| {
        let distance = |target: u32| (target > architecture, target.abs_diff(architecture));
        entries.iter().filter(|entry| entry.header.kind == kind).min_by_key(|entry| distance(entry.header.architecture))
    };
    match (best(PTX), best(CUBIN)) {
        (Some(entry), _) => Ok(String::from_utf8_lossy(until_nul(&entry.contents()?)).into_owned()),
        (None, Some(entry)) => cubin::device_ptx(&entry.contents()?),
        (None, None) => Err(ImageError::NoPtx),
    }
}

fn entries(bytes: &[u8]) -> Result<Vec<Entry<'_>>, ImageError> {
    let start = leading::<Header>(bytes)?.header_bytes.into();
    let mut rest = bytes.get(start..within_limit(length(bytes)?)?).ok_or(CUT_SHORT)?;
    let mut entries = Vec::new();
    while !rest.is_empty() {
        let header: EntryHeader = leading(rest)?;
        let start = (header.header_bytes as usize).max(size_of::<EntryHeader>());
        let parts = rest.get(start..).and_then(|rest| rest.split_at_checked(header.padded_bytes as usize));
        let (payload, next) = parts.ok_or(CUT_SHORT)?;
        entries.push(Entry { header, payload });
        rest = next;
    }
    Ok(entries)
}

impl Entry<'_> {
    fn contents(&self) -> Result<Cow<'_, [u8]>, ImageError> {
        let EntryHeader { flags, compressed_bytes, decompressed_bytes, .. } = self.header;
        if flags & (LZ4 | ZSTD) == 0 {
            return Ok(self.payload.into());
        }
        let compressed = self.payload.get(..compressed_bytes as usize).ok_or(CUT_SHORT)?;
        let claimed = within_limit(decompressed_bytes)?;
        let contents = if flags & ZSTD != 0 {
            // The vector grows with what really comes out, whatever is claimed.
            let mut contents = Vec::new();
            let frame = ruzstd::decoding::StreamingDecoder::new(compressed).map_err(|_| BAD_COMPRESSION)?;
            frame.take(decompressed_bytes + 1).read_to_end(&mut contents).ok().map(|_| contents)
        } else {
            let possible = claimed.min(compressed.len() * LZ4_MAX_RATIO);
            lz4_flex::block::decompress(compressed, possible).ok()
        };
        contents.filter(|contents| contents.len() == claimed).map(Cow::Owned).ok_or(BAD_COMPRESSION)
    }
}

fn leading<T: Pod>(bytes: &[u8]) -> Result<T, ImageError> {
    bytes.get(..size_of::<T>()).map(bytemuck::pod_read_unaligned).ok_or(CUT_SHORT)
}
