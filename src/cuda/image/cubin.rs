//! ELF images: cubins, in which `-lineinfo` and `-G` keep the PTX, and host objects, which hold a fatbin.

use object::LittleEndian as Little;
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, SectionHeader};

use super::{ImageError, fatbin};

pub(super) const MAGIC: [u8; 4] = *b"\x7fELF";
pub(super) const HEADER_BYTES: u64 = size_of::<FileHeader64<Little>>() as u64;

const DAMAGED: ImageError = ImageError::Damaged("it is not a whole 64-bit ELF image");

/// The length of the image that starts with this header. Its tables of sections and segments come last.
pub(super) fn length(bytes: &[u8]) -> Result<u64, ImageError> {
    let header = FileHeader64::<Little>::parse(bytes).map_err(|_| DAMAGED)?;
    let end = |start: u64, count: u16, size: u16| start.saturating_add(u64::from(count) * u64::from(size));
    let sections = end(header.e_shoff(Little), header.e_shnum.get(Little), header.e_shentsize(Little));
    let segments = end(header.e_phoff(Little), header.e_phnum.get(Little), header.e_phentsize(Little));
    Ok(sections.max(segments))
}

pub(super) fn ptx(bytes: &[u8], architecture: u32) -> Result<String, ImageError> {
    match section(bytes, "__nv_relfatbin")?.or(section(bytes, ".nv_fatbin")?) {
        Some(container) => fatbin::ptx(container, architecture),
        None => device_ptx(bytes),
    }
}

/// The section has the text with a NUL for each line break.
pub(super) fn device_ptx(bytes: &[u8]) -> Result<String, ImageError> {
    let text = section(bytes, ".nv_debug_ptx_txt")?.ok_or(ImageError::NoPtx)?;
    Ok(String::from_utf8_lossy(text).replace('\0', "\n"))
}

/// The first section whose name starts with `prefix`; that of relocatable code has a number after it.
fn section<'a>(bytes: &'a [u8], prefix: &str) -> Result<Option<&'a [u8]>, ImageError> {
    let header = FileHeader64::<Little>::parse(bytes).map_err(|_| DAMAGED)?;
    let sections = header.sections(Little, bytes).map_err(|_| DAMAGED)?;
    let named =
        |section: &&_| sections.section_name(Little, section).is_ok_and(|name| name.starts_with(prefix.as_bytes()));
    sections.iter().find(named).map(|section| section.data(Little, bytes).map_err(|_| DAMAGED)).transpose()
}
