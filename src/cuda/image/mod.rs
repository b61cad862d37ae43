//! Finds the PTX in whatever a program hands over: PTX itself, a fatbin, a cubin, or the output of our linker.

mod cubin;
mod fatbin;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use object::read::archive::ArchiveFile;

use super::abi::{Code, In, Status};
use super::process::say_once;

/// An image, or a PTX text in it, that is larger than this is refused.
const MAX_BYTES: u64 = 1 << 30;
/// What the linker's output starts with, and the version of its format. The texts follow as JSON.
const LINKED: &str = "// warpline linked PTX ";
const LINKED_VERSION: &str = "1\n";
const WRAPPER_MAGIC: [u8; 4] = 0x4662_43b1_u32.to_le_bytes();

/// PTX texts that make one module, each with the name that messages call it by.
pub(super) type Texts = Vec<(String, String)>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum ImageError {
    #[error(
        "this GPU code carries no PTX, and machine code cannot be emulated: build it with `-arch=sm_80`, \
         or add `-gencode arch=compute_80,code=compute_80`; for a cubin, add `-lineinfo`"
    )]
    NoPtx,
    #[error("this GPU code is damaged: {0}")]
    Damaged(&'static str),
    #[error("this GPU code claims {0} bytes, and the limit is {MAX_BYTES}")]
    TooLarge(u64),
    #[error("this GPU code was linked by another version of warpline: clear the cache that it came from")]
    OtherVersion,
    #[error("the pointer to the GPU code is null")]
    Null,
}

impl From<ImageError> for Code {
    /// Also tells the user what the code cannot.
    fn from(error: ImageError) -> Code {
        say_once(&error);
        match error {
            ImageError::NoPtx => Code::NoKernelImageForDevice,
            ImageError::Null => Code::InvalidValue,
            _ => Code::InvalidKernelImage,
        }
    }
}

/// What `__cudaRegisterFatBinary` is given.
#[derive(Clone, Copy)]
#[repr(C)]
struct Wrapper {
    magic: u32,
    version: u32,
    container: In<u8>,
    /// In version 2, from the device linker: the containers of the objects, and then null.
    objects: In<In<u8>>,
}

/// The PTX in `bytes` that best suits a GPU of this architecture, such as 80.
pub(super) fn read(bytes: &[u8], name: &str, architecture: u32) -> Result<Texts, ImageError> {
    if let Some(rest) = bytes.strip_prefix(LINKED.as_bytes()) {
        let json = rest.strip_prefix(LINKED_VERSION.as_bytes()).ok_or(ImageError::OtherVersion)?;
        return serde_json::from_slice(until_nul(json)).map_err(|_| ImageError::Damaged("its linked PTX is cut short"));
    }
    let text = if bytes.starts_with(&fatbin::MAGIC) {
        fatbin::ptx(bytes, architecture)?
    } else if bytes.starts_with(&cubin::MAGIC) {
        cubin::ptx(bytes, architecture)?
    } else {
        crate::text::decode(bytes).trim_end_matches('\0').into()
    };
    Ok(vec![(name.into(), text)])
}

/// The PTX of those members of a static library that have any.
pub(super) fn read_archive(bytes: &[u8], name: &str, architecture: u32) -> Result<Texts, ImageError> {
    let damaged = |_| ImageError::Damaged("it is not a whole archive");
    let mut texts = Texts::new();
    for member in ArchiveFile::parse(bytes).map_err(damaged)?.members() {
        let member = member.map_err(damaged)?;
        // A member need not start at an aligned address, and an ELF image must.
        let contents = member.data(bytes).map_err(damaged)?.to_vec();
        if contents.starts_with(&cubin::MAGIC) {
            match cubin::ptx(&contents, architecture) {
                Err(ImageError::NoPtx) => {}
                text => texts.push((format!("{name}({})", String::from_utf8_lossy(member.name())), text?)),
            }
        }
    }
    Ok(texts)
}

/// As [`read`], for an image that is given without its length.
pub(super) fn read_at(start: In<u8>, name: &str, architecture: u32) -> Result<Texts, ImageError> {
    let text = start.as_text();
    let text = text.bytes().map_err(|_| ImageError::Null)?;
    let prefix = |len: u64| start.slice(within_limit(len)?).map_err(|_| ImageError::Null);
    let bytes = if text.starts_with(&WRAPPER_MAGIC) {
        return read_wrapper(start.cast().get().map_err(|_| ImageError::Null)?, name, architecture);
    } else if text.starts_with(&fatbin::MAGIC) {
        prefix(fatbin::length(prefix(fatbin::HEADER_BYTES)?)?)?
    } else if text.starts_with(&cubin::MAGIC) {
        prefix(cubin::length(prefix(cubin::HEADER_BYTES)?)?)?
    } else {
        text
    };
    read(bytes, name, architecture)
}

/// The bytes of a file, up to the limit.
pub(super) fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES).read_to_end(&mut bytes).map(|_| bytes)
}

fn read_wrapper(wrapper: Wrapper, name: &str, architecture: u32) -> Result<Texts, ImageError> {
    if wrapper.version != 2 {
        return read_at(wrapper.container, name, architecture);
    }
    let mut texts = Texts::new();
    let objects = (0..).map_while(|index| wrapper.objects.at(index).ok().filter(|object| !object.is_null()));
    for (number, object) in (1..).zip(objects) {
        match read_at(object, &format!("{name}, object {number}"), architecture) {
            // The kernels may not need that object. One that does is told which function it lacks.
            Err(ImageError::NoPtx) => {}
            found => texts.extend(found?),
        }
    }
    if texts.is_empty() { read_at(wrapper.container, name, architecture) } else { Ok(texts) }
}

/// An image from which [`read`] gives these texts back.
pub(super) fn linked(texts: &Texts) -> Status<Vec<u8>> {
    let json = serde_json::to_string(texts).map_err(|_| Code::Unknown)?;
    Ok([LINKED, LINKED_VERSION, &json, "\0"].concat().into_bytes())
}

fn within_limit(len: u64) -> Result<usize, ImageError> {
    if len > MAX_BYTES { Err(ImageError::TooLarge(len)) } else { Ok(len as usize) }
}

fn until_nul(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}
