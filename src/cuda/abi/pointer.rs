//! Pointers that a program passes.
//!
//! Values of these types come from C alone, as arguments or as members of them. The API's contract is that each is null
//! or valid for the use that the call documents; that invariant is what the `SAFETY` notes here rely on.

use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::{Code, Status, require};

/// `const T *`
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct In<T>(*const T);

/// `T *`, for a result.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Out<T>(*mut T);

/// `const char *`
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Text(*const c_char);

/// A device address, or else the address of host memory that the program vouches for.
pub(crate) type Address = u64;

/// `void (*)(void *)`
pub(crate) type Callback = Option<extern "C" fn(usize)>;

impl<T> In<T> {
    pub(crate) const NULL: Self = In(std::ptr::null());

    /// A pointer to hand to the program, for as long as the call documents.
    pub(crate) fn lend(values: &[T]) -> Self {
        In(values.as_ptr())
    }

    pub(crate) fn is_null(&self) -> bool {
        self.0.is_null()
    }

    pub(crate) fn address(self) -> Address {
        self.0 as Address
    }

    /// The same pointer, where another argument or member says what it points to.
    pub(crate) fn cast<U>(self) -> In<U> {
        In(self.0.cast())
    }
}

impl<T: Copy> In<T> {
    pub(crate) fn get(self) -> Status<T> {
        self.at(0)
    }

    /// An element of the array that this points to.
    pub(crate) fn at(self, index: usize) -> Status<T> {
        require(!self.is_null())?;
        // SAFETY: see the module's invariant.
        Ok(unsafe { self.0.add(index).read_unaligned() })
    }

    /// The array that this points to, which may be null if it is empty.
    pub(crate) fn slice(&self, len: usize) -> Status<&[T]> {
        if len == 0 {
            return Ok(&[]);
        }
        require(!self.is_null() && self.0.is_aligned() && std::alloc::Layout::array::<T>(len).is_ok())?;
        // SAFETY: see the module's invariant.
        Ok(unsafe { std::slice::from_raw_parts(self.0, len) })
    }
}

impl In<u8> {
    pub(crate) fn as_text(self) -> Text {
        Text(self.0.cast())
    }
}

impl<T: Copy> Out<T> {
    pub(crate) const NULL: Self = Out(std::ptr::null_mut());

    pub(crate) fn is_null(&self) -> bool {
        self.0.is_null()
    }

    /// The same pointer, where another argument says what it points to.
    pub(crate) fn cast<U>(self) -> Out<U> {
        Out(self.0.cast())
    }

    /// The pointer to a later element of the array that this points to.
    pub(crate) fn element(self, index: usize) -> Self {
        if self.is_null() { self } else { Out(self.0.wrapping_add(index)) }
    }

    /// What the program put there, for an argument that goes both ways.
    pub(crate) fn get(self) -> Status<T> {
        In(self.0).get()
    }

    pub(crate) fn set(self, value: T) -> Status {
        self.set_at(0, value)
    }

    /// Makes the result only if there is somewhere to put it.
    pub(crate) fn set_with(self, make: impl FnOnce() -> Status<T>) -> Status {
        require(!self.is_null())?;
        self.set(make()?)
    }

    /// For a result that the program may decline with a null pointer.
    pub(crate) fn offer(self, value: T) {
        let _ = self.set(value);
    }

    pub(crate) fn set_at(self, index: usize, value: T) -> Status {
        require(!self.is_null())?;
        // SAFETY: see the module's invariant.
        unsafe { self.0.add(index).write_unaligned(value) };
        Ok(())
    }

    pub(crate) fn set_all(self, values: impl IntoIterator<Item = T>) -> Status {
        values.into_iter().enumerate().try_for_each(|(index, value)| self.set_at(index, value))
    }
}

impl Out<u8> {
    /// Writes as much of `text` as fits in `capacity` bytes with its terminator, and gives that many.
    pub(crate) fn set_text(self, text: &str, capacity: usize) -> Status<usize> {
        let len = text.len().min(capacity.checked_sub(1).ok_or(Code::InvalidValue)?);
        self.set_all(text.bytes().take(len).chain([0])).map(|()| len + 1)
    }
}

impl Text {
    pub(crate) fn bytes(&self) -> Status<&[u8]> {
        require(!self.0.is_null())?;
        // SAFETY: see the module's invariant.
        Ok(unsafe { CStr::from_ptr(self.0) }.to_bytes())
    }

    pub(crate) fn string(self) -> Status<String> {
        Ok(String::from_utf8_lossy(self.bytes()?).into_owned())
    }

    pub(crate) fn path(&self) -> Status<&Path> {
        Ok(Path::new(OsStr::from_bytes(self.bytes()?)))
    }
}

// SAFETY: the program keeps what it has registered alive and unchanged, whichever thread reads it.
unsafe impl<T> Send for In<T> {}
// SAFETY: as for `Send`.
unsafe impl<T> Sync for In<T> {}
// SAFETY: as for `In`; what is registered is written under a lock.
unsafe impl<T> Send for Out<T> {}
